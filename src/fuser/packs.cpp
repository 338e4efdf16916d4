#include "fuser/packs.h"

#include <algorithm>
#include <bit>

namespace fusewright::detail {
namespace {

bool is_aligned(const Kernel& kernel, const Access& access, int elements, int except_axis = -1) {
  for (int axis = 0; axis < std::ssize(access.strides); ++axis) {
    if (axis != except_axis && !is_multiple_of(access.strides[axis], elements)) return false;
  }
  return kernel.buffers[access.buffer].aligned && is_multiple_of(access.offset, elements);
}

}  // namespace

bool is_packed(const Kernel& kernel, const Phase& phase, const Access& access, int lanes) {
  const int axis = phase.schedule.vector_axis;
  return lanes > 1 && access.strides[axis] == 1 && is_aligned(kernel, access, lanes, axis);
}

std::optional<Field> packed_field(const Kernel& kernel, const Phase& phase, const Access& access) {
  // Threads that all want the same record still fetch it once.
  int axis = phase.schedule.vector_axis;
  while (axis > 0 && access.strides[axis] == 0) --axis;
  std::optional<Field> field = field_of(access, axis, plain_loads(phase));
  const bool packs = field && field->span == field->width &&
                     std::has_single_bit(static_cast<unsigned>(field->width)) &&
                     field->width * size_of(kernel.buffers[access.buffer].dtype) <= pack_bytes &&
                     is_aligned(kernel, field->record, field->width);
  return packs ? field : std::nullopt;
}

}  // namespace fusewright::detail
