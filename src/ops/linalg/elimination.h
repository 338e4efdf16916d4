#pragma once

// Elimination on f32 or f64 matrices. Small ones are spelt out as elementwise work, which fuses,
// and others go to a library. Nothing here has a derivative of its own.

#include <fusewright/value.h>

namespace fusewright::detail {

/// Solves with `a` or with its transpose. Both factor `a` in the same way, and so share that work.
Value solved_by_lu(const Value& a, const Value& b, bool transposes);
Value solved_by_substitution(const Value& triangle, const Value& b, bool is_lower,
                             bool has_unit_diagonal);
/// Numbers along the last axis whose product is the determinant.
Value signed_pivots(const Value& a);
/// What the `cholesky` primitive gives.
Value scaled_cholesky(const Value& symmetric);

}  // namespace fusewright::detail
