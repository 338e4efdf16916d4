#include "codegen/cpu/maths.h"

#include <cmath>
#include <limits>
#include <numbers>
#include <span>

#include "codegen/coefficients.h"
#include "codegen/cpu/library.h"

namespace fusewright::detail::cpu {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// A constant that is more precise than a float.
struct Split {
  double high;
  double low;
};

constexpr Split narrow_split(double value) { return {value, value - static_cast<float>(value)}; }
constexpr Split wide_split(const std::array<double, 2>& pieces) { return {pieces[0], pieces[1]}; }

using Coefficients = std::vector<double>;

template <typename Array>
Coefficients listed(const Array& array) {
  return {array.begin(), array.end()};
}

/// All that differs between the formulas for f32 and for f64.
struct Format {
  DType integer;
  int fraction_bits;
  int bias;
  Split ln2, log2e, log10_2;
  Coefficients exp, exp2, log2, sin, cos, tanh, erf, log2_erfc, half_pi;
  /// The top bits of the square root of a half.
  std::int64_t root_half;
  /// Beyond these, `exp` is 0 or infinite, `tanh` and `erf` are 1, and three pieces of pi / 2 are
  /// too few.
  double exp_vanishes, exp_overflows, tanh_saturates, erf_saturates, largest_angle;

  /// Adding this rounds a small float to an integer, which then sits in the low bits of the sum.
  double rounder() const { return std::ldexp(1.5, fraction_bits); }
  std::int64_t smallest_normal() const { return std::int64_t{1} << fraction_bits; }
};

const Format& format_of(const Vec& x) {
  // Never destroyed, so that kernels can be compiled during static destruction.
  static const auto* const formats =
      new std::array{Format{i32,
                            23,
                            127,
                            narrow_split(std::numbers::ln2),
                            narrow_split(std::numbers::log2e),
                            narrow_split(std::numbers::ln2 / std::numbers::ln10),
                            listed(exp_coefficients),
                            listed(exp2_coefficients),
                            listed(log2_coefficients),
                            listed(sin_coefficients),
                            listed(cos_coefficients),
                            listed(tanh_coefficients),
                            listed(erf_coefficients),
                            listed(log2_erfc_coefficients),
                            listed(half_pi_pieces),
                            0x3f3504f3,
                            -104,
                            89,
                            10,
                            erf_saturation,
                            0x1p16},
                     Format{i64,
                            52,
                            1023,
                            wide_split(wide_ln2_pieces),
                            wide_split(wide_log2e_pieces),
                            wide_split(wide_log10_2_pieces),
                            listed(wide_exp_coefficients),
                            listed(wide_exp2_coefficients),
                            listed(wide_log2_coefficients),
                            listed(wide_sin_coefficients),
                            listed(wide_cos_coefficients),
                            listed(wide_tanh_coefficients),
                            listed(wide_erf_coefficients),
                            listed(wide_log2_erfc_coefficients),
                            listed(wide_half_pi_pieces),
                            0x3fe6a09e00000000,
                            -746,
                            710,
                            20,
                            wide_erf_saturation,
                            0x1p30}};
  return (*formats)[x.dtype == f64 ? 1 : 0];
}

Vec bits_of(const Vec& x) { return reinterpret(x, format_of(x).integer); }
Vec with_bits(const Vec& bits) { return reinterpret(bits, bits.dtype == i64 ? f64 : f32); }
/// Moves the integer in the low bits of a float to the place of an exponent.
Vec as_exponent(const Vec& shifted) { return bits_of(shifted) << format_of(shifted).fraction_bits; }
bool has_scale_instruction(const Vec& x) {
  return x.dtype == f32 && x.builder->register_bits(f32) == 512;
}

Vec fma(const Vec& a, const Operand& b, const Operand& c) {
  if (a.builder->cpu().has_fma) return a.builder->fused_multiply_add(a, b.as(a), c.as(a));
  // The product of two floats is exact in f64.
  return convert(convert(a, f64) * convert(b.as(a), f64) + convert(c.as(a), f64), f32);
}

/// The coefficients start with the constant one. `scale` is a power of two.
Vec polynomial(const Vec& x, std::span<const double> coefficients, double scale = 1) {
  Vec sum = Operand(coefficients.back() * scale).as(x);
  for (auto next = coefficients.rbegin() + 1; next != coefficients.rend(); ++next)
    sum = fma(x, sum, *next * scale);
  return sum;
}

/// The same with half the latency, as two chains in `square`.
Vec split_polynomial(const Vec& x, const Vec& square, const Coefficients& coefficients) {
  std::array<Coefficients, 2> by_parity;
  for (std::size_t i = 0; i < coefficients.size(); ++i) by_parity[i % 2].push_back(coefficients[i]);
  return fma(x, polynomial(square, by_parity[1]), polynomial(square, by_parity[0]));
}

Vec copy_sign(const Vec& x, const Vec& sign) { return combine(Op::copysign, x, sign); }

/// `x * 2^n`, where `shifted` is `n + rounder` and the result is a normal number.
Vec scale_normal(const Vec& x, const Vec& shifted) {
  if (has_scale_instruction(x)) return x.builder->scale(x, shifted - format_of(x).rounder());
  return with_bits(bits_of(x) + as_exponent(shifted));
}

/// The same for x near 1 and |n| up to one and a half times the bias, with overflow, gradual
/// underflow and NaN.
Vec scale(const Vec& x, const Vec& shifted) {
  const Format& format = format_of(x);
  if (has_scale_instruction(x)) return x.builder->scale(x, shifted - format.rounder());
  const Vec n = bits_of(shifted) - bits_of(Operand(format.rounder()).as(x));
  const Vec half = n >> 1;
  const auto power_of_two = [&](const Vec& exponent) {
    return with_bits((exponent + format.bias) << format.fraction_bits);
  };
  return x * power_of_two(half) * power_of_two(n - half);
}

struct Scaled {
  Vec fraction;
  Vec shifted;
};

/// `bias` is added to the exponent, and the fraction is multiplied by `scale`.
Scaled exponential_parts(const Vec& x, int bias = 0, double scale = 1) {
  const Format& format = format_of(x);
  const Vec shifted = fma(x, format.log2e.high, format.rounder() + bias);
  const Vec n = shifted - (format.rounder() + bias);
  const Vec r = fma(n, -format.ln2.low, fma(n, -format.ln2.high, x));
  return {fma(r, fma(r, polynomial(r, format.exp, scale), scale), scale), shifted};
}

/// The float whose biased exponent is in the low bits of `shifted`.
Vec with_exponent(const Vec& shifted) { return with_bits(as_exponent(shifted)); }

/// The signed integer that lies where a float's exponent does, as a float.
Vec exponent_in(const Vec& bits) {
  if (bits.dtype == i32) return convert(bits >> 23, f32);
  // Before AVX-512, an i64 has neither an arithmetic shift nor a conversion.
  const Vec biased = bits.builder->shift(bits ^ -0x1p63, -52, true);
  return with_bits(biased | 0x4330000000000000) - (0x1p52 + 2048);
}

/// 2^r, for |r| up to a little over a half.
Vec exp2_near_zero(const Vec& r) { return fma(r, polynomial(r, format_of(r).exp2), 1); }

/// `x + x^3 * p(x^2)`.
Vec odd_series(const Vec& x, const Coefficients& coefficients) {
  const Vec square = x * x;
  return fma(x * square, polynomial(square, coefficients), x);
}

Vec hyperbolic_tangent(const Vec& x) {
  const Vec a = at_most(magnitude(x), format_of(x).tanh_saturates);
  const auto [fraction, shifted] = exponential_parts(a + a);
  const Vec large = 1 - 2 / (scale_normal(fraction, shifted) + 1);
  return copy_sign(select(a >= tanh_switch, large, odd_series(a, format_of(x).tanh)), x);
}

Vec error_function(const Vec& x) {
  const Format& format = format_of(x);
  const double rounder = format.rounder();
  const Vec a = at_most(magnitude(x), format.erf_saturates);
  const Vec log2_of_rest = polynomial(a - erf_switch, format.log2_erfc);
  const Vec shifted = log2_of_rest + rounder;
  const Vec large = 1 - scale_normal(exp2_near_zero(log2_of_rest - (shifted - rounder)), shifted);
  const Vec small = fma(a, polynomial(a * a, format.erf), a);
  return copy_sign(select(a >= erf_switch, large, small), x);
}

}  // namespace

