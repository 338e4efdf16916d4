#include "support/engines.h"

namespace fusewright::tests {
namespace {

Explanation explain(const std::string& statements, bool fuse = true) {
  return parse_graph("input x: f32[64, 256]\ninput e: f32[64, 256]\ninput b: f32[256]\n" +
                     statements)
      .with_options({.fuse = fuse})
      .explain();
}

TEST(Fusion, PowWhereIsOneKernelForward) {
  const Explanation explanation = load(SOURCE_FOLDER "/examples/pow_where.fw").explain();
  ASSERT_THAT(explanation.kernels, SizeIs(1));
  EXPECT_EQ(explanation.kernels[0].name, "where_pow_mul");
  EXPECT_THAT(explanation.kernels[0].ops, ElementsAre("gt", "pow", "mul", "mul", "where"));
  EXPECT_EQ(explanation.kernels[0].bytes_read, 2 * 2048 * 2048 * 4);
  EXPECT_EQ(explanation.temporary_bytes, 0);
  EXPECT_THAT(explanation.saved, SizeIs(2));
}

TEST(Fusion, PowWhereIsOneKernelWithItsBackwardAndStoresNoMask) {
  const Explanation explanation = load(SOURCE_FOLDER "/bench/pow_where.fw").explain();
  ASSERT_THAT(explanation.kernels, SizeIs(1));
  EXPECT_THAT(explanation.kernels[0].inputs, ElementsAre("x", "e", "g"));
  EXPECT_THAT(explanation.kernels[0].outputs, ElementsAre("y", "dx", "de"));
  EXPECT_EQ(explanation.temporary_bytes, 0);
}

TEST(Fusion, ElementwiseWorkloadsAreOneKernel) {
  for (const std::string name : {"swiglu", "adam", "bias_gelu", "box_iou"}) {
    EXPECT_THAT(load(SOURCE_FOLDER "/bench/" + name + ".fw").explain().kernels, SizeIs(1)) << name;
  }
}

TEST(Fusion, SiblingsThatShareAnInputShareAKernel) {
  EXPECT_THAT(explain("s = sin(x); c = cos(x); output s, c").kernels, SizeIs(1));
  EXPECT_THAT(explain("s = sin(x); c = cos(e); output s, c").kernels, SizeIs(2));
}

TEST(Fusion, CheapWorkBehindABroadcastIsRepeatedAndCostlyWorkIsNot) {
  EXPECT_THAT(explain("y = x + b * 2; output y").kernels, SizeIs(1));
  const Explanation costly = explain("y = x + exp(b); output y");
  EXPECT_THAT(costly.kernels, SizeIs(2));
  EXPECT_EQ(costly.temporary_bytes, 256 * 4);
}

TEST(Fusion, AReductionTakesItsProducersAndItsPerRowConsumers) {
  EXPECT_THAT(explain("y = sqrt(mean(x * e, -1, keepdims=True) + 1); output y").kernels, SizeIs(1));
}

TEST(Fusion, SumsAlongAndAcrossRowsReadTheirInputOnce) {
  EXPECT_THAT(explain("r = sum(x, 0); c = sum(x, 1); output r, c").kernels, SizeIs(1));
}

TEST(Fusion, ViewsCostNoKernel) {
  for (const std::string view :
       {"transpose(x)", "reshape(transpose(x), [32, -1])", "flip(x)[::3]", "pad(x, 2, 'reflect')",
        "concat([x, e], 1)", "stack([x, e])", "split(x, 2)[1]", "take(x, arange(9) * 7, 0)"}) {
    const Explanation explanation = explain("y = exp(" + view + "); output y");
    EXPECT_THAT(explanation.kernels, SizeIs(1)) << view;
    EXPECT_EQ(explanation.temporary_bytes, 0) << view;
  }
}

TEST(Fusion, AMaskIsRecomputedAcrossKernels) {
  const Explanation explanation = explain(
      "m = x > e; y = where(m, x, e) / sum(where(m, exp(x), 0), 1, keepdims=True)[::-1]; output y");
  EXPECT_THAT(explanation.kernels, SizeIs(2));
  EXPECT_EQ(explanation.temporary_bytes, 64 * 4);
}

TEST(Fusion, EachRefusalHasItsReason) {
  const auto reasons = [](const std::string& statements) { return explain(statements).str(); };
  EXPECT_THAT(reasons("y = x / sum(x, 0) + max(x, 1, keepdims=True); output y"),
              HasSubstr("broadcast along other axes"));
  EXPECT_THAT(reasons("y = cumsum(cumsum(x, 0), 1); output y"),
              HasSubstr("a scan in one runs along other axes"));
  EXPECT_THAT(reasons("y = x + exp(b); output y"),
              HasSubstr("repeat the first's work along a broadcast"));
  EXPECT_THAT(reasons("t = exp(x); y = t + t[::-1]; output y"), HasSubstr("through a slice"));
  EXPECT_THAT(reasons("y = sort(exp(x)); output y"), HasSubstr("a kernel of its own"));
  EXPECT_THAT(reasons("t = exp(x); y = t + exp(t[0]); output y"),
              HasSubstr("another kernel needs the first"));
}

TEST(Fusion, CanBeSwitchedOff) {
  const Explanation explanation =
      explain("y = where(x > 0.5, pow(x, e) * x, x * 0.1); output y", false);
  EXPECT_THAT(explanation.kernels, SizeIs(5));
  EXPECT_EQ(explanation.not_fused[0].reason, "fusion is switched off");
}

TEST(Arena, ReusesMemoryOnceATemporaryIsDead) {
  EXPECT_EQ(explain("y = sin(sin(sin(sin(sin(sin(x)))))); output y", false).temporary_bytes,
            2 * 64 * 256 * 4);
}

ON_EVERY_DEVICE(LargeGraphs);

TEST_P(LargeGraphs, FiveThousandInputs) {
  const auto total = jit([](const std::vector<Value>& inputs) {
    Value result = 0;
    for (const Value& input : inputs) result += input;
    return result;
  });
  std::vector<Tensor> inputs;
  for (int i = 1; i <= 5000; ++i) inputs.push_back(filled({16}, i));
  EXPECT_THAT(total(inputs), is_identical_to(filled({16}, 5000 * 5001 / 2.0)));
  for (const Explanation::Kernel& kernel : total.explain(inputs).kernels)
    EXPECT_LE(kernel.inputs.size(), 512U);
}

TEST_P(LargeGraphs, EightyDiamondsWithTheirGradient) {
  const auto f = jit(value_and_grad([](Value x) {
    for (int i = 0; i < 80; ++i) x = 0.25 * x + 0.75 * x;
    return x;
  }));
  const auto [y, gradient] = f(tensor({1, 2}));
  EXPECT_THAT(y, has_values({1, 2}));
  EXPECT_THAT(gradient, has_values({1, 1}));
}

TEST_P(LargeGraphs, AChainOf150000Operations) {
  const auto f = jit([](Value x) {
    for (int i = 0; i < 150'000; ++i) x = x + 1;
    return x;
  });
  EXPECT_THAT(f(tensor({0, 1})), has_values({150'000, 150'001}));
}

}  // namespace
}  // namespace fusewright::tests
