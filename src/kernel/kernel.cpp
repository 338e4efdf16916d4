#include "kernel/kernel.h"

#include <algorithm>

#include "kernel/counting.h"

namespace fusewright::detail {

AxisMask mask_of(const std::vector<int>& axes) {
  AxisMask mask = 0;
  for (const int axis : axes) mask |= bit(axis);
  return mask;
}

Shape Product::shape() const {
  Shape all = batch;
  all.insert(all.end(), {rows, columns});
  return all;
}

std::vector<const Block*> Phase::blocks() const {
  std::vector all = mapped(sweeps, [](const Sweep& sweep) { return &sweep.body; });
  all.push_back(&row);
  for_each_repeat(repeats, [&](const Repeat& one) {
    all.insert(all.end(), {&one.before, &one.test, &one.step, &one.skipped, &one.after});
  });
  return all;
}

std::vector<const Store*> Phase::stores() const {
  std::vector<const Store*> all;
  for (const Block* block : blocks()) {
    for (const Store& store : block->stores) all.push_back(&store);
  }
  return all;
}

std::vector<int> Phase::results() const {
  std::vector<int> all = mapped(stores(), &Store::value);
  for_each_repeat(repeats, [&](const Repeat& one) {
    for (const Carry& carry : one.carries) all.insert(all.end(), {carry.start, carry.next});
  });
  return all;
}

bool Phase::is_run(int axis) const {
  return axis >= first_inner() && !sweeps.empty() &&
         std::ranges::any_of(sweeps.front().reductions,
                             [&](int value) { return instructions[value].is_run(); });
}

bool Phase::accumulates_rows() const {
  return std::ranges::any_of(sweeps, [](const Sweep& sweep) {
    return std::ranges::any_of(sweep.body.stores, &Store::is_accumulator);
  });
}

Slots Phase::slots(int axis) const {
  if (std::holds_alternative<CpuSchedule>(schedule))
    return {extent(axis), axis == vector_axis ? cpu().tile : 1};
  const bool tiles = gpu().warps_are_tiles;
  if (axis != vector_axis)
    return {extent(axis), tiles && axis + 1 == vector_axis ? GpuSchedule::warp_rows : 1};
  return {extent(axis) + (gpu().anchor ? lanes - 1 : 0),
          std::int64_t{lanes} * (tiles ? GpuSchedule::warp_columns : 1)};
}

Grid Phase::grid() const {
  if (product) {
    return {{{element_count(product->batch)},
             {product->columns, product->block_columns},
             {product->rows, product->tile_rows}}};
  }
  Grid grid;
  for (int axis = 0; axis < first_serial(); ++axis) grid.axes.push_back(slots(axis));
  if (std::holds_alternative<GpuSchedule>(schedule) && gpu().warps_are_tiles)
    grid.factor = GpuSchedule::warp_rows * GpuSchedule::warp_columns;
  return grid;
}

std::int64_t Grid::count(const SizeBindings& sizes) const {
  std::int64_t count = factor;
  for (const Slots& slots : axes) count *= slots.count(sizes);
  return count;
}

std::optional<std::int64_t> Phase::packs_in_row() const {
  std::int64_t packs = 1;
  for (int axis = first_inner(); axis < axis_count(); ++axis) {
    const auto [reach, width] = slots(axis);
    if (!reach.is_constant()) return std::nullopt;
    packs *= ceil_div(reach.value(), width);
  }
  return packs;
}

std::vector<int> Phase::divided_axes() const {
  std::vector<int> axes;
  for (int axis = 1; std::holds_alternative<GpuSchedule>(schedule) && axis < axis_count(); ++axis) {
    if (axis == first_inner() && !repeats.empty()) break;
    if (axis != first_serial() && axis != first_inner() && !extent(axis).is_constant())
      axes.push_back(axis);
  }
  return axes;
}

bool Phase::is_turned(const Access& access) const {
  const Dim& stride = access.strides[vector_axis];
  const int turned = std::holds_alternative<CpuSchedule>(schedule) ? cpu().turned_axis : -1;
  return turned >= 0 && access.strides[turned] == 1 && stride != 0 && stride != 1 && stride != -1;
}

std::int64_t WorkerCount::for_sizes(const SizeBindings& sizes) const {
  return count_workers(*this, sizes);
}

int Interface::fault_buffer() const {
  const auto found = std::ranges::find(buffers, Buffer::Role::fault, &Buffer::role);
  return found == buffers.end() ? -1 : static_cast<int>(found - buffers.begin());
}

std::optional<Field> field_of(const Access& access, int axis, const std::vector<Access>& others,
                              std::int64_t widest) {
  const Dim& stride = access.strides[axis];
  if (!stride.is_constant() || stride.value() < 2 || stride.value() > widest) return std::nullopt;
  const std::int64_t width = stride.value();
  std::vector<std::int64_t> distances{0};
  for (const Access& other : others) {
    const Dim distance = other.offset - access.offset;
    if (other.buffer == access.buffer && other.strides == access.strides && distance.is_constant())
      distances.push_back(distance.value());
  }
  std::ranges::sort(distances);
  // Records are cut from the lowest offset on, so that every field agrees on where they start.
  std::int64_t first = distances.front();
  std::int64_t last = first;
  for (const std::int64_t distance : distances) {
    if (distance >= first + width && distance > 0) break;
    if (distance >= first + width) first = distance;
    last = distance;
  }
  std::erase_if(distances,
                [&](std::int64_t distance) { return distance < first || distance > last; });
  return Field{{access.buffer, access.offset + first, access.strides},
               static_cast<int>(-first),
               static_cast<int>(last - first + 1),
               static_cast<int>(width),
               static_cast<int>(std::ranges::unique(distances).begin() - distances.begin())};
}

std::vector<int> results_of(const Phase& phase, const Sweep& sweep) {
  std::vector<int> results;
  for (const Store& store : sweep.body.stores)
    std::ranges::copy(store.operands(), std::back_inserter(results));
  for (const int reduction : sweep.reductions)
    std::ranges::copy(phase.instructions[reduction].operands, std::back_inserter(results));
  return results;
}

std::vector<Access> plain_loads(const Phase& phase) {
  std::vector<Access> accesses;
  for (const Instruction& instruction : phase.instructions) {
    if (instruction.op == Op::input) accesses.push_back(instruction.access);
  }
  return accesses;
}

}  // namespace fusewright::detail
