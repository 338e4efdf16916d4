// The inline functions of f64, against long double.

#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <numbers>
#include <random>

#include "support/engines.h"

namespace fusewright::tests {
namespace {

using Exact = long double (*)(long double, long double);

double wide_ulp_error(double actual, long double exact) {
  const auto rounded = static_cast<double>(exact);
  if (std::isnan(rounded)) return std::isnan(actual) ? 0 : inf;
  if (!std::isfinite(actual) || std::isinf(rounded) || exact == 0)
    return std::bit_cast<std::uint64_t>(actual) == std::bit_cast<std::uint64_t>(rounded) ? 0 : inf;
  return static_cast<double>(
      std::ldexp(std::abs(actual - exact), 52 - std::max(std::ilogb(exact), -1022)));
}

void expect_within(double ulps, const std::string& expression, Exact exact,
                   const std::vector<double>& x, const std::vector<double>& y) {
  std::vector<long double> expected(x.size());
  std::ranges::transform(x, y, expected.begin(), exact);
  const NamedTensors inputs{{"x", tensor(x, f64)}, {"y", tensor(y, f64)}};
  for (const Engine& engine : vector_widths()) {
    const Program program = program_for(expression, inputs).with_options(engine.options);
    const std::vector<double> actual = program.run_named(inputs).at("result").to_vector<double>();
    std::pair<double, std::size_t> worst;
    for (std::size_t i = 0; i < x.size(); ++i)
      worst = std::max(worst, {wide_ulp_error(actual[i], expected[i]), i});
    fmt::print("{:<10} {}: {:.3f} ULP at {}\n", expression, engine.name, worst.first,
               x[worst.second]);
    EXPECT_LE(worst.first, ulps) << expression << " on " << engine.name;
  }
}

/// Runs of ordinary numbers at several scales, so that both loops are used, and then any bits.
std::vector<double> wide_sample(int count) {
  std::mt19937_64 random(1);
  std::vector<double> values = edge_values(f64).to_vector<double>();
  for (const double reach : {1e-3, 1.0, 3.0, 8.0, 40.0, 750.0, 1e6, 2e9}) {
    for (int i = 0; i < count; ++i)
      values.push_back(std::uniform_real_distribution(i < count / 2 ? 0 : -reach, reach)(random));
  }
  for (int i = 0; i < count; ++i) values.push_back(std::bit_cast<double>(random()));
  for (int i = 0; i < count; ++i) values.push_back(i * (std::numbers::pi / 2));
  for (int i = 0; i < count; ++i) values.push_back(1 + (2 * i - count) * 0x1p-30);
  return values;
}

void check_wide_functions(int count) {
  const std::vector<double> x = wide_sample(count);
#define EXPECT_FUNCTION(name) \
  expect_within(2, #name "(x)", [](long double v, long double) { return std::name(v); }, x, x)
  EXPECT_FUNCTION(exp);
  EXPECT_FUNCTION(log);
  EXPECT_FUNCTION(log2);
  EXPECT_FUNCTION(log10);
  EXPECT_FUNCTION(tanh);
  EXPECT_FUNCTION(erf);
  EXPECT_FUNCTION(sin);
  EXPECT_FUNCTION(cos);
#undef EXPECT_FUNCTION
  expect_within(5, "erfc(x)", [](long double v, long double) { return std::erfc(v); }, x, x);
}

/// The powers span every double, and then come all pairs of edge values.
void check_wide_powers(int count) {
  std::mt19937_64 random(2);
  std::vector<double> x = wide_sample(count);
  std::vector<double> y;
  for (const double base : x) {
    const double exponent =
        std::uniform_real_distribution(-1080.0, 1030.0)(random) / std::log2(std::abs(base));
    y.push_back(base < 0 ? std::round(exponent) : exponent);
  }
  const std::vector<double> edges = edge_values(f64).to_vector<double>();
  for (const double base : edges) {
    x.insert(x.end(), edges.size(), base);
    y.insert(y.end(), edges.begin(), edges.end());
  }
  // glibc's powl(-inf, -0x1p63) is infinite, where C asks for 0.
  const Exact power = [](long double a, long double b) -> long double {
    return std::isinf(a) ? std::pow(static_cast<double>(a), static_cast<double>(b))
                         : std::pow(a, b);
  };
  expect_within(4, "pow(x, y)", power, x, y);
}

TEST(WideAccuracy, HoldsOnASample) {
  check_wide_functions(10'000);
  check_wide_powers(10'000);
}

TEST(LongWideAccuracy, HoldsOnALargeSample) {
  check_wide_functions(1'000'000);
  check_wide_powers(1'000'000);
}

}  // namespace
}  // namespace fusewright::tests