void Maths::note_unusual(const Vec& lanes) { unusual_ = unusual_ ? *unusual_ | lanes : lanes; }

/// Finite for every operand, and meaningless for zero, infinity and NaN.
const Maths::TwoFloats& Maths::log2_of_magnitude(const Vec& x) {
  if (const auto known = logarithms_.find(x[0]); known != logarithms_.end()) return known->second;
  const Format& format = format_of(x);
  const std::int64_t smallest_normal = format.smallest_normal();
  Vec bits = bits_of(hopeful_ ? x : magnitude(x));
  if (hopeful_) {
    // One signed comparison finds all that is not positive, normal and finite.
    note_unusual(bits + smallest_normal < 2 * smallest_normal);
  } else {
    // A subnormal's bits, read as an integer, are the number times a power of two.
    const std::int64_t excess = (format.bias + format.fraction_bits - 1) * smallest_normal;
    bits = select(bits < smallest_normal, bits_of(convert(bits, x.dtype)) - excess, bits);
  }
  // x = m * 2^k with m within a factor sqrt(2) of 1, and log(m) = 2 atanh(s) for s = (m - 1) / (m +
  // 1).
  const Vec offset = bits - format.root_half;
  const Vec k = exponent_in(offset);
  const Vec m = with_bits((offset & (smallest_normal - 1)) + format.root_half);
  const Vec f = m - 1;
  const Vec inverse = 1 / (m + 1);
  const Vec s = f * inverse;
  const Vec s_low = fma(-s, f, fma(s, -2, f)) * inverse;
  const Vec z = s * s;
  const Vec cube = s * z;
  const Vec rest = polynomial(z, std::span(format.log2).subspan(1));
  const Vec series = fma(z, rest, format.log2.front());

  // Each step's rounding error is recovered by a second fma.
  const double slope = 2 * format.log2e.high;
  const Vec linear = fma(s, slope, k);
  const Vec linear_low =
      fma(s_low, fma(z, slope, slope), fma(s, 2 * format.log2e.low, fma(s, slope, k - linear)));
  const Vec high = fma(cube, series, linear);
  const Vec low = fma(cube, series, linear - high) + linear_low;
  if (x.dtype == f32) return logarithms_[x[0]] = {high, low};
  // The exponents of f64 reach eight times as far, and would show the cubic term's errors too.
  const Vec cube_low = fma(s, fma(s, s, -z), fma(s, z, -cube));
  const Vec series_low = fma(z, rest, format.log2.front() - series) + wide_log2_cubic_pieces[1];
  return logarithms_[x[0]] = {high, fma(cube_low, series, fma(cube, series_low, low))};
}

