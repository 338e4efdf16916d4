// Special functions, from their series and from Halley's iteration.

#include <array>
#include <cmath>
#include <numbers>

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

Value inverse_erf(const Value& x, int steps) {
  const Value a = abs(x);
  // Winitzki's approximation is within 0.2%, and each step triples the digits.
  constexpr double fit = 0.147;
  const Value depth = abs(log((1 - a) * (1 + a)));
  const Value t = 2 / (std::numbers::pi * fit) - depth / 2;
  Value y = sqrt(depth / fit / (sqrt(t * t + depth / fit) + t));
  for (int step = 0; step < steps; ++step) {
    const Value miss = where(a < 0.5, erf(y) - a, (1 - a) - erfc(y));
    const Value newton = miss * half_root_pi * exp(y * y);
    y -= newton / (1 + y * newton);
  }
  return copysign(where(a == 1, HUGE_VAL, y), x);
}

}  // namespace

Value erfinv(const Value& x) {
  const int steps = has_own_float(x) && x.dtype() != f64 ? 2 : 3;
  return unary(
      {"erfinv"}, x, [&](const Value& v) { return inverse_erf(v, steps); },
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
