#include <cmath>

#include "support/engines.h"

namespace fusewright::tests {
namespace {

ON_EVERY_ENGINE(Composite);

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

TEST_P(Composite, ActivationsMatchTheirDefinitions) {
  const std::map<std::string, double (*)(double)> definitions{
      {"sigmoid(x)", logistic},
      {"silu(x)", [](double x) { return x * logistic(x); }},
      {"gelu(x)", [](double x) { return x * std::erfc(-x / std::sqrt(2)) / 2; }},
      {"gelu(x, approximate='tanh')",
       [](double x) {
         return x * (1 + std::tanh(0.7978845608028654 * (x + 0.044715 * x * x * x))) / 2;
       }},
      {"softplus(x)", [](double x) { return std::log1p(std::exp(x)); }},
      {"logsigmoid(x)", [](double x) { return std::log(logistic(x)); }},
      {"mish(x)", [](double x) { return x * std::tanh(std::log1p(std::exp(x))); }},
      {"elu(x, 2)", [](double x) { return x > 0 ? x : 2 * std::expm1(x); }},
      {"selu(x)", [](double x) { return x > 0 ? 1.050700987 * x : 1.758099341 * std::expm1(x); }},
      {"leaky_relu(x)", [](double x) { return std::max(x, 0.01 * x); }},
      {"relu6(x)", [](double x) { return std::clamp(x, 0.0, 6.0); }},
      {"hardtanh(x)", [](double x) { return std::clamp(x, -1.0, 1.0); }},
      {"hardswish(x)", [](double x) { return x * std::clamp(x / 6 + 0.5, 0.0, 1.0); }},
      {"softsign(x)", [](double x) { return x / (1 + std::abs(x)); }},
      {"sign(x)", [](double x) { return x == 0 ? 0 : x / std::abs(x); }},
      {"clip(x, max=1)", [](double x) { return std::min(x, 1.0); }},
      {"logaddexp(x, 1)", [](double x) { return std::log(std::exp(x) + std::exp(1)); }}};
  const std::vector<double> points{-200, -7, -2.5, -0.25, 0, 0.5, 1, 4, 7, 200};
  for (const auto& [expression, definition] : definitions) {
    std::vector<double> expected(points.size());
    std::ranges::transform(points, expected.begin(), definition);
    EXPECT_THAT(evaluate(expression, {{"x", tensor(points)}}), is_near(expected, 1e-6, 2e-7))
        << expression;
  }
}

TEST_P(Composite, ClassifiesAndCombinesTruthValues) {
  const NamedTensors inputs{{"x", tensor({0, 2, -inf, nan})}};
  EXPECT_THAT(evaluate("isnan(x) * 1 + isinf(x) * 2 + isfinite(x) * 4", inputs),
              has_values({4, 4, 2, 1}));
  EXPECT_THAT(evaluate("logical_xor(x, x > 0) or not x", inputs), has_values({1, 0, 1, 1}));
  EXPECT_THAT(evaluate("any(x) and not all(x) and all(x[1:])", inputs), has_values({1}));
}

TEST_P(Composite, SumsAndMeansReduceAnyAxes) {
  const NamedTensors inputs{{"x", tensor({1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}, {2, 3, 2})}};
  EXPECT_THAT(evaluate("sum(x)", inputs), is_identical_to(tensor({78}, Sizes{})));
  EXPECT_THAT(evaluate("sum(x, (0, 2))", inputs), is_identical_to(tensor({18, 26, 34})));
  EXPECT_THAT(evaluate("mean(x, -2, keepdims=True)", inputs),
              is_identical_to(tensor({3, 4, 9, 10}, {2, 1, 2})));
  EXPECT_THAT(evaluate("sum(x, ())", inputs), is_identical_to(inputs.at("x")));
}

TEST_P(Composite, ReducingNothingGivesTheIdentity) {
  const NamedTensors inputs{{"x", filled({2, 0}, 0)}};
  EXPECT_THAT(evaluate("sum(x, 1)", inputs), has_values({0, 0}));
  EXPECT_THAT(evaluate("mean(x, 1)", inputs), has_values({nan, nan}));
  EXPECT_THAT(evaluate("all(x)", inputs), has_values({1}));
}

TEST_P(Composite, TailLanesAreInertInAReduction) {
  // exp(0) is 1, so a lane past the end would be counted.
  const auto count = jit([](Value x) { return sum(exp(x)); });
  for (int length = 1; length <= 67; ++length)
    EXPECT_EQ(count(filled({length}, 0)).item<int>(), length);
}

TEST_P(Composite, HalfPrecisionSumsAccumulateWide) {
  EXPECT_THAT(evaluate("sum(x)", {{"x", filled({4096}, 1, bf16)}}), has_values({4096}));
  EXPECT_THAT(evaluate("mean(x)", {{"x", filled({4096}, 1000, f16)}}), has_values({1000}));
}

TEST_P(Composite, ALayerNormWrittenOutIsCentred) {
  EXPECT_THAT(evaluate("c = x - mean(x); c * rsqrt(mean(c * c) + 1e-5)",
                       {{"x", tensor({50000, 50001, 50005})}}),
              is_near({-0.9258, -0.4629, 1.3887}, 1e-4));
}

TEST(Mean, OfHalfABillionOnesIsOneOnOneThread) {
  const float one = 1;
  const auto average = jit([](Value x) { return mean(x); }, {.threads = 1});
  EXPECT_EQ(average(Tensor::borrow(&one, {1 << 29}, {0})).item<float>(), 1);
}

TEST(Apply, ChecksNamesAndAttributes) {
  EXPECT_THAT(error_of([] { fusewright::apply("sigmod", {1.0}); }),
              HasSubstr("did you mean 'sigmoid'"));
  EXPECT_THAT(error_of([] { fusewright::apply("add", {1.0}); }),
              HasSubstr("add: the argument 'b' is missing"));
  EXPECT_THAT(error_of([] { fusewright::apply("exp", {1.0, 2.0}); }),
              HasSubstr("takes 1 tensor arguments but was given 2"));
  EXPECT_THAT(error_of([] { fusewright::apply("sum", {1.0}, {{"dim", true}}); }),
              HasSubstr("has no attribute 'dim'"));
  EXPECT_THAT(error_of([] { fusewright::apply("sum", {1.0}, {{"keepdims", 1.5}}); }),
              HasSubstr("'keepdims' must be True or False"));
}

TEST(Operations, AreAllDeclaredAndDocumented) {
  const std::string headers = contents_of(SOURCE_FOLDER "/include/fusewright/ops.h") +
                              contents_of(SOURCE_FOLDER "/include/fusewright/linalg.h") +
                              contents_of(SOURCE_FOLDER "/include/fusewright/autodiff.h");
  const std::string manual = contents_of(SOURCE_FOLDER "/docs/operations.md");
  for (const Operation& operation : operations()) {
    const std::string unqualified = operation.name.substr(operation.name.find('.') + 1);
    EXPECT_NE(headers.find((operation.returns_list ? "> " : "Value ") + unqualified + "("),
              std::string::npos)
        << operation.name;
    EXPECT_TRUE(manual.find("`" + operation.name + "`") != std::string::npos ||
                manual.find("`" + operation.name + "(") != std::string::npos)
        << operation.name;
  }
}

}  // namespace
}  // namespace fusewright::tests
