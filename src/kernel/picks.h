#pragma once

#include "kernel/kernel.h"

namespace fusewright::detail {

/// The gathers and scatters of whole rows along the vector axis, each with the value of its index.
inline std::vector<std::pair<Access, int>> picked_rows(const Phase& phase) {
  std::vector<std::pair<Access, int>> picks;
  const auto add = [&](const Access& access, int index) {
    if (index >= 0 && access.strides[phase.vector_axis] == 1 &&
        (phase.instructions[index].axes & bit(phase.vector_axis)) == 0)
      picks.emplace_back(access, index);
  };
  for (const Instruction& instruction : phase.instructions)
    add(instruction.access, instruction.index());
  for (const Store* store : phase.stores()) add(store->access, store->index);
  return picks;
}

}  // namespace fusewright::detail
