#pragma once

// Linear algebra on the last two axes. The axes before those broadcast. A singular matrix gives
// infinities or NaNs, and does not affect the others.

#include <fusewright/value.h>

#include <cstdint>
#include <utility>

namespace fusewright::linalg {

/// The `x` of `matmul(a, x) == b`. `b` is a vector if it has one axis, and otherwise matrices.
Value solve(const Value& a, const Value& b);
/// The same for one triangle of `a`, or with `trans` for the transpose of that.
Value solve_triangular(const Value& a, const Value& b, bool trans = false, bool lower = false,
                       bool unit_diagonal = false);
/// The lower triangle whose product with its own transpose is the symmetric part of `a`. It is NaN
/// unless that is positive definite.
Value cholesky(const Value& a, bool upper = false);
Value inv(const Value& a);
Value det(const Value& a);
/// The determinant's sign, and the logarithm of its magnitude.
std::pair<Value, Value> slogdet(const Value& a);
Value trace(const Value& x, std::int64_t offset = 0);

}  // namespace fusewright::linalg