Vec Maths::exponential(const Vec& x) {
  const Format& format = format_of(x);
  // Lanes that underflow to zero are kept out of subnormal arithmetic, which is slow.
  const Vec vanishes = x < format.exp_vanishes;
  if (!hopeful_ || has_scale_instruction(x)) {
    const auto [fraction, shifted] =
        exponential_parts(at_most(select(vanishes, 0, x), format.exp_overflows));
    return select(vanishes, 0, scale(fraction, shifted));
  }
  // With a power of two moved into the fraction, one multiplication reaches the subnormals too. The
  // bias is even, so ties round as they do without it.
  const int moved = (format.fraction_bits + 4) | 1;
  note_unusual(x > std::floor((format.bias - moved) * std::numbers::ln2));
  const auto [fraction, shifted] =
      exponential_parts(x, format.bias + moved, std::ldexp(1.0, -moved));
  return select(vanishes, 0, fraction * with_exponent(shifted));
}

Vec Maths::wide_complementary_error(const Vec& x) {
  const Vec a = at_most(magnitude(x), 28);
  const Vec square = a * a;
  const Vec u = (a - 4) / (a + 4);
  const Vec factor = split_polynomial(u, u * u, listed(wide_erfc_coefficients)) / fma(a, 2, 1);
  // The exponential would magnify the square's rounding error.
  const Vec tail = fma(factor, fma(-a, a, square), factor) * exponential(-square);
  const Vec near_zero = 1 - fma(x, polynomial(square, format_of(x).erf), x);
  return select(a < 0.5, near_zero, select(x < 0, 2 - tail, tail));
}

