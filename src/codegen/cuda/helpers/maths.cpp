// Division, `log` and `pow` in f32. Each has a quick form for ordinary operands, which clears a
// flag if it meets others. `log` and `pow` follow the CPU's steps, and so give its very bits.

#include <fmt/format.h>

#include <numbers>
#include <span>

#include "codegen/coefficients.h"
#include "codegen/cuda/expressions.h"
#include "codegen/cuda/helpers/helpers.h"

namespace fusewright::detail::cuda {
namespace {

std::string real(double value) { return literal(scalar_of(value, f32), f32); }

/// What rounding `value` to a float loses.
std::string low_part(double value) { return real(value - static_cast<float>(value)); }

std::string polynomial(std::string_view x, std::span<const float> coefficients) {
  if (coefficients.size() == 1) return real(coefficients.front());
  return fmt::format("fmaf({}, {}, {})", x, polynomial(x, coefficients.subspan(1)),
                     real(coefficients.front()));
}

std::string with_constants(std::string_view source) {
  constexpr double slope = 2 * std::numbers::log2e;
  return fmt::format(
      fmt::runtime(source), fmt::arg("slope", real(slope)), fmt::arg("slope_low", low_part(slope)),
      fmt::arg("ln2", real(std::numbers::ln2)), fmt::arg("ln2_low", low_part(std::numbers::ln2)),
      fmt::arg("log2_series", polynomial("z", log2_coefficients)),
      fmt::arg("exp2_series", polynomial("r", exp2_coefficients)));
}

}  // namespace

std::vector<Helper> maths_helpers() {
  return {
      {"rough_reciprocal",
       R"(// Within one unit of the last place. Subnormal operands and results count as zero.
__device__ inline float rough_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x));
  return x;
}
)"},
      {"fine_reciprocal", R"(__device__ inline float fine_reciprocal(float x) {
  const float estimate = rough_reciprocal(x);
  return fmaf(estimate, fmaf(-x, estimate, 1), estimate);
}
)"},
      {"quick_div",
       R"(// The steps of `a / b` itself, with no branch, and with a zero numerator counted as usual.
__device__ inline float quick_div(float a, float b, bool& is_usual) {
  const float reciprocal = fine_reciprocal(b), estimate = a * reciprocal;
  const float quotient = fmaf(fmaf(-b, estimate, a), reciprocal, estimate);
  // Neither may be below 2^-100, unless `a` is zero. Doubled, the bits of any other tiny `a` lie
  // above its own. An overflow has made NaN.
  const unsigned doubled = __float_as_uint(a) + __float_as_uint(a), least = 27 << 23;
  is_usual &= smaller(fabsf(quotient), fabsf(a)) >= __uint_as_float(doubled < least ? doubled : least);
  return copysignf(quotient, estimate);
}
)"},
      {"rough_div", R"(// For two bf16, this rounds to the same bf16 as `a / b`.
__device__ inline float rough_div(float a, float b, bool& is_usual) {
  is_usual &= (fabsf(b) >= 0x1p-126f) & (fabsf(b) < 0x1p126f);
  return a * rough_reciprocal(b);
}
)"},
      {"log2_of_bits",
       with_constants(
           R"(// The base-2 logarithm of a positive float, as the sum of two. The exponent may lie below its field.
__device__ inline float2 log2_of_bits(int bits) {{
  // x = m * 2^k with m within a factor sqrt(2) of 1, and log(m) = 2 atanh(s).
  const int offset = bits - 0x3f3504f3;
  const float k = offset >> 23, m = __int_as_float(bits - (offset & 0xff800000));
  const float f = m - 1, inverse = fine_reciprocal(m + 1);
  const float s = f * inverse, s_low = fmaf(-s, f, fmaf(s, -2, f)) * inverse;
  const float z = s * s, cube = s * z, series = {log2_series};
  // Each step's rounding error is recovered by a second fma.
  const float slope = {slope}, linear = fmaf(s, slope, k);
  const float linear_low = fmaf(s_low, fmaf(z, slope, slope), fmaf(s, {slope_low}, fmaf(s, slope, k - linear)));
  const float high = fmaf(cube, series, linear);
  return {{high, fmaf(cube, series, linear - high) + linear_low}};
}}
)")},
      {"log2_of_normal", R"(// Of the magnitude. All the functions of one x share it.
__device__ inline float2 log2_of_normal(float x) { return log2_of_bits(__float_as_int(x) & 0x7fffffff); }
)"},
      {"log2_of_any", R"(// A subnormal's bits, read as an integer, are the number times 2^149.
__device__ inline float2 log2_of_any(float x) {
  const int bits = __float_as_int(x) & 0x7fffffff;
  return log2_of_bits(bits < 0x800000 ? __float_as_int(float(bits)) - (149 << 23) : bits);
}
)"},
      {"is_positive_normal",
       R"(__device__ inline bool is_positive_normal(float x) { return __float_as_uint(x) - 0x800000 < 0x7f000000; }
)"},
      {"log_from_log2", with_constants(R"(__device__ inline float log_from_log2(float2 log2) {{
  return fmaf(log2.x, {ln2}, fmaf(log2.x, {ln2_low}, log2.y * {ln2}));
}}
)")},
      {"quick_log", R"(__device__ inline float quick_log(float x, float2 log2, bool& is_usual) {
  is_usual &= is_positive_normal(x);
  return log_from_log2(log2);
}
)"},
      {"log_of_any",
       R"(__device__ __noinline__ float log_of_any(float x) { return log_from_log2(log2_of_any(x)); }
)"},
      {"careful_log", R"(__device__ inline float careful_log(float x, float2 log2) {
  const float infinity = __uint_as_float(0x7f800000);
  if (x > 0 && x < 0x1p-126f) return log_of_any(x);
  if (x > 0) return x < infinity ? log_from_log2(log2) : x;
  return x == 0 ? -infinity : __uint_as_float(0x7fffffff);
}
)"},
      {"exp2_parts",
       with_constants(
           R"(// 2^(y * log2), as a fraction near 1 and a whole exponent. That is in the low bits of the second.
__device__ inline float2 exp2_parts(float y, float2 log2) {{
  const float shifted = fmaf(y, log2.x, 0x1.8p23f);
  const float r = fmaf(y, log2.y, fmaf(y, log2.x, -(shifted - 0x1.8p23f)));
  return {{fmaf(r, {exp2_series}, 1), shifted}};
}}
)")},
      {"pow_of_magnitude",
       R"(__device__ inline float pow_of_magnitude(float y, float2 log2, bool& is_in_range) {
  const float2 parts = exp2_parts(y, log2);
  is_in_range &= fabsf(parts.y - 0x1.8p23f) < 125;
  return __uint_as_float(__float_as_uint(parts.x) + (__float_as_uint(parts.y) << 23));
}
)"},
      {"quick_pow",
       R"(__device__ inline float quick_pow(float x, float y, float2 log2, bool& is_usual) {
  is_usual &= is_positive_normal(x);
  return pow_of_magnitude(y, log2, is_usual);
}
)"},
      {"pow_of_any_magnitude",
       R"(__device__ __noinline__ float pow_of_any_magnitude(float x, float y) {
  const float a = fabsf(x), infinity = __uint_as_float(0x7f800000);
  if (y == 0 || a == 1) return 1;
  const float2 log2 = log2_of_any(x);
  const float estimate = y * (a == 0 ? -infinity : a < infinity ? log2.x : a);
  if (!(fabsf(estimate) < 151)) return estimate < 0 ? 0 : estimate + infinity;
  const float2 parts = exp2_parts(y, log2);
  // Two factors reach the subnormals and infinity.
  const int n = __float_as_int(parts.y) - 0x4b400000, half = n >> 1;
  return parts.x * __int_as_float((half + 127) << 23) * __int_as_float((n - half + 127) << 23);
}
)"},
      {"careful_pow", R"(__device__ inline float careful_pow(float x, float y, float2 log2) {
  bool is_usual = is_positive_normal(fabsf(x));
  float result = pow_of_magnitude(y, log2, is_usual);
  if (!is_usual) result = pow_of_any_magnitude(x, y);
  if (truncf(y) != y) return x < 0 && x > -__uint_as_float(0x7f800000) ? __uint_as_float(0x7fffffff) : result;
  return truncf(y * 0.5f) != y * 0.5f ? copysignf(result, x) : result;
}
)"},
  };
}

}  // namespace fusewright::detail::cuda
