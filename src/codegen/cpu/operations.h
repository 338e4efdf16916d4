#pragma once

#include "codegen/cpu/maths.h"

namespace fusewright::detail::cpu {

/// One elementwise primitive. No operand traps or is undefined.
Vec emit_operation(Op op, DType dtype, const std::vector<Vec>& operands, Maths& maths);
/// The same for the primitives that `combiner_of` gives.
Vec emit_join(Op combiner, const Vec& a, const Vec& b);

}  // namespace fusewright::detail::cpu