Vec Maths::exponential_minus_one(const Vec& x) {
  const Format& format = format_of(x);
  const Vec bounded = at_least(x, -20);
  const Vec shifted = fma(bounded, format.log2e.high, format.rounder() + format.bias);
  const Vec n = shifted - (format.rounder() + format.bias);
  const Vec r = fma(n, -format.ln2.high, bounded);
  const Vec r_low = n * -format.ln2.low;
  const Vec square = r * r;
  const Vec rest = fma(square, 0.5,
                       fma(square * r, split_polynomial(r, square, listed(expm1_coefficients)),
                           fma(r, r_low, r_low)));
  // 2^n (1 + r + rest) - 1, with the rounding errors of the leading terms recovered.
  const Vec power = with_exponent(shifted);
  const Vec step = power - 1;
  const Vec high = fma(power, r, step);
  const Vec low = fma(power, r, step - high) + ((power - step) - 1);
  return unless(x > 88, copy_sign(high + fma(power, rest, low), x), Op::expm1, x);
}

Vec Maths::logarithm_of_one_plus(const Vec& x) {
  // 1 + x = 2^k (1 + f), with f from -1/4 to 1/2. Those bounds let it be found with no rounding.
  constexpr std::int32_t three_quarters = 0x3f400000;
  constexpr std::int32_t one = 0x3f800000;
  const Format& format = format_of(x);
  const Vec k_bits = (bits_of(x + 1) - three_quarters) & -format.smallest_normal();
  const Vec inverse = with_bits(one - k_bits);
  const Vec f = fma(x, inverse, inverse - 1);
  const Vec k = exponent_in(k_bits);
  const Vec square = f * f;
  const Vec high = fma(k, format.ln2.high, f);
  const Vec low = fma(k, format.ln2.low, fma(k, format.ln2.high, -high) + f);
  const Vec rest = fma(
      square, -0.5, fma(square * f, split_polynomial(f, square, listed(log1p_coefficients)), low));
  return unless((x <= -1) | (x > 0x1p120), copy_sign(high + rest, x), Op::log1p, x);
}

Vec Maths::logarithm(const Vec& x, Op op) {
  const auto& [high, low] = log2_of_magnitude(x);
  const Split& per_bit = op == Op::log ? format_of(x).ln2 : format_of(x).log10_2;
  const Vec result = op == Op::log2
                         ? high + low
                         : fma(high, per_bit.high, fma(high, per_bit.low, low * per_bit.high));
  if (hopeful_) return result;
  return select(x > 0, select(x == infinity, x, result),
                select(x == 0, Operand(-infinity).as(x), not_a_number));
}

