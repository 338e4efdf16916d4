#pragma once

#include <vector>

#include "graph/node.h"

namespace fusewright::detail {

struct SliceCotangent {
  Stride stride;
  Value value;
};

/// The cotangent of an array, from those of its slices. Disjoint ones join in a concat, so that no
/// array of zeros is built for each.
Value join_slices(const Shape& shape, const std::vector<SliceCotangent>& slices);

}  // namespace fusewright::detail
