#include "fuser/loops.h"

#include <algorithm>

namespace fusewright::detail {
namespace {

void prepend_outer_axis(Phase& phase, const Dim& extent) {
  phase.outer.insert(phase.outer.begin(), extent);
  for_each_access(phase, [](Access& access) { access.strides.insert(access.strides.begin(), 0); });
}

void collapse(Phase& phase, Shape& extents, std::size_t first_axis) {
  for (std::size_t i = extents.size(); i > 1; --i) {
    const std::size_t axis = first_axis + i - 1;
    bool contiguous = true;
    for_each_access(phase, [&](const Access& access) {
      contiguous = contiguous && access.strides[axis - 1] == access.strides[axis] * extents[i - 1];
    });
    if (!contiguous) continue;
    extents[i - 1] = extents[i - 2] * extents[i - 1];
    extents.erase(extents.begin() + static_cast<int>(i) - 2);
    for_each_access(phase, [&](Access& access) {
      access.strides.erase(access.strides.begin() + static_cast<int>(axis) - 1);
    });
  }
}

}  // namespace

void collapse_axes(Phase& phase) {
  collapse(phase, phase.inner, phase.outer.size());
  collapse(phase, phase.outer, 0);
  if (phase.outer.empty()) prepend_outer_axis(phase, 1);
}

void split_rows(Kernel& kernel, std::int64_t workers, std::int64_t granule) {
  Phase& partial = kernel.phases.back();
  Phase total = partial;
  total.inner = {workers};
  total.passes.front() = {};
  for_each_access(total, [&](Access& access) {
    access.strides.resize(total.outer.size());
    access.strides.emplace_back(0);
  });

  // The loads of the partial results go first, so every other value moves up.
  const std::vector<int> reductions = partial.passes.front().reductions;
  const int shift = static_cast<int>(reductions.size());
  total.instructions.insert(total.instructions.begin(), shift, {});
  for (Instruction& instruction : total.instructions) {
    for (int& operand : instruction.operands) operand += shift;
  }
  for (Store& store : total.row.stores) store.value += shift;

  partial.row = {};
  partial.split_granule = granule;
  prepend_outer_axis(partial, workers);
  for (int i = 0; i < shift; ++i) {
    const int reduction = reductions[i];
    const DType dtype = partial.instructions[reduction].dtype;
    Access written{static_cast<int>(kernel.buffers.size()), 0, row_major_strides(partial.outer)};
    kernel.buffers.push_back({"", Buffer::Role::scratch, dtype, partial.outer});
    Access read = written;
    std::ranges::rotate(read.strides, read.strides.begin() + 1);
    written.strides.resize(partial.axis_count(), 0);

    partial.row.stores.push_back({reduction, written});
    total.instructions[i] = {.op = Op::input, .dtype = dtype, .access = read};
    total.instructions[reduction + shift].operands = {i};
    total.passes.front().reductions.push_back(reduction + shift);
  }
  kernel.phases.push_back(std::move(total));
}

}  // namespace fusewright::detail
