#include <locale>

#include "support/engines.h"

namespace fusewright::tests {
namespace {

ON_EVERY_ENGINE(Exactness);

TEST_P(Exactness, MultiplyingByZeroKeepsNanAndSign) {
  EXPECT_THAT(evaluate("x * 0", {{"x", tensor({inf, nan, -3})}}), has_values({nan, nan, -0.0}));
}

TEST_P(Exactness, SubtractingItselfKeepsNan) {
  EXPECT_THAT(evaluate("x - x", {{"x", tensor({inf, 5})}}), has_values({nan, 0}));
  EXPECT_THAT(evaluate("x / x", {{"x", tensor({0, inf, 5})}}), has_values({nan, nan, 1}));
}

TEST_P(Exactness, AddingZeroClearsTheSignOfZero) {
  EXPECT_THAT(evaluate("x + 0", {{"x", tensor({-0.0})}}), has_values({0}));
  EXPECT_THAT(evaluate("x - 0", {{"x", tensor({-0.0})}}), has_values({-0.0}));
  EXPECT_THAT(evaluate("0 - x", {{"x", tensor({0})}}), has_values({0}));
}

TEST_P(Exactness, ARoundTripThroughHalfRounds) {
  EXPECT_THAT(evaluate("cast(cast(x, f16), f32)", {{"x", tensor({2049, 0.1})}}),
              has_values({2048, 0.0999755859375}));
}

TEST_P(Exactness, Bf16RoundsTiesToEven) {
  EXPECT_THAT(evaluate("cast(x, bf16)", {{"x", tensor({1.00390625, 1.01171875})}}).to(f32),
              has_values({1, 1.015625}));
}

TEST_P(Exactness, F64RoundsToHalfOnlyOnce) {
  EXPECT_THAT(evaluate("cast(x, f16)", {{"x", tensor({2049.0000001}, f64)}}).to(f32),
              has_values({2050}));
}

TEST_P(Exactness, HalfPrecisionRoundsAfterEveryNode) {
  EXPECT_THAT(evaluate("(a + b) - a", {{"a", tensor({256}, bf16)}, {"b", tensor({1}, bf16)}}),
              has_values({0}));
  EXPECT_THAT(evaluate("(a + b) - a", {{"a", tensor({2048}, f16)}, {"b", tensor({1}, f16)}}),
              has_values({0}));
}

TEST_P(Exactness, ACompositeRoundsHalfPrecisionOnce) {
  const NamedTensors inputs{{"x", random_tensor({300}, bf16, -6, 6)}};
  for (const std::string name : {"sigmoid", "gelu", "silu", "rsqrt", "softplus", "mean"}) {
    EXPECT_THAT(evaluate(name + "(x)", inputs),
                is_identical_to(evaluate("cast(" + name + "(cast(x, f32)), bf16)", inputs)))
        << name;
  }
}

TEST_P(Exactness, AMultiplyAndAnAddAreNotFused) {
  EXPECT_THAT(evaluate("x * x - y", {{"x", tensor({1 + 0x1p-12})}, {"y", tensor({1 + 0x1p-11})}}),
              has_values({0}));
}

TEST_P(Exactness, LargeScalesDoNotBreakASoftmax) {
  // With an FMA, the largest score minus itself would not be zero.
  EXPECT_THAT(evaluate("s = x * 1e12; e = exp(s - s[2]); e / sum(e)", {{"x", tensor({1, 2, 3})}}),
              has_values({0, 0, 1}));
}

struct DecimalComma : std::numpunct<char> {
  char do_decimal_point() const override { return ','; }
};

TEST_P(Exactness, ConstantsKeepTheirBitsUnderAnyLocale) {
  const std::locale before =
      std::locale::global(std::locale(std::locale::classic(), new DecimalComma));
  const Tensor yes = tensor({1}, bool_);
  for (const double constant : {1.0 / 7, -inf, nan, -0.0}) {
    for (const DType dtype : {f16, bf16, f32, f64}) {
      const auto pick = jit([&](Value c, Value x) { return where(c, constant, x); });
      const Tensor x = tensor({5}, dtype);
      EXPECT_THAT(pick(yes, x), has_values({constant}));
      EXPECT_THAT(parse_graph(pick.dump(Emit::graph, yes, x)).run({yes, x})[0],
                  has_values({constant}));
    }
  }
  EXPECT_THAT(jit([](Value x) { return x * (1.0 / 7); }).dump(Emit::cuda, tensor({1})),
              HasSubstr("* 0.14285715f"));
  std::locale::global(before);
}

TEST_P(Exactness, SubnormalsAreKept) {
  EXPECT_THAT(evaluate("x * 0.5", {{"x", tensor({0x1p-140})}}), has_values({0x1p-141}));
  EXPECT_THAT(evaluate("x * 0.5", {{"x", tensor({0x1p-20}, f16)}}), has_values({0x1p-21}));
}

TEST(Simplify, FoldsConstantsAndMergesRepeatsAndDropsDeadCode) {
  const Explanation explanation =
      parse_graph("input x: f32[4]\nunused = sin(x)\ny = exp(x) * (2 * 3 - 5) + exp(x)\noutput y")
          .explain();
  ASSERT_THAT(explanation.kernels, SizeIs(1));
  EXPECT_THAT(explanation.kernels[0].ops, ElementsAre("exp", "add"));
}

TEST(Simplify, BuildsSmallPowersFromMultiplications) {
  EXPECT_THAT(parse_expression("x ** 3").explain().kernels[0].ops, ElementsAre("mul", "mul"));
}

}  // namespace
}  // namespace fusewright::tests
