#include "fuser/staging.h"

namespace fusewright::detail {

Nest stage_reused_loads(Nest& nest, std::vector<Buffer>& buffers) {
  constexpr std::int64_t least_reuse = 32;
  constexpr std::int64_t least_length = 32;
  if (nest.loops.empty() || magnitude(nest.loops.back()) < least_length) return {};
  NestBuilder copies(nest.loops);
  for (Instruction& load : nest.instructions) {
    if (load.op != Op::input || magnitude(load.access.strides.back()) == 1 ||
        magnitude(element_count(nest.extents_of(~load.axes))) < least_reuse)
      continue;
    const Shape shape = nest.extents_of(load.axes);
    const Shape strides = row_major_strides(shape);
    Access staged{static_cast<int>(buffers.size()), 0, Shape(nest.loops.size(), 0)};
    for (auto stride = strides.begin(); const int loop : nest.loops_in(load.axes))
      staged.strides[loop] = *stride++;
    buffers.push_back({"", Buffer::Role::scratch, load.dtype, shape});
    copies.nest.stores.push_back({copies.add(load), staged, load.axes});
    load.access = staged;
  }
  return std::move(copies.nest);
}

}  // namespace fusewright::detail
