#pragma once

#include <vector>

#include "autodiff/cotangent.h"

namespace fusewright::detail {

struct SliceCotangent {
  Stride stride;
  Cotangent cotangent;
};

/// The cotangent of an array, from those of its slices. Disjoint ones join in a concat, so that no
/// array of zeros is built for each. It has a mask if any of them does, or if the filler needs one.
Cotangent join_slices(const Shape& shape, const std::vector<SliceCotangent>& slices, Filler filler);

}  // namespace fusewright::detail