Vec Maths::power(const Vec& x, const Vec& y) {
  const Format& format = format_of(x);
  const double rounder = format.rounder();
  const TwoFloats& log = log2_of_magnitude(x);
  const auto parts = [&](const Vec& exponent) {
    const Vec shifted = fma(exponent, log.high, rounder);
    return Scaled{
        exp2_near_zero(fma(exponent, log.low, fma(exponent, log.high, -(shifted - rounder)))),
        shifted};
  };
  if (hopeful_) {
    const auto [fraction, shifted] = parts(y);
    note_unusual(~(magnitude(shifted - rounder) < format.bias - 2));
    return scale_normal(fraction, shifted);
  }
  const Vec a = magnitude(x);
  const Vec estimate = y * select(a == 0, -infinity, select(a < infinity, log.high, a));
  const Vec in_range = magnitude(estimate) < format.bias + format.fraction_bits + 1;
  const auto [fraction, shifted] = parts(select(in_range, y, 0));
  Vec result =
      select(in_range, scale(fraction, shifted), select(estimate < 0, 0, estimate + infinity));
  result = select((y == 0) | (a == 1), 1, result);

  Builder& builder = *x.builder;
  const Vec is_integer = builder.unary(Op::trunc, y) == y;
  const Vec is_odd = is_integer & (builder.unary(Op::trunc, y * 0.5) != y * 0.5);
  result = select(is_odd, copy_sign(result, x), result);
  return select((x < 0) & (a < infinity) & ~is_integer, not_a_number, result);
}

Vec Maths::sine(const Vec& x, Op op) {
  const Format& format = format_of(x);
  const Vec shifted = fma(x, 2 * std::numbers::inv_pi, format.rounder());
  const Vec quarter_turns = shifted - format.rounder();
  Vec r = x;
  for (const double piece : format.half_pi) r = fma(quarter_turns, -piece, r);
  const Vec quadrant = bits_of(shifted) + (op == Op::cos ? 1 : 0);
  const Vec square = r * r;
  const Vec near = select((quadrant & 1) != 0, fma(square, polynomial(square, format.cos), 1),
                          odd_series(r, format.sin));
  const int sign_bit = 8 * static_cast<int>(size_of(x.dtype)) - 1;
  Vec result = with_bits(bits_of(near) ^ ((quadrant & 2) << (sign_bit - 1)));
  if (op == Op::sin) result = select(x == 0, x, result);
  return unless(magnitude(x) > format.largest_angle, result, op, x);
}

Vec Maths::unless(const Vec& is_beyond, const Vec& result, Op op, const Vec& x) {
  if (hopeful_) {
    note_unusual(is_beyond);
    return result;
  }
  Builder& builder = *x.builder;
  const Variable mended = builder.variable(result);
  builder.when(~builder.any(is_beyond), {},
               [&] { builder.set(mended, select(is_beyond, call_library(op, {x}), result)); });
  return builder.get(mended);
}

std::optional<Vec> Maths::emit(Op op, const std::vector<Vec>& operands) {
  const Vec& x = operands.front();
  // Nothing wider could stand in for the fma of f64.
  if (x.dtype == f64 && (!x.builder->cpu().has_fma || op == Op::expm1 || op == Op::log1p))
    return std::nullopt;
  // clang-format off
  switch (op) {
    case Op::exp: return exponential(x);
    case Op::expm1: return exponential_minus_one(x);
    case Op::log1p: return logarithm_of_one_plus(x);
    case Op::log:
    case Op::log2:
    case Op::log10: return logarithm(x, op);
    case Op::pow: return power(x, operands.back());
    case Op::tanh: return hyperbolic_tangent(x);
    case Op::erf: return error_function(x);
    case Op::erfc: return x.dtype == f64 ? std::optional(wide_complementary_error(x)) : std::nullopt;
    case Op::sin:
    case Op::cos: return sine(x, op);
    default: return std::nullopt;
  }
  // clang-format on
}

}  // namespace fusewright::detail::cpu
