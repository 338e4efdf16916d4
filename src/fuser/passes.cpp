#include "fuser/passes.h"

#include <algorithm>

namespace fusewright::detail {
namespace {

/// The values that a block needs, in order. `is_given` says which need not be computed.
template <typename IsGiven>
std::vector<int> needed_values(const Phase& phase, const Block& block,
                               const std::vector<int>& reductions, IsGiven is_given) {
  std::vector<bool> needed(phase.instructions.size());
  for (const Store& store : block.stores) {
    for (const int value : store.operands()) needed[value] = true;
  }
  for (const int reduction : reductions)
    needed[phase.instructions[reduction].operands.front()] = true;
  std::vector<int> values;
  for (int value = static_cast<int>(needed.size()) - 1; value >= 0; --value) {
    if (!needed[value] || phase.instructions[value].is_reduction() || is_given(value)) continue;
    values.push_back(value);
    for (const int operand : phase.instructions[value].operands) needed[operand] = true;
  }
  return {values.rbegin(), values.rend()};
}

/// What each value would cost to compute again for one element, up to `most`. It is zero for those
/// that are the same along a row or in every row.
std::vector<int> repeat_costs(const Phase& phase, const std::vector<bool>& is_kept, int most) {
  constexpr int scattered_load = 8;
  std::vector<int> costs;
  for (const Instruction& instruction : phase.instructions) {
    int cost = primitive(instruction.op).cost;
    if (instruction.is_load())
      cost += instruction.access.strides[phase.schedule.vector_axis] == 1 ||
                      phase.is_turned(instruction.access)
                  ? 1
                  : scattered_load;
    for (const int operand : instruction.operands) cost += is_kept[operand] ? 1 : costs[operand];
    const bool varies =
        (instruction.axes & phase.row_axes()) != 0 && (instruction.axes & ~phase.row_axes()) != 0;
    costs.push_back(varies ? std::min(cost, most) : 0);
  }
  return costs;
}

}  // namespace

Phase divide_into_passes(const Nest& nest, int outer_count, int serial_count) {
  Phase phase;
  phase.outer.assign(nest.loops.begin(), nest.loops.begin() + outer_count);
  phase.serial.assign(nest.loops.begin() + outer_count,
                      nest.loops.begin() + outer_count + serial_count);
  phase.inner.assign(nest.loops.begin() + outer_count + serial_count, nest.loops.end());
  const auto pass = [&](std::size_t number) -> Pass& {
    phase.passes.resize(std::max(phase.passes.size(), number + 1));
    return phase.passes[number];
  };
  std::vector<std::size_t> ready_at;
  const auto all_ready_at = [&](const std::vector<int>& values) {
    std::size_t latest = 0;
    for (const int value : values) latest = std::max(latest, ready_at[value]);
    return latest;
  };
  for (Instruction instruction : nest.instructions) {
    ready_at.push_back(all_ready_at(instruction.operands));
    for (const int operand : instruction.operands)
      instruction.axes |= phase.instructions[operand].axes;
    if (instruction.is_reduction()) {
      pass(ready_at.back()++).reductions.push_back(static_cast<int>(phase.instructions.size()));
      instruction.axes = phase.row_axes();
    }
    phase.instructions.push_back(std::move(instruction));
  }
  for (const Store& store : nest.stores) {
    Block& block = (store.axes & ~phase.row_axes()) == 0
                       ? phase.row
                       : pass(all_ready_at(store.operands())).body;
    block.stores.push_back(store);
  }
  return phase;
}

void link_blocks(Phase& phase, int keeping_cost) {
  std::vector<Pass*> first_had_by(phase.instructions.size());
  std::vector<bool> is_kept(phase.instructions.size());
  for (Pass& pass : phase.passes) {
    pass.kept.clear();
    pass.recalled.clear();
    const std::vector<int> costs = repeat_costs(phase, is_kept, keeping_cost);
    pass.body.values = needed_values(phase, pass.body, pass.reductions, [&](int value) {
      if (keeping_cost == 0 || first_had_by[value] == nullptr ||
          (!is_kept[value] && costs[value] < keeping_cost))
        return false;
      if (!is_kept[value]) first_had_by[value]->kept.push_back(value);
      is_kept[value] = true;
      pass.recalled.push_back(value);
      return true;
    });
    for (const int value : pass.body.values) {
      if (first_had_by[value] == nullptr) first_had_by[value] = &pass;
    }
  }
  phase.row.values = needed_values(phase, phase.row, {}, [](int /*value*/) { return false; });
}

std::int64_t kept_bytes(const Phase& phase) {
  std::vector<bool> is_live(phase.instructions.size());
  std::int64_t bytes = 0;
  std::int64_t most = 0;
  for (auto pass = phase.passes.rbegin(); pass != phase.passes.rend(); ++pass) {
    for (const int value : pass->kept) bytes -= size_of(phase.instructions[value].dtype);
    for (const int value : pass->recalled) {
      if (!is_live[value]) bytes += size_of(phase.instructions[value].dtype);
      is_live[value] = true;
    }
    most = std::max(most, bytes);
  }
  return most;
}

}  // namespace fusewright::detail
