#pragma once

// Operations on values, with NumPy's names and broadcasting and PyTorch's promotion.

#include <fusewright/value.h>

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace fusewright {

/// One axis. A negative one counts from the end.
class Axis {
 public:
  Axis() = default;
  template <std::convertible_to<int> T>
  Axis(T axis) : number_(static_cast<int>(axis)) {
    static_assert(!std::floating_point<T> && !std::same_as<T, bool>,
                  "an axis is an integer; to compare each element with a number, use fw::maximum "
                  "or fw::minimum");
  }

  operator int() const { return number_; }

 private:
  int number_ = 0;
};

/// One axis, several, or (by default) all. Negative axes count from the end.
class Axes {
 public:
  Axes() = default;
  template <std::convertible_to<int> T>
    requires(!std::same_as<T, bool>)
  Axes(T axis) : listed_(std::vector<int>{Axis(axis)}) {}
  /// Catches `sum(x, keepdims)`. Write `sum(x, {}, keepdims)` for all axes.
  Axes(std::same_as<bool> auto) = delete;  // An axis is no bool; see also fw::maximum.
  Axes(std::initializer_list<Axis> axes) : listed_(std::in_place, axes.begin(), axes.end()) {}
  template <std::same_as<int> T>
  Axes(std::initializer_list<T> axes) : listed_(axes) {}
  Axes(std::vector<int> axes) : listed_(std::move(axes)) {}

  /// Nothing if all axes are meant.
  const std::optional<std::vector<int>>& listed() const { return listed_; }

 private:
  std::optional<std::vector<int>> listed_;
};

/// Where `split` cuts: into a number of equal parts, or at a list of positions.
struct Sections {
  Sections() = default;
  Sections(std::integral auto parts) : count(parts) {}
  Sections(std::initializer_list<Dim> cuts) : positions(cuts) {}
  Sections(Shape cuts) : positions(std::move(cuts)) {}

  std::optional<std::int64_t> count;
  Shape positions;
};

/// One number for every spatial axis, or one for each.
struct PerAxis {
  PerAxis() = default;
  PerAxis(std::integral auto value) : values{static_cast<std::int64_t>(value)} {}
  PerAxis(std::initializer_list<std::int64_t> list) : values(list) {}
  PerAxis(std::vector<std::int64_t> list) : values(std::move(list)) {}

  std::vector<std::int64_t> values;
};

/// The elements to add before and after each axis. One pair serves every axis.
using PadWidths = std::vector<std::pair<Dim, Dim>>;

/// Reads better than `true` in `sum(x, -1, keepdims)`.
inline constexpr bool keepdims = true;

// Constants and conversions.
Value full(const Shape& shape, const Value& fill_value, std::optional<DType> dtype = {});
Value zeros_like(const Value& x);
Value ones_like(const Value& x);
/// Without a dtype, these four take that of the float that they meet, as a number does.
Value zeros(const Shape& shape, std::optional<DType> dtype = {});
Value ones(const Shape& shape, std::optional<DType> dtype = {});
/// Ones on diagonal `k` of `n` rows and `m` columns. Diagonals above the main one are positive.
Value eye(const Dim& n, const std::optional<Dim>& m = {}, std::int64_t k = 0,
          std::optional<DType> dtype = {});
inline Value eye(const Dim& n, DType dtype) { return eye(n, {}, 0, dtype); }
Value linspace(const Value& start, const Value& stop, const Dim& num = 50, bool endpoint = true,
               std::optional<DType> dtype = {});
Value cast(const Value& x, DType dtype);
Value copy(const Value& x);
/// f64 stays f64. Unlike a cast, this keeps its meaning when a program changes its dtype.
Value at_least_f32(const Value& x);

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
Value erfinv(const Value& x);
/// The logarithm of the gamma function's magnitude, and its derivative.
Value lgamma(const Value& x);
Value digamma(const Value& x);
Value atan2(const Value& a, const Value& b);
Value hypot(const Value& a, const Value& b);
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
Value prod(const Value& x, const Axes& axis = {}, bool keepdims = false);
Value max(const Value& x, const Axes& axis = {}, bool keepdims = false);
Value min(const Value& x, const Axes& axis = {}, bool keepdims = false);
Value any(const Value& x, const Axes& axis = {}, bool keepdims = false);
Value all(const Value& x, const Axes& axis = {}, bool keepdims = false);
/// Over several axes, these two give a row-major position among them.
Value argmax(const Value& x, const Axes& axis = {}, bool keepdims = false);
Value argmin(const Value& x, const Axes& axis = {}, bool keepdims = false);
Value logsumexp(const Value& x, const Axes& axis = {}, bool keepdims = false);
Value var(const Value& x, const Axes& axis = {}, bool keepdims = false, double ddof = 0);
Value std(const Value& x, const Axes& axis = {}, bool keepdims = false, double ddof = 0);
/// The `ord`-norm of the elements, as a vector.
Value norm(const Value& x, const Axes& axis = {}, bool keepdims = false, double ord = 2);

// Scans and sorting. Without an axis, `cumsum` and `cumprod` flatten `x` first.
Value cumsum(const Value& x, std::optional<Axis> axis = {}, bool reverse = false);
Value cumprod(const Value& x, std::optional<Axis> axis = {}, bool reverse = false);
/// `h[0] = b[0]`, and `h[i] = a[i] * h[i - 1] + b[i]`.
Value linear_recurrence(const Value& a, const Value& b, Axis axis = -1, bool reverse = false);
/// Stable. NaN counts as the largest value.
Value sort(const Value& x, Axis axis = -1, bool descending = false);
Value argsort(const Value& x, Axis axis = -1, bool descending = false);
/// The values in order, and their indices.
std::pair<Value, Value> topk(const Value& x, const Dim& k, Axis axis = -1, bool largest = true);
/// Where each of `v` would go in the sorted vector `a`. `side` is "left" or "right" of its equals.
Value searchsorted(const Value& a, const Value& v, const std::string& side = "left");
/// Joins the points (`xp`, `fp`) by lines. Beyond their ends, it is `left` and `right` or else
/// flat.
Value interp(const Value& x, const Value& xp, const Value& fp, const Value& left = {},
             const Value& right = {});
/// Each element less the one before it, `n` times over.
Value diff(const Value& x, std::int64_t n = 1, Axis axis = -1);

// Indexing. A negative index counts from the end, and one out of range is an error.
Value iota(const Shape& shape, Axis axis = 0, DType dtype = i64);
/// `arange(n)` counts from 0.
Value arange(const Dim& start, const std::optional<Dim>& stop = {}, std::int64_t step = 1,
             DType dtype = i64);
/// `index` as an i64 from 0 up to `size`. An error names `operation`. Without `from_end`, a
/// negative index is one.
Value wrap_index(const Value& index, const Dim& size, const std::string& operation = "wrap_index",
                 bool from_end = true);
/// Without an axis, `x` is flattened first.
Value take(const Value& x, const Value& index, std::optional<Axis> axis = {});
Value take_along_axis(const Value& x, const Value& index, Axis axis = -1);
/// `take_along_axis`, under PyTorch's name.
Value gather(const Value& x, const Value& index, Axis axis = 0);
Value embedding(const Value& index, const Value& weight);
Value one_hot(const Value& index, const Dim& num_classes, DType dtype = i64);
/// `x`, with `updates` where `take_along_axis` would read. Of equal indices, the last wins.
Value scatter(const Value& x, const Value& index, const Value& updates, Axis axis = 0);
/// Adds in the order of the indices, and so gives the same bits every time.
Value scatter_add(const Value& x, const Value& index, const Value& updates, Axis axis = 0);

// Random numbers. The same key, an i64 scalar, gives the same numbers. The default is a new one.
Value random_key();
Value random_bits(const Value& key, const Value& position);
/// From 0 up to 1.
Value rand(const Shape& shape, DType dtype = f32, const Value& key = {});
Value randn(const Shape& shape, DType dtype = f32, const Value& key = {});
Value dropout(const Value& x, double p = 0.5, const Value& key = {});

// Normalisations. A weight or a bias may be `{}`. Channels are axis 1.
Value softmax(const Value& x, const Axes& axis = -1);
Value log_softmax(const Value& x, const Axes& axis = -1);
/// `(x - mean) / sqrt(var + eps)`.
Value standardize(const Value& x, const Axes& axis = -1, double eps = 1e-5);
/// These two normalise as many of the last axes as the weight or the bias has, and at least one.
Value layer_norm(const Value& x, const Value& weight = {}, const Value& bias = {},
                 double eps = 1e-5);
Value rms_norm(const Value& x, const Value& weight = {}, double eps = 1e-6);
Value batch_norm(const Value& x, const Value& weight = {}, const Value& bias = {},
                 double eps = 1e-5);
Value batch_norm_inference(const Value& x, const Value& running_mean, const Value& running_var,
                           const Value& weight = {}, const Value& bias = {}, double eps = 1e-5);
Value group_norm(const Value& x, std::int64_t num_groups, const Value& weight = {},
                 const Value& bias = {}, double eps = 1e-5);

// Losses. `reduction` is "mean", "sum" or "none". Classes are axis 1, or the only axis.
/// `target` holds class numbers, or if it is floating-point, probabilities.
Value cross_entropy(const Value& logits, const Value& target, const std::string& reduction = "mean",
                    std::int64_t ignore_index = -100, double label_smoothing = 0);
Value nll_loss(const Value& log_probabilities, const Value& target,
               const std::string& reduction = "mean", std::int64_t ignore_index = -100);
Value binary_cross_entropy(const Value& x, const Value& target,
                           const std::string& reduction = "mean");
Value binary_cross_entropy_with_logits(const Value& x, const Value& target,
                                       const std::string& reduction = "mean");
/// `x` holds log-probabilities. `reduction` may also be "batchmean".
Value kl_div(const Value& x, const Value& target, const std::string& reduction = "mean");
Value mse_loss(const Value& x, const Value& target, const std::string& reduction = "mean");
Value l1_loss(const Value& x, const Value& target, const std::string& reduction = "mean");
Value huber_loss(const Value& x, const Value& target, const std::string& reduction = "mean",
                 double delta = 1);
Value smooth_l1_loss(const Value& x, const Value& target, const std::string& reduction = "mean",
                     double beta = 1);

// Products.
Value matmul(const Value& a, const Value& b);
/// NumPy's notation, such as "ij,jk->ik".
Value einsum(const std::string& subscripts, const std::vector<Value>& operands);
template <std::convertible_to<Value>... Operands>
Value einsum(const std::string& subscripts, const Operands&... operands) {
  return einsum(subscripts, std::vector<Value>{Value(operands)...});
}
/// Sums over the last `count` axes of `a` and the first of `b`, or over the axes that are listed.
Value tensordot(const Value& a, const Value& b, int count = 2);
Value tensordot(const Value& a, const Value& b, const Axes& axes_of_a, const Axes& axes_of_b);
/// Flattens both first.
Value outer(const Value& a, const Value& b);
Value cross(const Value& a, const Value& b, Axis axis = -1);
/// `x` times the transpose of `weight`, plus `bias`.
Value linear(const Value& x, const Value& weight, const Value& bias = {});
/// A bool mask is true where a query may look, and any other is added to the scores.
Value scaled_dot_product_attention(const Value& query, const Value& key, const Value& value,
                                   const Value& attn_mask = {}, bool is_causal = false,
                                   std::optional<double> scale = {});

// Convolution and pooling, with PyTorch's layouts. A padding may also list the widths before and
// after each axis in turn. `conv` and `conv_transpose` take from 1 to 3 spatial axes.
Value conv(const Value& x, const Value& weight, const Value& bias = {}, const PerAxis& stride = 1,
           const PerAxis& padding = 0, const PerAxis& dilation = 1, std::int64_t groups = 1);
Value conv1d(const Value& x, const Value& weight, const Value& bias = {}, const PerAxis& stride = 1,
             const PerAxis& padding = 0, const PerAxis& dilation = 1, std::int64_t groups = 1);
Value conv2d(const Value& x, const Value& weight, const Value& bias = {}, const PerAxis& stride = 1,
             const PerAxis& padding = 0, const PerAxis& dilation = 1, std::int64_t groups = 1);
Value conv3d(const Value& x, const Value& weight, const Value& bias = {}, const PerAxis& stride = 1,
             const PerAxis& padding = 0, const PerAxis& dilation = 1, std::int64_t groups = 1);
Value conv_transpose(const Value& x, const Value& weight, const Value& bias = {},
                     const PerAxis& stride = 1, const PerAxis& padding = 0,
                     const PerAxis& output_padding = 0, std::int64_t groups = 1,
                     const PerAxis& dilation = 1);
Value conv_transpose1d(const Value& x, const Value& weight, const Value& bias = {},
                       const PerAxis& stride = 1, const PerAxis& padding = 0,
                       const PerAxis& output_padding = 0, std::int64_t groups = 1,
                       const PerAxis& dilation = 1);
Value conv_transpose2d(const Value& x, const Value& weight, const Value& bias = {},
                       const PerAxis& stride = 1, const PerAxis& padding = 0,
                       const PerAxis& output_padding = 0, std::int64_t groups = 1,
                       const PerAxis& dilation = 1);
Value conv_transpose3d(const Value& x, const Value& weight, const Value& bias = {},
                       const PerAxis& stride = 1, const PerAxis& padding = 0,
                       const PerAxis& output_padding = 0, std::int64_t groups = 1,
                       const PerAxis& dilation = 1);
/// The gradients of `conv` for an input, and for a weight, of the given shape.
Value conv_input_gradient(const Value& weight, const Value& cotangent, const Shape& shape,
                          const PerAxis& stride = 1, const PerAxis& padding = 0,
                          const PerAxis& dilation = 1, std::int64_t groups = 1);
Value conv_weight_gradient(const Value& x, const Value& cotangent, const Shape& shape,
                           const PerAxis& stride = 1, const PerAxis& padding = 0,
                           const PerAxis& dilation = 1, std::int64_t groups = 1);
/// A stride of `{}` is the size.
Value max_pool1d(const Value& x, const PerAxis& size, const PerAxis& stride = {},
                 const PerAxis& padding = 0, const PerAxis& dilation = 1, bool ceil_mode = false);
Value max_pool2d(const Value& x, const PerAxis& size, const PerAxis& stride = {},
                 const PerAxis& padding = 0, const PerAxis& dilation = 1, bool ceil_mode = false);
Value max_pool3d(const Value& x, const PerAxis& size, const PerAxis& stride = {},
                 const PerAxis& padding = 0, const PerAxis& dilation = 1, bool ceil_mode = false);
Value avg_pool1d(const Value& x, const PerAxis& size, const PerAxis& stride = {},
                 const PerAxis& padding = 0, bool ceil_mode = false, bool count_include_pad = true);
Value avg_pool2d(const Value& x, const PerAxis& size, const PerAxis& stride = {},
                 const PerAxis& padding = 0, bool ceil_mode = false, bool count_include_pad = true);
Value avg_pool3d(const Value& x, const PerAxis& size, const PerAxis& stride = {},
                 const PerAxis& padding = 0, bool ceil_mode = false, bool count_include_pad = true);
Value adaptive_avg_pool1d(const Value& x, const PerAxis& output_size);
Value adaptive_avg_pool2d(const Value& x, const PerAxis& output_size);
Value adaptive_avg_pool3d(const Value& x, const PerAxis& output_size);

// Views.

/// One size may be -1.
Value reshape(const Value& x, const Shape& shape);
Value flatten(const Value& x, Axis start_axis = 0, Axis end_axis = -1);
/// Reverses the axes by default.
Value transpose(const Value& x, const Axes& axes = {});
Value swapaxes(const Value& x, Axis axis1, Axis axis2);
Value moveaxis(const Value& x, const Axes& source, const Axes& destination);
Value flip(const Value& x, const Axes& axis = {});
/// Without an axis, these two work on the flattened array. `repeats` is one count, or one for each
/// element.
Value roll(const Value& x, const PerAxis& shift, const Axes& axis = {});
Value repeat(const Value& x, const Shape& repeats, std::optional<Axis> axis = {});
inline Value repeat(const Value& x, std::integral auto repeats, std::optional<Axis> axis = {}) {
  return repeat(x, Shape{Dim(repeats)}, axis);
}
Value tile(const Value& x, const Shape& reps);
/// The two axes become one, which is the last.
Value diagonal(const Value& x, std::int64_t offset = 0, Axis axis1 = 0, Axis axis2 = 1);
/// Diagonal `k` of a matrix, or the matrix that has a vector there.
Value diag(const Value& x, std::int64_t k = 0);
/// Zeros above, and zeros below, diagonal `k` of the last two axes.
Value tril(const Value& x, std::int64_t k = 0);
Value triu(const Value& x, std::int64_t k = 0);
Value concat(const std::vector<Value>& xs, Axis axis = 0);
Value stack(const std::vector<Value>& xs, Axis axis = 0);
std::vector<Value> split(const Value& x, const Sections& sections, Axis axis = 0);
/// `mode` is "constant", "edge", "reflect" or "wrap". The constant is 0 by default.
Value pad(const Value& x, const PadWidths& pad_width, const std::string& mode = "constant",
          const Value& constant_values = {});
/// Replaces `axis` with two: the windows, and the elements of each.
Value sliding_windows(const Value& x, Axis axis, std::int64_t size, std::int64_t step = 1,
                      std::int64_t dilation = 1);
Value broadcast_to(const Value& x, const Shape& shape);
Value expand_dims(const Value& x, const Axes& axis);
Value squeeze(const Value& x, const Axes& axis = {});
/// Python's `start:stop:step` along one axis.
Value slice(const Value& x, Axis axis, const std::optional<Dim>& start,
            const std::optional<Dim>& stop, std::int64_t step = 1);
/// The adjoint of `slice`: zeros of length `size` along `axis`, with `x` at `start`, `start +
/// step`...
Value unslice(const Value& x, Axis axis, const Dim& size, const Dim& start, std::int64_t step = 1);

// NumPy's other spellings.
inline Value concatenate(const std::vector<Value>& xs, Axis axis = 0) { return concat(xs, axis); }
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

// Beside a value, a size is a weak integer. Templates lose to the operators of two sizes.
Value operator+(const Value& a, const std::same_as<Dim> auto& b) { return a + Value(b); }
Value operator-(const Value& a, const std::same_as<Dim> auto& b) { return a - Value(b); }
Value operator*(const Value& a, const std::same_as<Dim> auto& b) { return a * Value(b); }
Value operator/(const Value& a, const std::same_as<Dim> auto& b) { return a / Value(b); }
Value operator+(const std::same_as<Dim> auto& a, const Value& b) { return Value(a) + b; }
Value operator-(const std::same_as<Dim> auto& a, const Value& b) { return Value(a) - b; }
Value operator*(const std::same_as<Dim> auto& a, const Value& b) { return Value(a) * b; }
Value operator/(const std::same_as<Dim> auto& a, const Value& b) { return Value(a) / b; }

}  // namespace fusewright
