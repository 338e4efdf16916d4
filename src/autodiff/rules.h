#pragma once

#include "autodiff/cotangent.h"

namespace fusewright::detail {

/// What the primitive `output` passes back to its floating-point operand at `position`.
Cotangent pull_back(const Value& output, int position, const Cotangent& cotangent);

}  // namespace fusewright::detail
