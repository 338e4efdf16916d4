// Special functions, from their series.

#include <array>
#include <cmath>
#include <numbers>
#include <utility>

#include "graph/operations/promotion.h"
#include "graph/shape.h"
#include "ops/composite.h"

namespace fusewright {

using namespace detail;

namespace {

constexpr double half_root_pi = 0.5 / std::numbers::inv_sqrtpi;
/// From here on, the asymptotic series reach the precision of f64.
constexpr int series_start = 8;
/// The Bernoulli numbers from the second on, without the zeros.
constexpr std::array bernoulli{1.0 / 6,       -1.0 / 30, 1.0 / 42,      -1.0 / 30,    5.0 / 66,
                               -691.0 / 2730, 7.0 / 6,   -3617.0 / 510, 43867.0 / 798};

/// The sum of `bernoulli[k - 1] / divisor(k) / w^(2k - 2)`.
template <typename Divisor>
Value bernoulli_series(const Value& w, Divisor divisor) {
  const Value inverse_square = 1 / (w * w);
  Value total = 0;
  for (int k = bernoulli.size(); k > 0; --k)
    total = total * inverse_square + bernoulli[k - 1] / divisor(k);
  return total;
}

/// Whether `x` has a dtype of its own. If not, it may yet turn out to be f64.
bool has_own_float(const Value& x) { return is_floating(x.dtype()) && !Node::of(x).adapts; }

/// Terms cancel near the zeros of both gamma functions, which f32 could not hide.
Formula in_f64(const Value& x, Value (*formula)(const Value&)) {
  if (!has_own_float(x)) return formula;
  return [formula](const Value& v) { return formula(convert_to(v, {f64, Node::of(v).weak})); };
}

Value log_gamma(const Value& x) {
  const Value z = where(x < 0, 1 - x, x);
  const Value is_near = z < series_start;
  Value rising = z;
  for (int k = 1; k < series_start; ++k) rising *= z + k;
  const Value w = where(is_near, z + series_start, z);
  const Value series = bernoulli_series(w, [](int k) { return 2 * k * (2 * k - 1); }) / w;
  const Value of_z = (w - 0.5) * (log(w) - 1) + (std::log(2 * std::numbers::pi) - 1) / 2 + series -
                     log(where(is_near, abs(rising), 1));
  const Value reflected =
      std::log(std::numbers::pi) - log(abs(sin(std::numbers::pi * (x - round(x))))) - of_z;
  return where((x == 1) | (x == 2), 0, where(isinf(x), HUGE_VAL, where(x < 0, reflected, of_z)));
}

Value log_gamma_slope(const Value& x) {
  const Value z = where(x < 0, 1 - x, x);
  const Value is_near = z < series_start;
  Value passed = 1 / z;
  for (int k = 1; k < series_start; ++k) passed += 1 / (z + k);
  const Value w = where(is_near, z + series_start, z);
  const Value series = bernoulli_series(w, [](int k) { return 2 * k; }) / (w * w);
  const Value of_z = log(w) - 0.5 / w - series - where(is_near, passed, 0);
  const Value fraction = x - round(x);
  const Value reflected = of_z - std::numbers::pi / tan(std::numbers::pi * fraction);
  return where(x < 0, where(fraction == 0, NAN, reflected), of_z);
}

/// With `t = sqrt(2 - log(1 - x * x))`, `erfinv(x) / (x * t)` is a smooth and nearly flat function
/// of `t`. This is its Chebyshev series, from `x = 0` to the last float below 1.
struct InverseErfSeries {
  InverseErfSeries(int digits, int terms) : coefficients(terms) {
    constexpr int nodes = 96;
    const long double low = std::sqrt(2.0L);
    const long double high = std::sqrt(2 + digits * std::numbers::ln2_v<long double>);
    middle = static_cast<double>((high + low) / 2);
    per_unit = static_cast<double>(2 / (high - low));
    std::vector<long double> sums(terms);
    for (int node = 0; node < nodes; ++node) {
      const long double angle = std::numbers::pi_v<long double> * (node + 0.5L) / nodes;
      const long double t = middle + std::cos(angle) / per_unit;
      const long double x = std::sqrt(-std::expm1(2 - t * t));
      const long double rest = std::exp(2 - t * t) / (1 + x);
      // Newton's method, on the logarithm of erfc.
      long double y = t;
      for (int step = 0; step < 12; ++step) {
        const long double own = std::erfc(y);
        y += std::log(own / rest) * own * std::exp(y * y) * half_root_pi;
      }
      for (int k = 0; k < terms; ++k) sums[k] += y / (x * t) * std::cos(k * angle);
    }
    for (int k = 0; k < terms; ++k)
      coefficients[k] = static_cast<double>(sums[k] * (k == 0 ? 1 : 2) / nodes);
  }

  Value at(const Value& x) const {
    const Value t = sqrt(2 - log((1 - x) * (1 + x)));
    const Value u = (t - middle) * per_unit;
    // Clenshaw's recurrence.
    Value next = 0;
    Value later = 0;
    for (std::size_t k = coefficients.size() - 1; k > 0; --k)
      later = std::exchange(next, (u + u) * next + (coefficients[k] - later));
    return x * where(abs(x) == 1, HUGE_VAL, t * (coefficients.front() + (u * next - later)));
  }

  double middle = 0;
  double per_unit = 0;
  std::vector<double> coefficients;
};

}  // namespace

Value erfinv(const Value& x) {
  // Never destroyed, so that graphs can be built during static destruction.
  static const auto* const series =
      new std::array{InverseErfSeries(24, 18), InverseErfSeries(53, 52)};
  const bool is_narrow = has_own_float(x) && x.dtype() != f64;
  return unary(
      {"erfinv"}, x, [&](const Value& v) { return (*series)[is_narrow ? 0 : 1].at(v); },
      [](const Value& v) { return half_root_pi * exp(square(erfinv(v))); });
}

Value lgamma(const Value& x) { return unary({"lgamma"}, x, in_f64(x, log_gamma), digamma); }

Value digamma(const Value& x) { return unary({"digamma"}, x, in_f64(x, log_gamma_slope)); }

Value hypot(const Value& a, const Value& b) {
  const std::vector arguments{a, b};
  broadcast_shapes("hypot", arguments);
  const Promoted type = floating(promote(arguments));
  const Value x = abs(widened(convert_to(a, type)));
  const Value y = abs(widened(convert_to(b, type)));
  // Scaling by a power of two rounds nothing, and keeps the squares in range.
  const double limit = x.dtype() == f64 ? 0x1p500 : 0x1p60;
  const double factor = x.dtype() == f64 ? 0x1p600 : 0x1p90;
  const Value larger = maximum(x, y);
  const Value scale =
      where(larger > limit, 1 / factor, where(larger < 1 / limit, factor, ones_like(larger)));
  const Value length = sqrt(square(x * scale) + square(y * scale)) / scale;
  const auto rule = [](const std::vector<Value>& inputs, const Value& /*output*/, const Value& g) {
    const Value norm = hypot(widened(inputs[0]), widened(inputs[1]));
    return mapped(inputs,
                  [&](const Value& side) { return where(norm == 0, 0, g * (side / norm)); });
  };
  return mark({.name = "hypot", .rule = rule, .elementwise = true}, arguments,
              convert_to(where(isinf(x) | isinf(y), HUGE_VAL, length), type));
}

}  // namespace fusewright
