#pragma once

#include "codegen/cpu/maths.h"

namespace fusewright::detail::cpu {

/// One elementwise primitive. No operand traps or is undefined.
Vec emit_operation(Op op, DType dtype, const std::vector<Vec>& operands, Maths& maths);

}  // namespace fusewright::detail::cpu
