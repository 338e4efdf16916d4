#include "support/engines.h"

namespace fusewright::tests {
namespace {

DType dtype_of_expression(const std::string& expression, DType a, DType b = f32) {
  return program_for(expression, {{"a", tensor({1}, a)}, {"b", tensor({1}, {}, b)}})
      .outputs()[0]
      .dtype;
}

TEST(Promotion, FollowsPyTorchAndTreatsZeroAxesLikeAnyTensor) {
  const std::vector<std::array<DType, 3>> cases{
      {bool_, u8, u8},  {u8, i8, i16},   {u8, i32, i32},  {i64, f16, f16},      {f16, bf16, f32},
      {bf16, f32, f32}, {f32, f64, f64}, {i32, i64, i64}, {bool_, bool_, bool_}};
  for (const auto& [a, b, result] : cases) {
    EXPECT_EQ(dtype_of_expression("a + b", a, b), result);
    EXPECT_EQ(dtype_of_expression("a + b", b, a), result);
  }
}

TEST(Promotion, NumbersAreWeak) {
  EXPECT_EQ(dtype_of_expression("a * 2.5", f16), f16);
  EXPECT_EQ(dtype_of_expression("a * 2.5", i32), f32);
  EXPECT_EQ(dtype_of_expression("a * 2", u8), u8);
  EXPECT_EQ(dtype_of_expression("a * 2", bool_), i64);
  EXPECT_EQ(dtype_of_expression("a * sigmoid(sqrt(2) + 1)", bf16), bf16);
  EXPECT_EQ(dtype_of_expression("where(a, 1.5, 0)", bool_), f32);
}

TEST(Promotion, DivisionAndMathsMakeFloatsAndSumsMakeWideIntegers) {
  EXPECT_EQ(dtype_of_expression("a / b", i64, i64), f32);
  EXPECT_EQ(dtype_of_expression("exp(a)", i8), f32);
  EXPECT_EQ(dtype_of_expression("mean(a)", i32), f32);
  EXPECT_EQ(dtype_of_expression("sum(a)", bool_), i64);
  EXPECT_EQ(dtype_of_expression("sum(a)", f16), f16);
}

ON_EVERY_ENGINE(Types);

TEST_P(Types, DivisionFloorsAndTheRemainderTakesTheDivisorsSign) {
  for (const DType dtype : {i8, i32, i64, f16, f32, f64}) {
    const NamedTensors inputs{{"a", tensor({-9, 9}, dtype)}, {"b", tensor({4, -4}, dtype)}};
    EXPECT_THAT(evaluate("a // b", inputs), has_values({-3, -3}));
    EXPECT_THAT(evaluate("a % b", inputs), has_values({3, -3}));
  }
}

TEST_P(Types, FloatDivisionMatchesPythonAtItsEdges) {
  const NamedTensors inputs{{"a", tensor({1, -1, 1, 4, -4, 0}, f64)},
                            {"b", tensor({0.1, inf, 0, -2, 2, -3}, f64)}};
  EXPECT_THAT(evaluate("a // b", inputs), has_values({9, -1, inf, -2, -2, -0.0}));
  EXPECT_THAT(evaluate("a % b", inputs),
              has_values({0.09999999999999995, inf, nan, -0.0, 0, -0.0}));
}

TEST_P(Types, IntegerDivisionNeverTraps) {
  const NamedTensors inputs{{"a", tensor({7, -0x1p31}, i32)}, {"b", tensor({0, -1}, i32)}};
  EXPECT_THAT(evaluate("a // b", inputs), has_values({0, -0x1p31}));
  EXPECT_THAT(evaluate("a % b", inputs), has_values({0, 0}));
}

TEST_P(Types, IntegersWrap) {
  EXPECT_THAT(evaluate("x + 1", {{"x", tensor({127}, i8)}}), has_values({-128}));
  EXPECT_THAT(evaluate("x - 1", {{"x", tensor({0}, u8)}}), has_values({255}));
  EXPECT_THAT(evaluate("x + 1 > x", {{"x", tensor({0x1p31 - 1}, i32)}}), has_values({0}));
  EXPECT_THAT(evaluate("x ** y",
                       {{"x", tensor({3, 2, -1, 0, 2}, i8)}, {"y", tensor({5, -1, -3, 0, 8}, i8)}}),
              has_values({-13, 0, -1, 1, 0}));
}

TEST_P(Types, ANumberOutOfRangeComparesByItsValue) {
  EXPECT_THAT(evaluate("(x < 300) & (x > -1)", {{"x", tensor({0, 200}, u8)}}), has_values({1, 1}));
  EXPECT_THAT(jit([](Value x, Value limit) { return x < limit; })(tensor({200}, u8), 300),
              has_values({1}));
}

TEST_P(Types, ANumberKeepsItsValueInArithmetic) {
  EXPECT_THAT(evaluate("x / 65536", {{"x", tensor({60000}, f16)}}),
              is_identical_to(tensor({60000.0 / 65536}, f16)));
  EXPECT_THAT(jit([](Value x, Value scale) { return x * scale; })(tensor({0.5}, f16), 1e5),
              is_identical_to(tensor({5e4}, f16)));
  const NamedTensors bytes{{"x", tensor({100, 200}, u8)}};
  for (const char* expression :
       {"minimum(x, 300)", "maximum(x, -1)", "x % 257", "x + x // 257", "clip(x, -5, 300)"}) {
    EXPECT_THAT(evaluate(expression, bytes), is_identical_to(bytes.at("x"))) << expression;
  }
}

TEST_P(Types, AnOmittedBoundOfClipFollowsThePromotedDtype) {
  const NamedTensors inputs{{"x", tensor({100, 200}, u8)}, {"low", tensor({1000, 0}, i32)}};
  EXPECT_THAT(evaluate("clip(x, 300.5)", inputs), has_values({300.5, 300.5}));
  EXPECT_THAT(evaluate("clip(x, low)", inputs), has_values({1000, 200}));
  EXPECT_THAT(evaluate("clip(x, max=-low)", inputs), has_values({-1000, 0}));
}

TEST_P(Types, FloatsSaturateToIntegersAndNanIsZero) {
  const NamedTensors inputs{{"x", tensor({nan, inf, -inf, 3e9, -2.9, 300})}};
  EXPECT_THAT(evaluate("cast(x, i32)", inputs),
              has_values({0, 0x1p31 - 1, -0x1p31, 0x1p31 - 1, -2, 300}));
  EXPECT_THAT(evaluate("cast(x, u8)", inputs), has_values({0, 255, 0, 255, 0, 255}));
  EXPECT_EQ(evaluate("cast(x, i64)", inputs).to_vector<std::int64_t>()[1],
            std::numeric_limits<std::int64_t>::max());
}

TEST_P(Types, ExtremaPassOnNan) {
  const NamedTensors inputs{{"x", tensor({nan})}, {"y", tensor({1})}};
  for (const char* expression : {"maximum(x, y)", "maximum(y, x)", "minimum(x, y)", "minimum(y, x)",
                                 "relu(x)", "clip(x, 0, 1)", "clip(y, x, 2)", "clip(y, 0, x)"}) {
    EXPECT_THAT(evaluate(expression, inputs), has_values({nan})) << expression;
  }
}

TEST_P(Types, AnyNonZeroConditionIsTrue) {
  const NamedTensors inputs{{"c", tensor({0, -0.0, 0.5, nan})}};
  EXPECT_THAT(evaluate("where(c, 1, 2)", inputs), has_values({2, 2, 1, 1}));
  EXPECT_EQ(program_for("where(c, 1, 2)", inputs).explain().temporary_bytes, 0);
  const std::array<std::uint8_t, 2> bytes{2, 0};
  EXPECT_THAT(evaluate("cast(c & True, i32)",
                       {{"c", Tensor::borrow(bytes.data(), bool_, {2}).to(test_device)}}),
              has_values({1, 0}));
}

TEST(Shapes, ErrorsNameTheOperationAndTheShapes) {
  const auto error = [](const std::string& expression) {
    return error_of([&] {
      program_for(expression, {{"a", Tensor::empty({64, 10})}, {"b", Tensor::empty({64})}});
    });
  };
  EXPECT_THAT(
      error("a + b"),
      HasSubstr("add: cannot broadcast f32[64, 10] with f32[64]; index the second with [:, None]"));
  EXPECT_THAT(error("where(a > 0, b, 1)"),
              HasSubstr("where: cannot broadcast bool[64, 10] with f32[64]"));
  EXPECT_THAT(error("mean(a, 2)"), HasSubstr("mean: axis 2 is out of range for f32[64, 10]"));
  EXPECT_THAT(error("sum(a, (0, -2))"), HasSubstr("sum: axis 0 of f32[64, 10] is given twice"));
  EXPECT_THAT(error("a & a"), HasSubstr("bitwise_and: needs bool or integer operands, not f32"));
  EXPECT_THAT(error("-(a > 0)"), HasSubstr("negative: is not defined for bool"));
  EXPECT_THAT(error("a[64]"), HasSubstr("index 64 is out of range for axis 0 of f32[64, 10]"));
  EXPECT_THAT(error("broadcast_to(a, [10])"),
              HasSubstr("broadcast_to: cannot broadcast f32[64, 10] to [10]"));
}

TEST(Dim, IsAPolynomialInNamedSizes) {
  const Dim n = Dim::named("N", 3);
  EXPECT_EQ(((n + 1) * (n - 1)).str(), "N*N - 1");
  EXPECT_EQ((n * 2 + 1).example(), 7);
  EXPECT_EQ((n * "M").substitute({{"N", 4}, {"M", 5}}), 20);
  EXPECT_TRUE((n + 2 - Dim("N")).is_constant());
  EXPECT_THAT(error_of([&] { n.value(); }), HasSubstr("N has no fixed value"));
}

static_assert(!std::is_constructible_v<bool, Value>);

}  // namespace
}  // namespace fusewright::tests
