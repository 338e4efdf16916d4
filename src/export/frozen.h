#pragma once

// A program as it is exported: with its weights as bytes, and with names that C can use.

#include <fusewright/options.h>

#include "fuser/plan.h"
#include "runtime/jit/tracing.h"

namespace fusewright::detail {

/// Within the constants and within the state, each array starts at a multiple of this.
inline constexpr std::int64_t stored_alignment = 64;

struct FrozenProgram {
  /// Where one of the plan's inputs lies.
  struct Source {
    enum class Area : std::uint8_t { argument, constants, state, seed };

    Area area = Area::argument;
    /// The position of an argument, or else in bytes.
    std::int64_t offset = 0;
  };

  std::string name;
  Plan plan;
  std::vector<TensorSpec> inputs = {};
  std::vector<TensorSpec> outputs = {};
  /// The variables that it assigns, in the order of the plan's last outputs.
  std::vector<TensorSpec> state = {};
  std::vector<Source> sources = {};
  std::vector<std::int64_t> state_offsets = {};
  /// Each named size, and what C calls it.
  std::vector<std::pair<std::string, std::string>> sizes = {};
  std::vector<SizeCondition> requirements = {};
  bool takes_seed = false;
  /// The first `state_bytes` are the state's first contents.
  std::string constants = {};
  std::int64_t state_bytes = 0;

  /// The arguments before the workspace: arrays, sizes, and any seed and state.
  std::size_t argument_count() const {
    return inputs.size() + outputs.size() + sizes.size() + (takes_seed ? 1 : 0) +
           (state.empty() ? 0 : 1);
  }
};

/// `state_names` has one for each captured variable.
FrozenProgram freeze(const std::string& name, const Recording& recording,
                     const std::vector<std::string>& state_names, const Target& target, bool fuse);

}  // namespace fusewright::detail
