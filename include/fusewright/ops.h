#pragma once

// Operations on values, with NumPy's names and broadcasting and PyTorch's promotion.

#include <fusewright/value.h>

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace fusewright {

/// One axis, several, or (by default) all. Negative axes count from the end.
class Axes {
 public:
  Axes() = default;
  Axes(int axis) : listed_(std::vector<int>{axis}) {}
  /// Catches `sum(x, keepdims)`. Write `sum(x, {}, keepdims)` for all axes.
  Axes(std::same_as<bool> auto) = delete;
  Axes(std::initializer_list<int> axes) : listed_(axes) {}
  Axes(std::vector<int> axes) : listed_(std::move(axes)) {}

  /// Nothing if all axes are meant.
  const std::optional<std::vector<int>>& listed() const { return listed_; }

 private:
  std::optional<std::vector<int>> listed_;
};

/// Reads better than `true` in `sum(x, -1, keepdims)`.
inline constexpr bool keepdims = true;

// Constants and conversions.
Value full(const Shape& shape, const Value& fill_value, std::optional<DType> dtype = {});
Value zeros_like(const Value& x);
Value ones_like(const Value& x);
Value cast(const Value& x, DType dtype);
Value copy(const Value& x);

// Arithmetic.
Value add(const Value& a, const Value& b);
Value subtract(const Value& a, const Value& b);
Value multiply(const Value& a, const Value& b);
Value divide(const Value& a, const Value& b);
Value floor_divide(const Value& a, const Value& b);
Value remainder(const Value& a, const Value& b);
Value trunc_divide(const Value& a, const Value& b);
Value fmod(const Value& a, const Value& b);
Value pow(const Value& a, const Value& b);
Value maximum(const Value& a, const Value& b);
Value minimum(const Value& a, const Value& b);
Value copysign(const Value& a, const Value& b);
Value negative(const Value& x);
Value abs(const Value& x);
Value sign(const Value& x);
Value square(const Value& x);
Value reciprocal(const Value& x);
Value floor(const Value& x);
Value ceil(const Value& x);
Value round(const Value& x);
Value trunc(const Value& x);
/// Either bound may be `{}`.
Value clip(const Value& x, const Value& min, const Value& max);

// Comparisons and logic.
Value equal(const Value& a, const Value& b);
Value not_equal(const Value& a, const Value& b);
Value less(const Value& a, const Value& b);
Value less_equal(const Value& a, const Value& b);
Value greater(const Value& a, const Value& b);
Value greater_equal(const Value& a, const Value& b);
Value logical_and(const Value& a, const Value& b);
Value logical_or(const Value& a, const Value& b);
Value logical_xor(const Value& a, const Value& b);
Value bitwise_and(const Value& a, const Value& b);
Value bitwise_or(const Value& a, const Value& b);
Value bitwise_xor(const Value& a, const Value& b);
Value logical_not(const Value& x);
Value bitwise_not(const Value& x);
Value isnan(const Value& x);
Value isinf(const Value& x);
Value isfinite(const Value& x);
Value where(const Value& condition, const Value& a, const Value& b);

// Maths functions.
Value sqrt(const Value& x);
Value rsqrt(const Value& x);
Value exp(const Value& x);
Value exp2(const Value& x);
Value expm1(const Value& x);
Value log(const Value& x);
Value log2(const Value& x);
Value log10(const Value& x);
Value log1p(const Value& x);
Value sin(const Value& x);
Value cos(const Value& x);
Value tan(const Value& x);
Value asin(const Value& x);
Value acos(const Value& x);
Value atan(const Value& x);
Value sinh(const Value& x);
Value cosh(const Value& x);
Value tanh(const Value& x);
Value asinh(const Value& x);
Value acosh(const Value& x);
Value atanh(const Value& x);
Value erf(const Value& x);
Value erfc(const Value& x);
Value atan2(const Value& a, const Value& b);
Value logaddexp(const Value& a, const Value& b);

// Activations.
Value relu(const Value& x);
Value relu6(const Value& x);
Value sigmoid(const Value& x);
Value logsigmoid(const Value& x);
Value silu(const Value& x);
Value mish(const Value& x);
Value selu(const Value& x);
Value softplus(const Value& x);
Value softsign(const Value& x);
Value hardsigmoid(const Value& x);
Value hardswish(const Value& x);
Value leaky_relu(const Value& x, double negative_slope = 0.01);
Value elu(const Value& x, double alpha = 1.0);
Value hardtanh(const Value& x, double min_val = -1.0, double max_val = 1.0);
/// `approximate` is "none" or "tanh".
Value gelu(const Value& x, const std::string& approximate = "none");

// Reductions.
Value sum(const Value& x, const Axes& axis = {}, bool keepdims = false);
Value mean(const Value& x, const Axes& axis = {}, bool keepdims = false);
Value any(const Value& x, const Axes& axis = {}, bool keepdims = false);
Value all(const Value& x, const Axes& axis = {}, bool keepdims = false);

// Views.
Value broadcast_to(const Value& x, const Shape& shape);
Value expand_dims(const Value& x, const Axes& axis);
Value squeeze(const Value& x, const Axes& axis = {});
/// Python's `start:stop:step` along one axis.
Value slice(const Value& x, int axis, const std::optional<Dim>& start,
            const std::optional<Dim>& stop, std::int64_t step = 1);
/// The adjoint of `slice`: zeros of length `size` along `axis`, with `x` at `start`, `start +
/// step`...
Value unslice(const Value& x, int axis, const Dim& size, const Dim& start, std::int64_t step = 1);

// NumPy's other spellings.
inline Value power(const Value& a, const Value& b) { return pow(a, b); }
inline Value mod(const Value& a, const Value& b) { return remainder(a, b); }
inline Value arctan2(const Value& a, const Value& b) { return atan2(a, b); }
inline Value absolute(const Value& x) { return abs(x); }
inline Value rint(const Value& x) { return round(x); }
inline Value invert(const Value& x) { return bitwise_not(x); }
inline Value arcsin(const Value& x) { return asin(x); }
inline Value arccos(const Value& x) { return acos(x); }
inline Value arctan(const Value& x) { return atan(x); }
inline Value arcsinh(const Value& x) { return asinh(x); }
inline Value arccosh(const Value& x) { return acosh(x); }
inline Value arctanh(const Value& x) { return atanh(x); }

inline Value operator+(const Value& a, const Value& b) { return add(a, b); }
inline Value operator-(const Value& a, const Value& b) { return subtract(a, b); }
inline Value operator*(const Value& a, const Value& b) { return multiply(a, b); }
inline Value operator/(const Value& a, const Value& b) { return divide(a, b); }
inline Value operator%(const Value& a, const Value& b) { return remainder(a, b); }
inline Value operator&(const Value& a, const Value& b) { return bitwise_and(a, b); }
inline Value operator|(const Value& a, const Value& b) { return bitwise_or(a, b); }
inline Value operator^(const Value& a, const Value& b) { return bitwise_xor(a, b); }
inline Value operator==(const Value& a, const Value& b) { return equal(a, b); }
inline Value operator!=(const Value& a, const Value& b) { return not_equal(a, b); }
inline Value operator<(const Value& a, const Value& b) { return less(a, b); }
inline Value operator<=(const Value& a, const Value& b) { return less_equal(a, b); }
inline Value operator>(const Value& a, const Value& b) { return greater(a, b); }
inline Value operator>=(const Value& a, const Value& b) { return greater_equal(a, b); }
inline Value operator&&(const Value& a, const Value& b) { return logical_and(a, b); }
inline Value operator||(const Value& a, const Value& b) { return logical_or(a, b); }
inline Value operator-(const Value& x) { return negative(x); }
inline Value operator!(const Value& x) { return logical_not(x); }
inline Value operator~(const Value& x) { return bitwise_not(x); }
inline Value& operator+=(Value& a, const Value& b) { return a = a + b; }
inline Value& operator-=(Value& a, const Value& b) { return a = a - b; }
inline Value& operator*=(Value& a, const Value& b) { return a = a * b; }
inline Value& operator/=(Value& a, const Value& b) { return a = a / b; }

}  // namespace fusewright
