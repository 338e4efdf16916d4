#pragma once

#include "fuser/nest.h"

namespace fusewright::detail {

/// Spells out the short loops at the end of a tidy nest, such as that along rows of 3, so that
/// vectors run across the long ones. Reductions along them become plain arithmetic.
Nest unroll_short_loops(Nest nest, int lanes);

}  // namespace fusewright::detail
