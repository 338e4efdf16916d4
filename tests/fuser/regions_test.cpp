#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "fuser/small_blocks.h"

namespace fusewright::tests {
namespace {

ON_EVERY_DEVICE(Regions);

std::string attention_file(
    const std::string& type, const std::string& length,
    const std::string& weights = "softmax(where(i[:, None] >= i, s, -inf))") {
  return fmt::format(
      "input q: {0}\ninput k: {0}\ninput v: {0}\ni = iota([{1}])\ns = matmul(q, swapaxes(k, -1, "
      "-2))\n"
      "y = matmul({2}, v)\nloss = sum(y * y)\n"
      "dq = grad(loss, q)\ndk = grad(loss, k)\ndv = grad(loss, v)\noutput y, dq, dk, dv",
      type, length, weights);
}

std::vector<Tensor> three_like(const Sizes& shape, DType dtype = f32) {
  return {random_tensor(shape, dtype, -1, 1, 1), random_tensor(shape, dtype, -1, 1, 2),
          random_tensor(shape, dtype, -1, 1, 3)};
}

SmallBlocks blocks_for_device() {
  return test_device == Device::cpu() ? SmallBlocks() : SmallBlocks::in_turn();
}

TEST_P(Regions, KeepLongAttentionWithin256MiB) {
  const Explanation plan =
      parse_graph(attention_file("f32[2, 16384, 64]", "16384")).explain(test_device);
  EXPECT_LT(plan.temporary_bytes, 256 << 20);
  ASSERT_THAT(plan.regions, SizeIs(1));
  EXPECT_TRUE(plan.regions[0].skips_columns);
}

TEST_P(Regions, KeepALargeVocabularyWithin256MiB) {
  const Explanation plan =
      parse_graph(
          "input x: f32[8192, 64]\ninput w: f32[50000, 64]\ninput labels: i64[8192]\n"
          "loss = cross_entropy(linear(x, w), labels)\ndx = grad(loss, x)\ndw = grad(loss, "
          "w)\noutput loss, dx, dw")
          .explain(test_device);
  EXPECT_LT(plan.temporary_bytes, 256 << 20);
}

TEST_P(Regions, MayReadAProductThatHasAnEpilogue) {
  const std::vector inputs{random_tensor({96, 8}), random_tensor({8, 16}),
                           random_tensor({200, 16})};
  for (const std::string outputs : {"t, y", "y, t"}) {
    const Program program = parse_graph(
        "input x: f32[96, 8]\ninput w: f32[8, 16]\ninput k: f32[200, 16]\np = x @ w\nt = tanh(p)\n"
        "y = softmax(p @ transpose(k)) @ k\noutput " +
        outputs);
    const SmallBlocks blocks = SmallBlocks::in_turn();
    const detail::Plan plan = blocks.plan(program, inputs);
    ASSERT_FALSE(plan.regions.empty());
    const std::vector<Tensor> actual = blocks.run(plan, inputs);
    const std::vector<Tensor> expected = program.with_options({.reference = true}).run(inputs);
    for (const int i : {0, 1}) EXPECT_THAT(actual[i], is_near(expected[i], 1e-4, 1e-4));
  }
}

TEST_P(Regions, CutTheBatchWhereRowsAreFew) {
  const Program program = parse_graph(
      "input q: f32[B, 2, 5, 8]\ninput k: f32[B, 2, 40, 8]\n"
      "y = scaled_dot_product_attention(q, k, k)\ndk = grad(y * y, k)\noutput y, dk");
  const std::vector inputs{random_tensor({13, 2, 5, 8}), random_tensor({13, 2, 40, 8})};
  SmallBlocks blocks = SmallBlocks::in_turn();
  blocks.least_rows = 48;
  const detail::Plan plan = blocks.plan(program, inputs);
  ASSERT_FALSE(plan.regions.empty());
  EXPECT_EQ(plan.regions[0].blocking.rows, 13);
  const std::vector<Tensor> expected = program.with_options({.reference = true}).run(inputs);
  EXPECT_THAT(blocks.run(plan, inputs),
              ElementsAre(is_near(expected[0], 1e-4, 1e-5), is_near(expected[1], 1e-4, 1e-4)));
}

TEST_P(Regions, WriteTheirPartOfAConcat) {
  const Program program = parse_graph(
      "input q: f32[96, 2, 8]\nh = swapaxes(q, 0, 1)\ns = abs(matmul(h, swapaxes(h, 1, 2)))\n"
      "o = flatten(swapaxes(matmul(s, h), 0, 1), 1)\ny = stack([o, o * 2])\n"
      "back = swapaxes(reshape(max(y, 0), [96, 2, 8]), 0, 1)\n"
      "z = max(matmul(back, swapaxes(h, 1, 2)), -1)\noutput y, z");
  const std::vector inputs{small_integers({96, 2, 8})};
  const SmallBlocks blocks = SmallBlocks::in_turn();
  const std::vector<Tensor> expected = program.with_options({.reference = true}).run(inputs);
  const detail::Plan plan = blocks.plan(program, inputs);
  ASSERT_FALSE(plan.regions.empty());
  EXPECT_TRUE(plan.regions[0].body.graph.has(
      [](const detail::Node& node) { return node.op == detail::Op::assemble; }));
  EXPECT_THAT(blocks.run(plan, inputs),
              ElementsAre(is_near(expected[0], 0), is_near(expected[1], 0)));
}

TEST_P(Regions, LetVjpSaveNothingWide) {
  const Explanation plan = parse_graph(
                               "input q: f32[2, 16384, 64]\ny = scaled_dot_product_attention(q, q, "
                               "q, is_causal=True)\noutput y")
                               .explain(test_device);
  for (const Explanation::Saved& saved : plan.saved) EXPECT_LE(saved.bytes, 8 << 20) << saved.name;
  EXPECT_THAT(plan.saved, ::testing::Not(IsEmpty()));
}

TEST_P(Regions, AreMadeForNamedLengthsHoweverShortTheExample) {
  EXPECT_THAT(parse_graph(attention_file("f32[2, T, 64]", "T")).explain(test_device).regions,
              SizeIs(1));
}

TEST_P(Regions, RoundHalfPrecisionTotalsOnce) {
  const Program program = parse_graph(
      "input a: bf16[600, 8]\ninput b: bf16[40, 8]\ns = abs(matmul(a, transpose(b)))\n"
      "y = matmul(transpose(s), a)\nz = sum(s, 0)\noutput y, z");
  const std::vector inputs{small_integers({600, 8}, bf16), small_integers({40, 8}, bf16, 2)};
  const SmallBlocks blocks = SmallBlocks::in_turn();
  const detail::Plan plan = blocks.plan(program, inputs);
  ASSERT_THAT(plan.regions, SizeIs(1));
  const std::vector<Tensor> actual = blocks.run(plan, inputs);
  const std::vector<Tensor> expected = program.with_options({.reference = true}).run(inputs);
  EXPECT_THAT(actual[0], is_near(expected[0], 0));
  EXPECT_THAT(actual[1], is_near(expected[1], 0));
}

TEST_P(Regions, ReadNoColumnThatIsHiddenFromAWholeBlock) {
  const Program program = parse_graph(
      "input q: f32[64, 8]\ninput k: f32[64, 8]\ninput keep: bool[64]\n"
      "y = matmul(softmax(where(keep, matmul(q, transpose(k)), -inf)), where(keep[:, None], k, "
      "nan))\noutput y");
  const std::vector inputs{random_tensor({64, 8}), random_tensor({64, 8}),
                           evaluate("iota([64]) < 32 + 0 * x", {{"x", tensor({1})}})};
  const SmallBlocks blocks = blocks_for_device();
  const Tensor result = blocks.run(blocks.plan(program, inputs), inputs).front();
  EXPECT_THAT(evaluate("all(isfinite(y))", {{"y", result}}), has_values({1}));
}

TEST_P(Regions, ReportAnIndexThatIsOutOfRange) {
  const Program program = parse_graph(
      "input x: f32[96, 8]\ninput labels: i64[96]\nloss = cross_entropy(linear(x, x), "
      "labels)\noutput loss");
  const std::vector inputs{random_tensor({96, 8}), filled({96}, 96, i64)};
  const SmallBlocks blocks = blocks_for_device();
  const detail::Plan plan = blocks.plan(program, inputs);
  ASSERT_THAT(plan.regions, SizeIs(1));
  EXPECT_THAT(error_of([&] {
                blocks.run(plan, inputs);
                test_device.synchronize();
              }),
              HasSubstr("96"));
}

TEST(RegionsOnTheCpu, ShowInExplainAndDump) {
  const Program program = parse_graph(attention_file("f32[8, 1024, 32]", "1024"));
  const Explanation plan = program.explain();
  EXPECT_THAT(plan.str(),
              HasSubstr("region 0:\n  blocks  48 of 1024 rows, for each of [8], in parallel"));
  EXPECT_EQ(nlohmann::json::parse(plan.json())["regions"][0]["skips_columns"], true);
  for (const Emit emit : {Emit::kernel, Emit::llvm, Emit::dot})
    EXPECT_THAT(program.dump(emit), HasSubstr("region0_max_sum_where"));
  EXPECT_THAT(parse_graph(attention_file("f32[2, 16384, 64]", "16384")).dump(Emit::cuda),
              HasSubstr("region0_max_sum_where"));
  EXPECT_THAT(program.with_options({.fuse = false}).explain().regions, IsEmpty());
}

TEST(RegionsOnTheCpu, SayWhatTheyLeaveWhole) {
  const auto explained = [](const std::string& weights) {
    return parse_graph(attention_file("f32[8, 1024, 32]", "1024", weights)).explain().str();
  };
  EXPECT_THAT(explained("softmax(where(i[:, None] >= i, s, -1e9))"),
              HasSubstr("no condition is sure to hide a column"));
  EXPECT_THAT(parse_graph("input a: f32[2048, 32]\ns = matmul(a, transpose(a))\noutput s")
                  .explain()
                  .not_blocked,
              ElementsAre("f32[2048, 2048]: all of it is needed at once"));
}

TEST(RegionsOnTheCpu, SkipWhatAnAttentionMaskHidesInBothDirections) {
  for (const std::string mask : {"bool[1024, 1024]", "bool[8, 1, 1024]", "f32[1024, 1024]"}) {
    const std::string forward =
        "input q: f32[8, 1024, 64]\ninput g: f32[8, 1024, 64]\ninput m: " + mask +
        "\ny = scaled_dot_product_attention(q, q, q, m)\noutput y\n";
    const Explanation plan = parse_graph(forward + "dq = grad(y, q, g)\noutput dq").explain();
    ASSERT_THAT(plan.regions, SizeIs(1)) << mask;
    EXPECT_TRUE(plan.regions[0].skips_columns) << mask;
    for (const Explanation::Saved& saved : parse_graph(forward).explain().saved)
      EXPECT_LE(saved.bytes, 4 << 20) << mask;
  }
}

TEST(RegionsOnTheCpu, TellALargeIntegerFromTheLargest) {
  const Program program = parse_graph(
      "input a: i64[96, 8]\ni = iota([96])\ns = matmul(a, transpose(a))\n"
      "y = min(where(i[:, None] >= i, s + 9223372036854775790, 9223372036854775708), -1)\noutput "
      "y");
  const std::vector inputs{filled({96, 8}, 1, i64)};
  const SmallBlocks blocks;
  const detail::Plan plan = blocks.plan(program, inputs);
  ASSERT_THAT(plan.regions, SizeIs(1));
  EXPECT_THAT(blocks.run(plan, inputs)[0],
              is_identical_to(program.with_options({.reference = true}).run(inputs)[0]));
}

TEST(RegionsOnTheCpu, GiveTheSameBitsOnAnyFewThreads) {
  const Program program = parse_graph(attention_file("f32[1, 1000, 16]", "1000"));
  const std::vector<Tensor> inputs = three_like({1, 1000, 16});
  ASSERT_THAT(program.explain().regions, SizeIs(1));
  const std::vector<Tensor> alone = program.with_options({.threads = 1}).run(inputs);
  const std::vector<Tensor> unfused = program.with_options({.fuse = false}).run(inputs);
  for (const int threads : {2, 3, 8}) {
    const std::vector<Tensor> shared = program.with_options({.threads = threads}).run(inputs);
    for (std::size_t i = 0; i < alone.size(); ++i) {
      EXPECT_THAT(shared[i], is_identical_to(alone[i]));
      EXPECT_THAT(shared[i], is_near(unfused[i], 1e-4, 1e-4));
    }
  }
}

TEST(RegionsOnTheCpu, ServeEmptyAndTinySizes) {
  const Program program = parse_graph(attention_file("f32[B, T, 16]", "T"));
  for (const Sizes& shape :
       {Sizes{2, 300, 16}, {3, 500, 16}, {2, 0, 16}, {0, 5, 16}, {1, 1, 16}, {2, 49, 16}}) {
    const std::vector<Tensor> inputs = three_like(shape);
    const std::vector<Tensor> expected = program.with_options({.fuse = false}).run(inputs);
    const std::vector<Tensor> actual = program.run(inputs);
    for (std::size_t i = 0; i < actual.size(); ++i)
      EXPECT_THAT(actual[i], is_near(expected[i], 1e-4, 1e-4));
  }
}

}  // namespace
}  // namespace fusewright::tests
