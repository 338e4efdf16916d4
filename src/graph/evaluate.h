#pragma once

#include <span>

#include "graph/primitives.h"
#include "graph/scalar.h"

namespace fusewright::detail {

/// What an elementwise primitive means, for constant folding and the reference interpreter.
/// `operand_dtype` is that of the last operand. Floats are computed in f64 and then rounded.
Scalar evaluate(Op op, std::span<const Scalar> operands, DType operand_dtype, DType result_dtype);

}  // namespace fusewright::detail
