#pragma once

// The kernel IR. There is one kind of kernel, for every target.

#include <cstdint>
#include <string>
#include <vector>

#include "graph/primitives.h"
#include "graph/scalar.h"
#include "graph/shape.h"

namespace fusewright::detail {

struct Buffer {
  enum class Role : std::uint8_t {
    input,
    number,  ///< An input of one element that is passed by value.
    output,
    scratch,  ///< Carries partial results from one phase to the next.
  };

  std::string name;
  Role role = Role::input;
  DType dtype = f32;
  Shape shape;
  /// True if its first element is known to lie on a 16-byte boundary.
  bool aligned = true;
  /// The graph node that it holds, unless it is scratch.
  int node = -1;
};

/// The element `offset + sum(strides[axis] * index[axis])` of a buffer. A phase's axes are numbered
/// outer first, then inner.
struct Access {
  int buffer = -1;
  Dim offset = 0;
  std::vector<Dim> strides = {};
};

/// Bit i is set if a value changes along axis i.
using AxisMask = std::uint64_t;

/// One value. `Op::input` loads it, and a reduction's is ready once its pass has ended. Half
/// precision is only loaded, stored, selected and cast: arithmetic on it is spelt out in f32.
struct Instruction {
  Op op = Op::constant;
  DType dtype = f32;
  std::vector<int> operands = {};
  Scalar constant = {};
  Dim size = 0;
  Access access = {};
  AxisMask axes = 0;
};

struct Store {
  int value = 0;
  Access access;
};

/// Straight-line work. `values` lists, in order, all that the block needs but earlier reductions.
struct Block {
  std::vector<int> values;
  std::vector<Store> stores;
};

/// One sweep over the inner axes. Its values that do not change along them are per-row work, which
/// is done ahead of the sweep.
struct Pass {
  Block body;
  std::vector<int> reductions;
};

struct Schedule {
  /// The axis along which neighbouring lanes lie: the last outer one, or the last inner one.
  int vector_axis = 0;
  /// Elements in a CPU vector, or that one GPU thread handles.
  int lanes = 1;
  /// The elements of an outer vector axis that make one task.
  std::int64_t tile = 1;

  // For a CPU.
  /// Vectors in flight.
  int unroll = 1;
  /// Outputs bypass the cache.
  bool streams = false;

  // For a GPU.
  int block_threads = 1;
  int threads_per_row = 1;
  bool wide_indices = false;
};

/// One launch. For each point of the outer axes, in parallel: the passes, then the row block.
struct Phase {
  /// Never empty.
  Shape outer;
  Shape inner;
  /// If set, outer axis 0 counts workers that share each row. Each takes one run of inner axis 0,
  /// whose length is a multiple of this.
  std::int64_t split_granule = 0;
  std::vector<Instruction> instructions;
  std::vector<Pass> passes;
  Block row;
  Schedule schedule;

  int axis_count() const { return static_cast<int>(outer.size() + inner.size()); }
  const Dim& extent(int axis) const {
    return axis < std::ssize(outer) ? outer[axis] : inner[axis - outer.size()];
  }
  AxisMask outer_axes() const { return (AxisMask{1} << outer.size()) - 1; }
  bool is_split() const { return split_granule > 0; }
};

struct Kernel {
  std::string name;
  std::vector<Buffer> buffers;
  /// The named sizes, which are arguments after the buffers.
  std::vector<std::string> sizes;
  std::vector<Phase> phases;
  /// The graph nodes that it computes.
  std::vector<int> nodes;
};

/// Visits every load's and every store's access. `PhaseType` may be const.
template <typename PhaseType, typename Visit>
void for_each_access(PhaseType& phase, Visit visit) {
  for (auto& instruction : phase.instructions) {
    if (instruction.op == Op::input) visit(instruction.access);
  }
  for (auto& pass : phase.passes) {
    for (auto& store : pass.body.stores) visit(store.access);
  }
  for (auto& store : phase.row.stores) visit(store.access);
}

/// Recomputes each block's values, and each instruction's axes, after a phase has been changed.
void link_blocks(Phase& phase);

/// The CPU tasks, or the rows of GPU threads, in a phase with these outer extents.
std::int64_t task_count(const Phase& phase, const std::vector<std::int64_t>& outer);

/// The IR as text. Without `names` it holds just what decides the generated code.
std::string print_kernel(const Kernel& kernel, bool names = true);

}  // namespace fusewright::detail
