#pragma once

#include "kernel/kernel.h"
#include "kernel/library_call.h"

namespace fusewright::detail {

/// The fixed kernel that writes the positions of the first `count` keys of each row, in order. Its
/// buffers are the keys, the positions and two of scratch, and its sizes are these three.
struct Sort : Interface {
  Dim rows;
  Dim length;
  Dim count;
  bool descending = false;
};

/// Runs one of the plan's regions. Its buffers are the operands, the results, the memory of its
/// blocks, and last any fault.
struct RegionCall : Interface {
  int region = 0;
};

/// Runs one of the plan's loops, around kernels. Its buffers are the operands, the results, the
/// memory of its steps, and last any fault.
struct LoopCall : Interface {
  int loop = 0;
  /// So many of the first operands are its state. Each may lie where its result does.
  int state_count = 0;
  int first_result = 0;
};

/// What one fusion group becomes.
using Step = std::variant<Kernel, Sort, LibraryCall, RegionCall, LoopCall>;

inline const Interface& interface_of(const Step& step) {
  return *std::visit([](const Interface& own) { return &own; }, step);
}
inline Interface& interface_of(Step& step) {
  return std::visit([](Interface& own) -> Interface& { return own; }, step);
}

/// The IR as text, for people.
std::string print_step(const Step& step);

/// Equal for two kernels, or two sorts, only if the same code serves both.
std::string cache_key(const Step& step);

}  // namespace fusewright::detail
