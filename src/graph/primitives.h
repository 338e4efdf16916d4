#pragma once

#include <cstdint>
#include <string_view>

namespace fusewright::detail {

// clang-format off
enum class Op : std::uint8_t {
  input, constant, size, iota, key, call,
  reshape, broadcast, transpose, slice, windows, concat, gather,
  place, assemble, scatter, scatter_add, argsort, region, loop, result,
  lu, cholesky, substitute,
  matmul, conv_input, conv_weight, conv,
  sum, prod, max, min, any,
  cumsum, cumprod, recurrence,
  copy, cast, where, wrap_index, random_bits,
  neg, abs, floor, ceil, round, trunc, bit_not,
  add, sub, mul, div, quotient, fmod, maximum, minimum, copysign, bit_and, bit_or, bit_xor,
  eq, ne, lt, le, gt, ge,
  sqrt, exp, expm1, log, log2, log10, log1p, pow,
  sin, cos, tan, asin, acos, atan, atan2, sinh, cosh, tanh, asinh, acosh, atanh, erf, erfc,
};
// clang-format on

inline constexpr int op_count = static_cast<int>(Op::erfc) + 1;

enum class Kind : std::uint8_t {
  leaf,
  marker,     ///< Wraps the expansion of a named operation.
  view,       ///< Only changes which element is read.
  placement,  ///< Only changes which element is written.
  fixed,      ///< Shares a kernel with nothing else.
  reduction,
  scan,
  elementwise,
};

/// The dtypes that an elementwise primitive's operands may have.
enum class Domain : std::uint8_t { all, numeric, floating, integer, integer_or_bool };

struct Primitive {
  Op op;
  /// As `explain` and the kernel IR print it.
  std::string_view name;
  /// The public operation that makes exactly this primitive, and its operator if it has one.
  std::string_view operation;
  std::string_view symbol;
  Kind kind;
  int arity;
  Domain domain;
  /// Rough vector instructions for one f32 result.
  int cost;
  /// True if every device gives the same bits, so that constants can be folded.
  bool exact;
};

const Primitive& primitive(Op op);

/// The elementwise primitive with which a reduction or a scan joins two elements.
Op combiner_of(Op op);

inline bool is_product(Op op) { return op >= Op::matmul && op <= Op::conv; }
/// Whether a library, or the CPU's generated product, reads its operands from memory.
inline bool is_linear_algebra(Op op) { return op >= Op::lu && op <= Op::conv; }
inline bool is_convolution(Op op) { return is_product(op) && op != Op::matmul; }
inline bool is_comparison(Op op) { return op >= Op::eq && op <= Op::ge; }
/// Whether computing it again beats storing it.
inline bool is_cheap(Op op) {
  return primitive(op).kind == Kind::elementwise &&
         (primitive(op).cost <= 2 || op == Op::random_bits);
}

}  // namespace fusewright::detail
