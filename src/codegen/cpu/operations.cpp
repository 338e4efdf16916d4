#include "codegen/cpu/operations.h"

#include "codegen/cpu/library.h"
#include "graph/evaluate.h"

namespace fusewright::detail::cpu {
namespace {

Vec low_16_bits(const Vec& bits, DType dtype) { return reinterpret(convert(bits, i16), dtype); }
Vec widened_bits(const Vec& half) { return convert(reinterpret(half, i16), i32); }

Vec from_half(const Vec& x) {
  if (x.dtype == bf16) return reinterpret(widened_bits(x) << 16, f32);
  if (x.builder->cpu().converts_f16) return convert(x, f32);
  const Vec bits = widened_bits(x);
  const Vec unsigned_bits = bits & 0x7fff;
  const Vec moved = unsigned_bits << 13;
  const Vec normal =
      reinterpret(select(unsigned_bits >= 0x7c00, moved | 0x7f800000, moved + (112 << 23)), f32);
  const Vec size = select(unsigned_bits < 0x400, convert(unsigned_bits, f32) * 0x1p-24, normal);
  return select(bits < 0, -size, size);
}

Vec to_half(const Vec& x, DType dtype) {
  const Vec bits = reinterpret(x, i32);
  const auto rounded_off = [](const Vec& value, int dropped) {
    return (value + ((value >> dropped) & 1) + ((1 << (dropped - 1)) - 1)) >> dropped;
  };
  if (dtype == bf16)
    return low_16_bits(select(is_nan(x), (bits >> 16) | 0x40, rounded_off(bits, 16)), dtype);
  if (x.builder->cpu().converts_f16) return convert(x, f16);
  const Vec size = magnitude(x);
  const Vec normal = at_most(rounded_off((bits & 0x7fffffff) - (112 << 23), 13), 0x7c00);
  // Adding a half rounds to a multiple of 2^-24, which is f16's smallest step.
  const Vec subnormal = reinterpret(size + 0.5, i32) - 0x3f000000;
  return low_16_bits(select(is_nan(x), 0x7e00, select(size < 0x1p-14, subnormal, normal)) |
                         ((bits >> 16) & 0x8000),
                     dtype);
}

/// An f32 that rounds to half precision as the f64 would: an inexact result gets an odd last bit.
Vec round_to_odd(const Vec& x) {
  const Vec nearest = convert(x, f32);
  const Vec back = convert(nearest, f64);
  const Vec toward_zero = reinterpret(nearest, i32) - convert(magnitude(back) > magnitude(x), i32);
  return reinterpret(toward_zero | convert((back < x) | (back > x), i32), f32);
}

Vec saturate(const Vec& x, DType dtype) {
  const auto [lowest, highest] = range_of(dtype);
  // One past the highest is a power of two, and so exact as a float.
  const Vec too_high = x >= static_cast<double>(highest) + 1;
  const Vec fitting = convert(select(too_high | is_nan(x), 0, at_least(x, lowest)), dtype);
  return select(too_high, x.builder->constant({highest}, dtype), fitting);
}

Vec cast(const Vec& x, DType dtype) {
  if (is_half(x.dtype)) return from_half(x);
  if (is_half(dtype)) return to_half(x.dtype == f64 ? round_to_odd(x) : x, dtype);
  if (dtype == bool_) return x != 0;
  return is_floating(x.dtype) && !is_floating(dtype) ? saturate(x, dtype) : convert(x, dtype);
}

/// Dividing by zero traps, as does dividing the lowest integer by -1.
Vec integer_division(Op op, const Vec& a, const Vec& b) {
  const Vec traps = a.dtype == u8 ? b == 0 : (b == 0) | (b == -1);
  const Vec divisor = select(traps, 1, b);
  return op == Op::fmod ? a % divisor : select(traps, a * b, a / divisor);
}

Vec integer_power(const Vec& base, const Vec& exponent) {
  Builder& builder = *base.builder;
  const int parts = std::max(base.count, exponent.count);
  const Variable result = builder.variable(builder.like(base, 1), parts);
  const Variable square = builder.variable(base, parts);
  const Variable bits = builder.variable(exponent, parts);
  builder.loop([&] { return builder.any(builder.get(bits) != 0); },
               [&] {
                 const Vec factor = builder.get(square);
                 builder.set(result,
                             builder.get(result) * select((builder.get(bits) & 1) != 0, factor, 1));
                 builder.set(square, factor * factor);
                 builder.set(bits, builder.shift(builder.get(bits), -1, true));
               });
  return select((exponent < 0) & (base != 1) & (base != -1), 0, builder.get(result));
}

Vec random_bits(const Vec& key, const Vec& position) {
  Builder& builder = *key.builder;
  const auto word = [&](std::uint64_t bits) {
    return builder.constant({static_cast<std::int64_t>(bits)}, i64);
  };
  Vec state = position * word(random_step) + (key + word(random_step));
  for (const auto& [shift, factor] : mixing_rounds)
    state = (state ^ builder.shift(state, -shift, true)) * word(factor);
  return state;
}

}  // namespace

Vec emit_join(Op combiner, const Vec& a, const Vec& b) {
  if (is_half(a.dtype)) return cast(emit_join(combiner, cast(a, f32), cast(b, f32)), a.dtype);
  if (combiner != Op::maximum && combiner != Op::minimum) return combine(combiner, a, b);
  const Vec chosen = select(combiner == Op::maximum ? a > b : a < b, a, b);
  return is_floating(a.dtype) ? select(is_nan(a), a, chosen) : chosen;
}

Vec emit_operation(Op op, DType dtype, const std::vector<Vec>& operands, Maths& maths) {
  const Vec& a = operands.front();
  const Vec& b = operands.back();
  Builder& builder = *a.builder;
  if (op == Op::cast) return cast(a, dtype);
  if (op == Op::where) return select(a, operands[1], b);
  if (op == Op::maximum || op == Op::minimum) return emit_join(op, a, b);
  if (op == Op::random_bits) return random_bits(a, b);
  if (is_integer(dtype)) {
    if (op == Op::abs) return select(a < 0, -a, a);
    if (op == Op::quotient || op == Op::fmod) return integer_division(op, a, b);
    if (op == Op::pow) return integer_power(a, b);
  }
  if (primitive(op).exact && op != Op::fmod)
    return operands.size() == 1 ? builder.unary(op, a) : builder.binary(op, a, b);
  if (const std::optional<Vec> inlined = maths.emit(op, operands)) return *inlined;
  return call_library(op, operands);
}

}  // namespace fusewright::detail::cpu
