#include <cmath>

#include "support/engines.h"

namespace fusewright::tests {
namespace {

ON_EVERY_ENGINE(Reductions);

TEST_P(Reductions, HaveTheirValuesOverAnyAxes) {
  const NamedTensors inputs{{"x", tensor({1, -2, 3, 4, 6, -1}, {2, 3})}};
  const std::vector<std::pair<std::string, std::vector<double>>> cases{
      {"prod(x, 1)", {-6, -24}},
      {"max(x, 0)", {4, 6, 3}},
      {"min(x)", {-2}},
      {"argmax(x)", {4}},
      {"argmin(x, -1)", {1, 2}},
      {"var(x, 0)", {2.25, 16, 4}},
      {"std(x, 1, ddof=1)", {std::sqrt(19.0 / 3), std::sqrt(13.0)}},
      {"norm(x)", {std::sqrt(67.0)}},
      {"norm(x, 1, ord=1)", {6, 11}},
      {"norm(x, 1, ord=inf)", {3, 6}},
      {"logsumexp(x * 1000, 1)", {3000, 6000}},
      {"cumsum(x)", {1, -1, 2, 6, 12, 11}},
      {"cumsum(x, 1, reverse=True)", {2, 1, 3, 9, 5, -1}},
      {"cumprod(x, 0)", {1, -2, 3, 4, -12, -3}},
      {"linear_recurrence(x, 1)", {1, -1, -2, 1, 7, -6}}};
  for (const auto& [expression, expected] : cases)
    EXPECT_THAT(evaluate(expression, inputs), is_near(expected)) << expression;
}

TEST_P(Reductions, PassOnNanAndPickTheFirstOfATie) {
  const NamedTensors inputs{{"x", tensor({1, 7, 7, 1, 2, nan, 9, nan}, {2, 4})}};
  EXPECT_THAT(evaluate("max(x, 1)", inputs), has_values({7, nan}));
  EXPECT_THAT(evaluate("min(x, 1)", inputs), has_values({1, nan}));
  EXPECT_THAT(evaluate("argmax(x, 1)", inputs), is_identical_to(tensor({1, 1}, i64)));
  EXPECT_THAT(evaluate("argmin(x, 1)", inputs), is_identical_to(tensor({0, 1}, i64)));
}

TEST_P(Reductions, OfNothingGiveTheIdentity) {
  const NamedTensors inputs{{"x", filled({2, 0}, 1)}};
  EXPECT_THAT(evaluate("prod(x, 1)", inputs), has_values({1, 1}));
  EXPECT_THAT(evaluate("logsumexp(x, 1)", inputs), has_values({-inf, -inf}));
  EXPECT_THAT(evaluate("var(x, 1)", inputs), has_values({nan, nan}));
  EXPECT_THAT(error_of([&] { evaluate("argmax(x, 1)", inputs); }),
              HasSubstr("argmax: f32[2, 0] has no elements along the axes [1]"));
}

TEST_P(Reductions, LeaveTailLanesInert) {
  const auto smallest = jit([](Value x) { return std::tuple{min(x), max(-x), prod(x > 0)}; });
  std::vector<double> values;
  for (int length = 1; length <= 67; ++length) {
    values.push_back(length + 2);
    const auto [low, high, all_positive] = smallest(tensor(values));
    EXPECT_THAT((std::vector{low, high, all_positive}),
                ElementsAre(has_values({3}), has_values({-3}), has_values({1})))
        << length;
  }
}

TEST_P(Reductions, CentreTheVariance) {
  const NamedTensors inputs{{"x", tensor({50000, 50001, 50005})}};
  EXPECT_THAT(evaluate("layer_norm(x)", inputs), is_near({-0.9258, -0.4629, 1.3887}, 1e-4));
  EXPECT_THAT(evaluate("var(x)", inputs), is_near({14.0 / 3}));
  const NamedTensors equal{{"x", filled({768}, 1000.1)}};
  EXPECT_THAT(
      evaluate("stack([max(abs(layer_norm(x))), std(x), max(abs(grad(std(x), x)))])", equal),
      is_near({0, 0, 0}));
}

TEST_P(Reductions, AccumulateHalfPrecisionAndLongSumsWidely) {
  EXPECT_THAT(evaluate("sum(x)", {{"x", filled({4096}, 1, bf16)}}),
              is_identical_to(filled({}, 4096, bf16)));
  const NamedTensors tenths{{"x", filled({40'000, 2}, 0.1)}};
  EXPECT_THAT(evaluate("sum(x, 0)", tenths), is_near({4000, 4000}, 3e-6));
  EXPECT_THAT(evaluate("cumsum(x)[-1]", tenths), is_near({8000}));
}

ON_EVERY_ENGINE(Normalisations);

TEST_P(Normalisations, HaveTheirValues) {
  const NamedTensors inputs{
      {"x", tensor({1, 3, 2, 8}, {2, 2})}, {"w", tensor({2, 3})}, {"b", tensor({10, 20})}};
  const double e2 = std::exp(2.0);
  const double e6 = std::exp(6.0);
  const std::vector<std::pair<std::string, std::vector<double>>> cases{
      {"softmax(x)", {1 / (1 + e2), e2 / (1 + e2), 1 / (1 + e6), e6 / (1 + e6)}},
      {"softmax(x * 1e12, 0)", {0, 0, 1, 1}},
      {"log_softmax(x * 100)", {-200, 0, -600, 0}},
      {"layer_norm(x, w, b, eps=0)", {8, 23, 8, 23}},
      {"rms_norm(x, w, eps=0)",
       {2 / std::sqrt(5.0), 9 / std::sqrt(5.0), 4 / std::sqrt(34.0), 24 / std::sqrt(34.0)}},
      {"batch_norm(x, w, b, eps=0)", {8, 17, 12, 23}},
      {"batch_norm_inference(x, b, w * w, eps=0)", {-4.5, -17.0 / 3, -4, -4}},
      {"group_norm(x, 1, w, b, eps=0)", {8, 23, 8, 23}}};
  for (const auto& [expression, expected] : cases)
    EXPECT_THAT(evaluate(expression, inputs), is_near(expected)) << expression;
}

ON_EVERY_ENGINE(Losses);

TEST_P(Losses, HaveTheirValues) {
  const NamedTensors inputs{{"p", tensor({0.25, 0.75, 0.5, 0.5}, {2, 2})},
                            {"t", tensor({0, 1, 1, 0}, {2, 2})},
                            {"labels", tensor({1, 0}, i64)}};
  const double first = -std::log(0.75);
  const double second = std::log(2.0);
  const double mean = (first + second) / 2;
  const std::vector<std::pair<std::string, std::vector<double>>> cases{
      {"cross_entropy(log(p) + 5, labels)", {mean}},
      {"cross_entropy(log(p), t, 'none')", {first, second}},
      {"cross_entropy(log(p), labels, ignore_index=1)", {second}},
      {"cross_entropy(log(p), labels, 'none', label_smoothing=0.5)",
       {0.75 * first + 0.5 * second, second}},
      {"nll_loss(log(p), labels, 'sum')", {2 * mean}},
      {"binary_cross_entropy(p, t)", {mean}},
      {"binary_cross_entropy(t, 1 - t)", {100}},
      {"binary_cross_entropy_with_logits(log(p / (1 - p)), t)", {mean}},
      {"kl_div(log(p), t, 'batchmean')", {mean}},
      {"mse_loss(p, t)", {0.15625}},
      {"l1_loss(p, t)", {0.375}},
      {"huber_loss(p, t, 'none', 0.25)", {0.03125, 0.03125, 0.09375, 0.09375}},
      {"smooth_l1_loss(p, t, 'sum', 0.5)", {0.625}}};
  for (const auto& [expression, expected] : cases)
    EXPECT_THAT(evaluate(expression, inputs), is_near(expected, 2e-6)) << expression;
}

}  // namespace
}  // namespace fusewright::tests
