#pragma once

#include "fuser/lower/nest.h"

namespace fusewright::detail {

/// Whether a CPU should lay its lanes along the loop before a tidy nest's last one, and reach the
/// short rows of the last through transposed tiles. Along such a row, it would spend most of its
/// time on joining lanes and on the masked tail.
bool turns_short_rows(const Nest& nest);

/// Spells out the short loops at the end of a tidy nest, such as that along rows of 3, so that
/// vectors run across the long ones. Reductions along them become plain arithmetic,
/// and so does one down short columns.
Nest unroll_short_loops(Nest nest, int lanes);

}  // namespace fusewright::detail
