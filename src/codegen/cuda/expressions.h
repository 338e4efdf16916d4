#pragma once

// Types, constants and elementwise primitives in CUDA C.

#include <string>
#include <string_view>
#include <vector>

#include "graph/primitives.h"
#include "graph/scalar.h"

namespace fusewright::detail::cuda {

std::string_view value_type(DType dtype);
/// Differs for bool, whose bytes may be other than 0 and 1.
std::string_view memory_type(DType dtype);
/// Exact, and decimal where it can be.
std::string literal(Scalar value, DType dtype);
/// Each operand must be a name or a literal. `operand_dtype` is that of the last one.
std::string expression(Op op, DType dtype, DType operand_dtype,
                       const std::vector<std::string>& operands);

}  // namespace fusewright::detail::cuda
