#include "graph/primitives.h"

#include <array>

namespace fusewright::detail {
namespace {

using enum Kind;
using enum Domain;

constexpr std::array<Primitive, op_count> primitives{{
    {Op::input, "input", "", "", leaf, 0, all, 0, true},
    {Op::constant, "constant", "full", "", leaf, 0, all, 0, true},
    {Op::size, "size", "", "", leaf, 0, all, 0, true},
    {Op::iota, "iota", "iota", "", leaf, 0, all, 1, true},
    {Op::key, "key", "random_key", "", leaf, 0, all, 0, true},
    {Op::call, "call", "", "", marker, 1, all, 0, true},
    {Op::reshape, "reshape", "reshape", "", view, 1, all, 0, true},
    {Op::broadcast, "broadcast", "broadcast_to", "", view, 1, all, 0, true},
    {Op::transpose, "transpose", "transpose", "", view, 1, all, 0, true},
    {Op::slice, "slice", "slice", "", view, 1, all, 0, true},
    {Op::windows, "windows", "sliding_windows", "", view, 1, all, 0, true},
    {Op::concat, "concat", "concat", "", view, 1, all, 2, true},
    {Op::gather, "gather", "take_along_axis", "", view, 2, all, 4, true},
    {Op::place, "place", "", "", placement, 1, all, 1, true},
    {Op::assemble, "assemble", "", "", fixed, 1, all, 0, true},
    {Op::scatter, "scatter", "scatter", "", fixed, 3, all, 8, true},
    {Op::scatter_add, "scatter_add", "scatter_add", "", fixed, 3, numeric, 8, true},
    {Op::argsort, "argsort", "argsort", "", fixed, 1, all, 500, true},
    {Op::region, "region", "", "", fixed, 1, all, 0, true},
    {Op::loop, "loop", "", "", fixed, 1, all, 0, true},
    {Op::result, "result", "", "", fixed, 1, all, 0, true},
    {Op::lu, "lu", "", "", fixed, 1, floating, 2, false},
    {Op::cholesky, "cholesky", "", "", fixed, 1, floating, 2, false},
    {Op::substitute, "substitute", "", "", fixed, 2, floating, 2, false},
    {Op::matmul, "matmul", "matmul", "", fixed, 2, numeric, 2, false},
    {Op::conv_input, "conv_input", "conv_input_gradient", "", fixed, 2, numeric, 2, false},
    {Op::conv_weight, "conv_weight", "conv_weight_gradient", "", fixed, 2, numeric, 2, false},
    {Op::conv, "conv", "conv", "", fixed, 2, numeric, 2, false},
    {Op::sum, "sum", "sum", "", reduction, 1, numeric, 2, false},
    {Op::prod, "prod", "prod", "", reduction, 1, numeric, 2, false},
    {Op::max, "max", "max", "", reduction, 1, all, 2, true},
    {Op::min, "min", "min", "", reduction, 1, all, 2, true},
    {Op::any, "any", "any", "", reduction, 1, all, 1, true},
    {Op::cumsum, "cumsum", "cumsum", "", scan, 1, numeric, 24, false},
    {Op::cumprod, "cumprod", "cumprod", "", scan, 1, numeric, 24, false},
    {Op::recurrence, "recurrence", "linear_recurrence", "", scan, 2, floating, 24, false},
    {Op::copy, "copy", "copy", "", elementwise, 1, all, 1, true},
    {Op::cast, "cast", "cast", "", elementwise, 1, all, 1, true},
    {Op::where, "where", "where", "", elementwise, 3, all, 1, true},
    {Op::wrap_index, "wrap_index", "wrap_index", "", elementwise, 1, integer, 2, false},
    {Op::random_bits, "random_bits", "random_bits", "", elementwise, 2, integer, 30, true},
    {Op::neg, "neg", "negative", "-", elementwise, 1, numeric, 1, true},
    {Op::abs, "abs", "abs", "", elementwise, 1, numeric, 1, true},
    {Op::floor, "floor", "floor", "", elementwise, 1, floating, 1, true},
    {Op::ceil, "ceil", "ceil", "", elementwise, 1, floating, 1, true},
    {Op::round, "round", "round", "", elementwise, 1, floating, 1, true},
    {Op::trunc, "trunc", "trunc", "", elementwise, 1, floating, 1, true},
    {Op::bit_not, "not", "bitwise_not", "~", elementwise, 1, integer_or_bool, 1, true},
    {Op::add, "add", "add", "+", elementwise, 2, numeric, 1, true},
    {Op::sub, "sub", "subtract", "-", elementwise, 2, numeric, 1, true},
    {Op::mul, "mul", "multiply", "*", elementwise, 2, numeric, 1, true},
    {Op::div, "div", "divide", "/", elementwise, 2, floating, 8, true},
    {Op::quotient, "quotient", "trunc_divide", "", elementwise, 2, integer, 60, true},
    {Op::fmod, "fmod", "fmod", "", elementwise, 2, numeric, 60, true},
    {Op::maximum, "maximum", "maximum", "", elementwise, 2, numeric, 2, true},
    {Op::minimum, "minimum", "minimum", "", elementwise, 2, numeric, 2, true},
    {Op::copysign, "copysign", "copysign", "", elementwise, 2, floating, 2, true},
    {Op::bit_and, "and", "bitwise_and", "&", elementwise, 2, integer_or_bool, 1, true},
    {Op::bit_or, "or", "bitwise_or", "|", elementwise, 2, integer_or_bool, 1, true},
    {Op::bit_xor, "xor", "bitwise_xor", "^", elementwise, 2, integer_or_bool, 1, true},
    {Op::eq, "eq", "equal", "==", elementwise, 2, all, 1, true},
    {Op::ne, "ne", "not_equal", "!=", elementwise, 2, all, 1, true},
    {Op::lt, "lt", "less", "<", elementwise, 2, all, 1, true},
    {Op::le, "le", "less_equal", "<=", elementwise, 2, all, 1, true},
    {Op::gt, "gt", "greater", ">", elementwise, 2, all, 1, true},
    {Op::ge, "ge", "greater_equal", ">=", elementwise, 2, all, 1, true},
    {Op::sqrt, "sqrt", "sqrt", "", elementwise, 1, floating, 8, true},
    {Op::exp, "exp", "exp", "", elementwise, 1, floating, 16, false},
    {Op::expm1, "expm1", "expm1", "", elementwise, 1, floating, 26, false},
    {Op::log, "log", "log", "", elementwise, 1, floating, 32, false},
    {Op::log2, "log2", "log2", "", elementwise, 1, floating, 32, false},
    {Op::log10, "log10", "log10", "", elementwise, 1, floating, 32, false},
    {Op::log1p, "log1p", "log1p", "", elementwise, 1, floating, 30, false},
    {Op::pow, "pow", "pow", "", elementwise, 2, numeric, 44, false},
    {Op::sin, "sin", "sin", "", elementwise, 1, floating, 22, false},
    {Op::cos, "cos", "cos", "", elementwise, 1, floating, 22, false},
    {Op::tan, "tan", "tan", "", elementwise, 1, floating, 80, false},
    {Op::asin, "asin", "asin", "", elementwise, 1, floating, 80, false},
    {Op::acos, "acos", "acos", "", elementwise, 1, floating, 80, false},
    {Op::atan, "atan", "atan", "", elementwise, 1, floating, 80, false},
    {Op::atan2, "atan2", "atan2", "", elementwise, 2, floating, 80, false},
    {Op::sinh, "sinh", "sinh", "", elementwise, 1, floating, 80, false},
    {Op::cosh, "cosh", "cosh", "", elementwise, 1, floating, 80, false},
    {Op::tanh, "tanh", "tanh", "", elementwise, 1, floating, 28, false},
    {Op::asinh, "asinh", "asinh", "", elementwise, 1, floating, 80, false},
    {Op::acosh, "acosh", "acosh", "", elementwise, 1, floating, 80, false},
    {Op::atanh, "atanh", "atanh", "", elementwise, 1, floating, 80, false},
    {Op::erf, "erf", "erf", "", elementwise, 1, floating, 28, false},
    {Op::erfc, "erfc", "erfc", "", elementwise, 1, floating, 80, false},
}};

constexpr bool is_in_enum_order() {
  for (int i = 0; i < op_count; ++i) {
    if (primitives[i].op != static_cast<Op>(i)) return false;
  }
  return true;
}
static_assert(is_in_enum_order());

}  // namespace

const Primitive& primitive(Op op) { return primitives[static_cast<std::size_t>(op)]; }

Op combiner_of(Op op) {
  if (op == Op::prod || op == Op::cumprod) return Op::mul;
  if (op == Op::max) return Op::maximum;
  if (op == Op::min) return Op::minimum;
  return op == Op::any ? Op::bit_or : Op::add;
}

}  // namespace fusewright::detail
