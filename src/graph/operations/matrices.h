#pragma once

// The primitives that factor and solve large matrices. `Node` says what they mean.

#include "graph/node.h"

namespace fusewright::detail {

Value lu_of(const Value& a);
Value cholesky_of(const Value& a);
/// The leading axes broadcast.
Value substituted(const Value& triangle, const Value& b, bool is_upper);

}  // namespace fusewright::detail
