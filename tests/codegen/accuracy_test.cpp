#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <random>
#include <set>

#include "support/gpu.h"

namespace fusewright::tests {
namespace {

struct Bound {
  std::string expression;
  double (*exact)(double);
  double ulps;
};

void PrintTo(const Bound& bound, std::ostream* stream) {
  *stream << bound.expression.substr(0, bound.expression.find('('));
}

double logistic(double x) { return 1 / (1 + std::exp(-x)); }
double softplus_of(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

#define C_FUNCTION(name, ulps)                               \
  Bound {                                                    \
    #name "(x)", [](double x) { return std::name(x); }, ulps \
  }

const std::vector<Bound> bounds{C_FUNCTION(exp, 2),
                                C_FUNCTION(log, 2),
                                C_FUNCTION(tanh, 2),
                                C_FUNCTION(erf, 2),
                                C_FUNCTION(sin, 2),
                                C_FUNCTION(cos, 2),
                                C_FUNCTION(log2, 2),
                                C_FUNCTION(log10, 2),
                                C_FUNCTION(exp2, 2),
                                C_FUNCTION(sqrt, 0.5),
                                C_FUNCTION(expm1, 1),
                                C_FUNCTION(log1p, 1),
                                C_FUNCTION(tan, 1),
                                C_FUNCTION(asin, 1),
                                C_FUNCTION(acos, 1),
                                C_FUNCTION(atan, 1),
                                C_FUNCTION(sinh, 1),
                                C_FUNCTION(cosh, 1),
                                C_FUNCTION(asinh, 1),
                                C_FUNCTION(acosh, 1),
                                C_FUNCTION(atanh, 1),
                                C_FUNCTION(erfc, 1),
                                {"sigmoid(x)", logistic, 4},
                                {"softplus(x)", softplus_of, 4},
                                {"rsqrt(x)", [](double x) { return 1 / std::sqrt(x); }, 2},
                                {"atan2(x, -1.5)", [](double x) { return std::atan2(x, -1.5); }, 1},
                                {"pow(x, 1.125)", [](double x) { return std::pow(x, 1.125); }, 4}};

/// The distance in units of the last place of `exact` as a float. Infinity lies one past the
/// largest.
double ulp_error(float actual, double exact) {
  if (std::isnan(actual) || std::isnan(exact))
    return std::isnan(actual) == std::isnan(exact) ? 0 : inf;
  const double wanted = std::clamp(exact, -0x1p128, 0x1p128);
  const int exponent = std::clamp(
      static_cast<int>(std::bit_cast<std::uint64_t>(wanted) >> 52 & 0x7ff) - 1023, -126, 127);
  const auto inverse_ulp =
      std::bit_cast<double>(static_cast<std::uint64_t>(1023 + 23 - exponent) << 52);
  return std::abs(std::clamp<double>(actual, -0x1p128, 0x1p128) - wanted) * inverse_ulp;
}

/// The largest error at each vector width, over batches of inputs.
class ErrorMeter {
 public:
  ErrorMeter(std::string expression, double limit, std::vector<Engine> engines)
      : expression_(std::move(expression)), limit_(limit), engines_(std::move(engines)) {
    for (const Engine& engine : engines_)
      programs_.push_back(parse_expression(expression_).with_options(engine.options));
  }

  template <typename Exact>
  void measure(const std::vector<Tensor>& inputs, Exact exact) {
    const std::int64_t count = inputs.front().size();
    const auto* x = inputs.front().data<float>();
    const auto* y = inputs.back().data<float>();
    expected_.resize(count);
#pragma omp parallel for
    for (std::int64_t i = 0; i < count; ++i) expected_[i] = exact(x[i], y[i]);
    for (std::size_t width = 0; width < programs_.size(); ++width) {
      std::vector<Tensor> placed = inputs;
      for (Tensor& input : placed) input = input.to(engines_[width].device);
      const Tensor result = programs_[width].run(placed).front().to(Device::cpu());
      const auto* actual = result.data<float>();
      double worst = worst_[width];
#pragma omp parallel for reduction(max : worst)
      for (std::int64_t i = 0; i < count; ++i)
        worst = std::max(worst, ulp_error(actual[i], expected_[i]));
      for (std::int64_t i = 0; worst > worst_[width]; ++i) {
        if (ulp_error(actual[i], expected_[i]) != worst) continue;
        worst_[width] = worst;
        places_[width] =
            inputs.size() == 1 ? fmt::format("{}", x[i]) : fmt::format("{}, {}", x[i], y[i]);
      }
    }
  }

  void report() const {
    for (std::size_t width = 0; width < programs_.size(); ++width) {
      fmt::print("{:<15} {}: {:.3f} ULP at {}\n", expression_, engines_[width].name, worst_[width],
                 places_[width]);
      EXPECT_LE(worst_[width], limit_) << engines_[width].name;
    }
  }

 private:
  std::string expression_;
  double limit_;
  std::vector<Engine> engines_;
  std::vector<Program> programs_;
  std::vector<double> worst_ = std::vector<double>(engines_.size());
  std::vector<std::string> places_ = std::vector<std::string>(engines_.size());
  std::vector<double> expected_;
};

/// Where to measure, and how many inputs to run at once.
struct Rig {
  std::vector<Engine> engines = vector_widths();
  std::int64_t batch = 1 << 20;
};

Rig gpu_rig() {
  return {{code_generators().back()}, simulator::control() != nullptr ? 1 << 14 : 1 << 22};
}

/// The semantics bound seven functions on every device. For the others a GPU has the bounds of
/// CUDA's maths library, which are at most 4 ULP from the rounded result.
Bound on_gpu(Bound bound) {
  const std::set<std::string> promised{"exp(x)", "log(x)",     "tanh(x)",       "erf(x)", "sin(x)",
                                       "cos(x)", "sigmoid(x)", "pow(x, 1.125)", "sqrt(x)"};
  if (!promised.contains(bound.expression)) bound.ulps = 4.5;
  return bound;
}

/// Measures at every `step`th bit pattern.
void sweep(const Bound& bound, std::int64_t step, const Rig& rig = {}) {
  ErrorMeter meter(bound.expression, bound.ulps, rig.engines);
  const std::int64_t batch = rig.batch;
  const Tensor x = Tensor::empty({batch});
  for (std::int64_t first = 0; first < (std::int64_t{1} << 32); first += batch * step) {
    auto* values = x.mutable_data<float>();
    for (std::int64_t i = 0; i < batch; ++i)
      values[i] = std::bit_cast<float>(static_cast<std::uint32_t>(first + i * step));
    meter.measure({x}, [&](double value, double /*unused*/) { return bound.exact(value); });
  }
  meter.report();
}

/// Pairs whose powers span every float. Half of the bases are near 1, where the logarithm's error
/// counts most.
void sweep_powers(int batches, const Rig& rig = {}) {
  ErrorMeter meter("pow(x, y)", 4, rig.engines);
  const std::int64_t batch = rig.batch;
  std::mt19937 random(1);
  std::uniform_real_distribution<float> near_one(0.5F, 2);
  std::uniform_real_distribution<float> log2_of_result(-152, 130);
  const std::vector inputs{Tensor::empty({batch}), Tensor::empty({batch})};
  for (int round = 0; round < batches; ++round) {
    auto* x = inputs[0].mutable_data<float>();
    auto* y = inputs[1].mutable_data<float>();
    for (std::int64_t i = 0; i < batch; ++i) {
      x[i] = round % 2 == 0 ? near_one(random)
                            : std::bit_cast<float>(static_cast<std::uint32_t>(random()));
      y[i] = log2_of_result(random) / std::log2(std::abs(x[i]));
      if (x[i] < 0) y[i] = std::round(y[i]);
    }
    meter.measure(inputs, [](double base, double exponent) { return std::pow(base, exponent); });
  }
  meter.report();
}

class Accuracy : public ::testing::TestWithParam<Bound> {};
class LongAccuracy : public Accuracy {};
INSTANTIATE_TEST_SUITE_P(Of, Accuracy, ::testing::ValuesIn(bounds),
                         ::testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Of, LongAccuracy, ::testing::ValuesIn(bounds),
                         ::testing::PrintToStringParamName());

TEST_P(Accuracy, HoldsOnASampleOfTheWholeRange) { sweep(GetParam(), 1031); }

TEST_P(LongAccuracy, HoldsForEveryFloat) { sweep(GetParam(), 1); }

TEST(PowAccuracy, HoldsOnASampleOfPairs) { sweep_powers(8); }

using CudaAccuracy = GpuTest;

TEST_F(CudaAccuracy, HoldsOnASampleOfTheWholeRange) {
  const Rig rig = gpu_rig();
  for (const Bound& bound : bounds)
    sweep(on_gpu(bound), (std::int64_t{1} << 32) / rig.batch + 7, rig);
  sweep_powers(2, rig);
}

TEST(LongPowAccuracy, HoldsOnABillionPairs) { sweep_powers(1024); }

}  // namespace
}  // namespace fusewright::tests
