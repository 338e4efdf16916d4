#include "fuser/random_graphs.h"
#include "fuser/small_blocks.h"

namespace fusewright::tests::graphs {
namespace {

void exact_graphs_agree_bit_for_bit() {
  Case random = generate(exact, any_lengths);
  const std::vector<Tensor> inputs = random.inputs();
  const Program program = random.program(inputs);
  const std::vector<Tensor> expected = program.with_options({.reference = true}).run(inputs);
  require_identical(program.with_options(any_width()).run(inputs), expected);
  require_identical(program.with_options({.fuse = false}).run(inputs), expected);
  const std::string text = program.dump(Emit::graph);
  RC_ASSERT(parse_graph(text).dump(Emit::graph) == text);
}

void fusion_changes_no_bits() {
  Case random = generate({joined({layout_forms, exact_forms, inexact_forms, inexact_forms}),
                          {f32, f32, f32, f64, bf16, f16}},
                         any_lengths);
  const std::vector<Tensor> inputs = random.inputs();
  const Program program = random.program(inputs);
  const JitOptions fused = any_width();
  require_identical(program.with_options(fused).run(inputs),
                    program.with_options({.fuse = false, .cpu = fused.cpu}).run(inputs));
}

void one_function_serves_every_size() {
  Case random = generate(exact, any_lengths);
  const auto function =
      jit([&](const std::vector<Value>& inputs) { return random.program(inputs)(inputs); },
          any_width());
  for (int call = 0; call < 5; ++call) {
    const std::vector<Tensor> inputs = random.inputs();
    std::vector<Tensor> expected;
    // A graph that fits one size need not fit another.
    const bool is_wrong = is_refused(
        [&] { expected = random.program(inputs).with_options({.reference = true}).run(inputs); });
    RC_LOG() << "# at size " << random.full[1] << "\n";
    if (is_wrong) {
      RC_ASSERT(is_refused([&] { function(inputs); }));
    } else {
      require_identical(function(inputs), expected);
    }
    random.full[1] = *rc::gen::resize(100, rc::gen::inRange(0, 40));
  }
}

void smooth_graphs_and_their_gradients_agree() {
  const Vocabulary smooth = smooth_vocabulary({"scatter({0}, cast(keep, i32) - 1, {1}, -1)",
                                               "scatter_add({0}, cast({0} > 1e9, i32), {0})"});
  Case random = generate(smooth, {1, 2, 3, 5, 17, 70});
  const std::vector<Tensor> inputs = random.inputs();
  const Program program = random.program(inputs);
  const std::vector<Tensor> expected = program.with_options({.reference = true}).run(inputs);
  require_moderate(expected, 1e3);
  for (const bool fuse : {true, false}) {
    const std::vector<Tensor> actual = program.with_options({.fuse = fuse}).run(inputs);
    for (std::size_t i = 0; i < actual.size(); ++i)
      require(actual[i], is_near(expected[i], 1e-9, 1e-9));
  }
  const auto check_with = [&](double step) {
    return gradcheck([&](const std::vector<Value>& values) { return program(values); }, inputs,
                     {.step = step, .max_elements = 12});
  };
  // The rounding errors of a long sum can drown a short step. A wrong gradient fails with both.
  const GradcheckResult result = check_with(1e-6);
  if (!result && !check_with(1e-5)) RC_FAIL(result.message);
}

void scratch_is_bounded_by_the_unfused_plan() {
  constexpr std::int64_t multiple = 3;
  constexpr std::int64_t padding = 1 << 16;
  Case random = generate({joined({layout_forms, exact_forms, smooth_forms}), {f32, f64, bf16, i32}},
                         {3, 17, 64, 300, 1030}, 1 << 30);
  const Program program = random.program(random.inputs());
  std::int64_t held = program.with_options({.fuse = false}).explain(test_device).temporary_bytes;
  for (const auto* specs : {&program.inputs(), &program.outputs()}) {
    for (const TensorSpec& spec : *specs)
      held += detail::element_count(spec.shape).value() * size_of(spec.dtype);
  }
  RC_ASSERT(program.explain(test_device).temporary_bytes <= multiple * held + padding);
}

using Values = std::vector<Value>;

/// With short axes, the examples' arrays become scalars.
void vmap_agrees_with_a_loop() {
  Case random = generate(exact, *rc::gen::element(Sizes{1, 2, 3, 4}, Sizes{0, 2, 5, 17}), 2000);
  const std::vector<Tensor> shared = random.inputs();
  const Program program = random.program(shared);
  const std::int64_t count = *rc::gen::element(1, 3, 21);
  std::vector<Tensor> inputs = shared;
  std::vector<std::optional<int>> axes(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (i != 1 && *rc::gen::element(true, false, false)) continue;
    Sizes shape = shared[i].shape();
    const int axis = *rc::gen::element(0, 0, static_cast<int>(shape.size()));
    shape.insert(shape.begin() + axis, count);
    inputs[i] = random_tensor(shape, shared[i].dtype(), -3, 3, i);
    axes[i] = axis;
    RC_LOG() << fmt::format("# input {} has {} examples along axis {}\n", i, count, axis);
  }
  const auto one = [&](const Values& example) { return program(example); };
  const auto loop = [&](const Values& all) {
    std::vector<Values> results(program.outputs().size());
    for (int position = 0; position < count; ++position) {
      Values example = all;
      for (std::size_t i = 0; i < all.size(); ++i) {
        if (const std::optional<int> axis = axes[i])
          example[i] = moveaxis(all[i], *axis, 0)[position];
      }
      for (auto list = results.begin(); const Value& result : one(example))
        (list++)->push_back(result);
    }
    return detail::mapped(results, [](const Values& list) { return stack(list); });
  };
  require_identical(jit(vmap(one, axes), any_width())(inputs),
                    jit(loop, {.reference = true})(inputs));
}

/// <u, J t> is <J^T u, t>, for each of several examples, and a Jacobian times t is J t.
void jvp_agrees_with_vjp() {
  Case random = generate(smooth_vocabulary({}), {1, 2, 3, 5}, 200);
  const std::vector<Tensor> inputs = random.inputs();
  const Program program = random.program(inputs);
  require_moderate(program.with_options({.reference = true}).run(inputs), 1e4);
  const auto both = [&](const Values& given) {
    const auto f = [&](const Values& x) { return program({given[0], x[0], x[1], x[2]}); };
    const auto one = [&](const Value& phase) {
      const auto like = [&](const Value& x) {
        return sin(reshape(iota({detail::element_count(x.shape())}), x.shape()) + phase);
      };
      const auto dot = [](const Values& a, const Values& b) {
        Value total = 0;
        for (std::size_t i = 0; i < a.size(); ++i) total += sum(a[i] * b[i]);
        return total;
      };
      const Values x{given[1] + phase / 9, copy(given[2]), copy(given[3])};
      const Values t = detail::mapped(x, like);
      const auto [y, pushed] = jvp(f, std::tuple{x}, std::tuple{t});
      const Values u = detail::mapped(y, like);
      const auto of_first = [&](const Value& first) { return f({first, x[1], x[2]}).back(); };
      return std::tuple{dot(u, pushed), dot(gradients(f(x), x, u), t),
                        tensordot(jacfwd(of_first)(x[0]), t[0], t[0].ndim()),
                        jvp(of_first, x[0], t[0]).second};
    };
    return vmap(one)(iota({17}, 0, f64));
  };
  const auto [forward, reverse, by_jacobian, tangent] = jit(both, any_width())(inputs);
  require_moderate({reverse, tangent}, 1e4);
  require(forward, is_near(reverse, 1e-9, 1e-9));
  require(by_jacobian, is_near(tangent, 1e-9, 1e-9));
}

SmallBlocks any_small_blocks() {
  SmallBlocks blocks = *rc::gen::element(0, 1, 2) == 0
                           ? SmallBlocks::in_turn()
                           : SmallBlocks{*rc::gen::element(4 << 10, 16 << 10)};
  if (test_device != Device::cpu()) blocks = SmallBlocks::in_turn();
  blocks.least_rows = test_device == Device::cpu() ? *rc::gen::element(1, 2, 5, 16) : 16;
  blocks.options = any_width();
  RC_LOG() << fmt::format("# caches {} and {}, {} rows\n", blocks.cache_bytes,
                          blocks.very_large_bytes, blocks.least_rows);
  return blocks;
}

/// How many of the graphs had a region, and how many of those skipped columns.
std::array<int, 2> blocked_graphs;

void require_blocks_change_nothing(const Program& program, const std::vector<Tensor>& inputs,
                                   const std::vector<Tensor>& expected, const SmallBlocks& blocks) {
  const detail::Plan plan = blocks.plan(program, inputs);
  blocked_graphs[0] += plan.regions.empty() ? 0 : 1;
  blocked_graphs[1] += plan.regions.empty() || !plan.regions.front().blocking.columns ? 0 : 1;
  // The simulator is slow, and other tests run the graphs that have no region.
  if (plan.regions.empty() && test_device != Device::cpu()) return;
  const std::vector<Tensor> actual = blocks.run(plan, inputs);
  for (std::size_t i = 0; i < actual.size(); ++i)
    require(actual[i], is_near(expected[i], 1e-9, 1e-9));
  require_identical(blocks.run(plan, inputs), actual);
}

void blocks_change_nothing() {
  const std::vector<std::string> products = joined({product_forms, product_forms, product_forms});
  const Vocabulary forms = smooth_vocabulary(joined({products, products, products}));
  Case random = generate(forms, {*rc::gen::element(24, 37, 48, 70)});
  const std::vector<Tensor> inputs = random.inputs();
  const Program program = random.program(inputs);
  const std::vector<Tensor> expected = program.with_options({.reference = true}).run(inputs);
  // A NaN may stop spreading.
  require_moderate(expected, 1e4);
  require_well_conditioned(program, inputs, expected, 1e-9);
  require_blocks_change_nothing(program, inputs, expected, any_small_blocks());
}

/// Scores, a mask, something along rows or columns, a second product, and the gradients. Some of
/// the masks hide whole rows.
void masked_chains_agree() {
  const auto any_of = [](const std::vector<std::string>& forms) {
    return *rc::gen::resize(100, rc::gen::elementOf(forms));
  };
  const std::int64_t batch = *rc::gen::element(1, 2);
  const std::int64_t rows = *rc::gen::element(33, 48, 61);
  const std::int64_t columns = *rc::gen::element(32, 50, 64);
  const auto seed = *rc::gen::resize(100, rc::gen::inRange(0U, 1000U));
  const std::vector inputs{random_tensor({batch, 2, rows, 5}, f64, -1, 1, seed),
                           random_tensor({batch, 2, columns, 5}, f64, -1, 1, seed + 1),
                           random_tensor({batch, 2, columns, 6}, f64, -1, 1, seed + 2),
                           random_tensor({batch, 1, 1, 1}, f64, -9, 60, seed + 3),
                           random_tensor({rows, columns}, f64, -9, 1, seed + 4)};
  SmallBlocks blocks = any_small_blocks();
  blocks.names_sizes = *rc::gen::element(false, false, true);
  const std::string text = fmt::format(
      "input q: f64[B, 2, R, 5]\ninput k: f64[B, 2, C, 5]\ninput v: f64[B, 2, C, 6]\n"
      "input length: f64[B, 1, 1, 1]\ninput table: f64[R, C]\n"
      "i = iota([R])[:, None]\nj = iota([C])\nkeep = ({}) {} ({})\n"
      "s = matmul(q, swapaxes(k, -1, -2))\ns2 = {}\np = {}\ny = {}\noutput y{}\n",
      any_of({"i >= j", "i > j", "abs(i - j) < 9", "i // 16 == j // 16", "j < length",
              "j >= length", "table > 0", "i < length", "i + 20 < j"}),
      any_of({"&", "&", "|"}), any_of({"i >= 0", "i >= j", "j < 40", "j > 17"}),
      any_of({"s", "tanh(s) * 3 - 0.125 * (i - j)", "s + table", "s * length"}),
      any_of({"softmax(where(keep, s2, -inf))", "softmax(where(~keep, -inf, s2))",
              "softmax(s2 + where(keep, 0, -inf))", "softmax(where(keep, s2, -3))",
              "where(keep, sigmoid(s2), 0)", "sin(s2) * keep",
              "softmax(where(keep | (i == j // 2), s2, -inf), -2)",
              "dropout(softmax(where(keep, s2, -inf)), 0.3, key=4)", "where(keep, s2, 0) + 1",
              "tanh(cumsum(where(keep, s2, 0), -1))"}),
      any_of({"matmul(p, v)", "matmul(p, v)", "sum(p * p, -1)", "matmul(swapaxes(p, -1, -2), q)",
              "logsumexp(where(keep, s2, -inf), -1)", "scaled_dot_product_attention(q, k, v, keep)",
              "sum(p, (0, 2))",
              "flatten(swapaxes(concat([matmul(p, v), matmul(p * p, v)], -1), 0, 2), 2)",
              "sort(matmul(concat([matmul(p, v), q], -1), swapaxes(concat([v, k], -1), -1, -2)))"}),
      any_of(
          {"", ", p",
           "\ndq = grad(sin(y), q)\ndk = grad(sin(y), k)\ndv = grad(sin(y), v)\noutput dq, dk, dv",
           "\ndk = grad(y * y, k)\ndt = grad(y * y, table)\ndl = grad(y * y, length)\noutput dk, "
           "dt, dl"}));
  RC_LOG() << text
           << fmt::format("# {} by {} by {}, named: {}\n", batch, rows, columns,
                          blocks.names_sizes);
  const Program program = parse_graph(text);
  require_blocks_change_nothing(program, inputs,
                                program.with_options({.reference = true}).run(inputs), blocks);
}

TEST(RandomGraphs, OfExactOperationsMatchTheReferenceBitForBit) {
  check(exact_graphs_agree_bit_for_bit, 200, 1);
}

TEST(RandomGraphs, HaveTheSameBitsFusedAndUnfused) { check(fusion_changes_no_bits, 150, 2); }

TEST(RandomGraphs, MatchTheReferenceAndFiniteDifferences) {
  check(smooth_graphs_and_their_gradients_agree, 100, 3);
}

TEST(RandomGraphs, StayRightWhenASizeVaries) { check(one_function_serves_every_size, 100, 10); }

TEST(RandomGraphs, NeedLittleMoreScratchFusedThanUnfused) {
  check(scratch_is_bounded_by_the_unfused_plan, 100, 13);
}

TEST(RandomGraphs, GiveTheSameMappedAndInALoop) { check(vmap_agrees_with_a_loop, 120, 18); }

TEST(RandomGraphs, HaveForwardDerivativesThatMatchTheReverseOnes) {
  check(jvp_agrees_with_vjp, 40, 19);
}

void check_blocks(int graphs, int chains, std::uint64_t seed) {
  blocked_graphs = {};
  check(blocks_change_nothing, graphs, seed);
  EXPECT_GT(blocked_graphs[0], graphs_to_try(graphs) / 10);
  blocked_graphs = {};
  check(masked_chains_agree, chains, seed);
  EXPECT_GT(blocked_graphs[0], graphs_to_try(chains) / 3);
  EXPECT_GT(blocked_graphs[1], graphs_to_try(chains) / 10);
}

TEST(RandomGraphs, GiveTheSameInBlocks) { check_blocks(100, 100, 15); }

using CudaRandomGraphs = GpuTest;

TEST_F(CudaRandomGraphs, NeedLittleMoreScratchFusedThanUnfused) {
  check(scratch_is_bounded_by_the_unfused_plan, 40, 14);
}

TEST_F(CudaRandomGraphs, GiveTheSameInBlocks) { check_blocks(50, 8, 16); }

TEST_F(CudaRandomGraphs, GiveTheSameMappedAndInALoop) { check(vmap_agrees_with_a_loop, 15, 20); }

TEST_F(CudaRandomGraphs, HaveForwardDerivativesThatMatchTheReverseOnes) {
  check(jvp_agrees_with_vjp, 4, 21);
}

TEST_F(CudaRandomGraphs, StayRightWhenASizeVaries) {
  check(one_function_serves_every_size, 25, 11);
}

TEST_F(CudaRandomGraphs, OfExactOperationsMatchTheReferenceBitForBit) {
  check(exact_graphs_agree_bit_for_bit, 60, 7);
}

TEST_F(CudaRandomGraphs, HaveTheSameBitsFusedAndUnfused) { check(fusion_changes_no_bits, 40, 8); }

TEST_F(CudaRandomGraphs, MatchTheReferenceAndFiniteDifferences) {
  check(smooth_graphs_and_their_gradients_agree, 25, 9);
}

TEST(LongRandomGraphs, OfExactOperationsMatchTheReferenceBitForBit) {
  check(exact_graphs_agree_bit_for_bit, 2000, 4);
}

TEST(LongRandomGraphs, GiveTheSameInBlocks) { check_blocks(1500, 1500, 17); }

TEST(LongRandomGraphs, GiveTheSameMappedAndInALoop) { check(vmap_agrees_with_a_loop, 2000, 22); }

TEST(LongRandomGraphs, HaveForwardDerivativesThatMatchTheReverseOnes) {
  check(jvp_agrees_with_vjp, 600, 23);
}

TEST(LongRandomGraphs, StayRightWhenASizeVaries) {
  check(one_function_serves_every_size, 1000, 12);
}

TEST(LongRandomGraphs, HaveTheSameBitsFusedAndUnfused) { check(fusion_changes_no_bits, 1500, 5); }

TEST(LongRandomGraphs, MatchTheReferenceAndFiniteDifferences) {
  check(smooth_graphs_and_their_gradients_agree, 1000, 6);
}

}  // namespace
}  // namespace fusewright::tests::graphs
