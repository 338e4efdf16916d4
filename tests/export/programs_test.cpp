// Exported programs give what the library gives.

#include "export/harness.h"
#include "fuser/random_graphs.h"

namespace fusewright::tests {
namespace {

class Exports : public ::testing::TestWithParam<Platform> {
 protected:
  /// The same bits on this machine, unless the library calls another one.
  static void expect_same(const Program& program, const std::vector<std::vector<Tensor>>& cases,
                          bool calls_library = false, int calls = 1) {
    const ExportedProgram exported(program, GetParam());
    const bool is_exact = !calls_library && !GetParam().is_cuda() && !GetParam().is_arm();
    // For any sizes, as the export is.
    program.compile();
    for (const std::vector<Tensor>& inputs : cases) {
      std::vector<Tensor> expected;
      for (int call = 1; call <= calls; ++call) {
        seed(call);
        expected = program.run(inputs);
      }
      const std::vector<Tensor> actual = exported.run(inputs, expected, calls);
      for (std::size_t i = 0; i < actual.size(); ++i) {
        const double tolerance = expected[i].dtype() == f64 ? 1e-10 : 1e-4;
        EXPECT_THAT(actual[i], is_exact ? is_identical_to(expected[i])
                                        : is_near(expected[i], tolerance, tolerance))
            << "output " << i;
      }
    }
  }

  /// The simulator is slow.
  static std::int64_t many(std::int64_t count) { return GetParam().is_cuda() ? count / 16 : count; }
};

INSTANTIATE_TEST_SUITE_P(On, Exports,
                         ::testing::Values(this_machine, Platform{"Threads", {}, 3}, arm,
                                           cuda_card),
                         ::testing::PrintToStringParamName());

TEST_P(Exports, HaveGradientsAndAnySizes) {
  const Program program = parse_graph(R"(input x: f32[N, M]
input e: f32[M]
y = layer_norm(where(x > 0.5, pow(x, e) * x, x * 0.1))
loss = sum(softmax(y) * x) + sum(cumsum(x, 0)) / 1000
output loss, y)")
                              .with_gradients({"x", "e"});
  std::vector<std::vector<Tensor>> cases;
  for (const Sizes& shape : std::vector<Sizes>{{3, 5}, {many(700), 130}, {1, many(40'000)}, {0, 4}})
    cases.push_back({random_tensor(shape, f32, -1, 2), random_tensor({shape[1]}, f32, 1, 2)});
  expect_same(program, cases, true);
  expect_same(program.with_sizes({{"N", many(700)}, {"M", 130}}), {cases[1]});
}

TEST_P(Exports, HoldTheirWeightsAndConvolve) {
  nn::Sequential net(nn::Conv2d(2, 24, 3), nn::BatchNorm(24), nn::Conv2d(24, 20, 2),
                     nn::Linear(5, 33));
  net.eval();
  const Program program = trace(net, {{"images", f32, {"N", 2, 8, 8}}}).with_gradients({"images"});
  expect_same(program, {{random_tensor({1, 2, 8, 8})}, {random_tensor({many(48), 2, 8, 8})}}, true);
}

TEST_P(Exports, ConvolveWithPaddingStridesAndGaps) {
  const Tensor weight = random_tensor({32, 16, 3, 4}, f64);
  const auto convolve = [&](const Value& x) {
    return conv2d(x, weight, {}, {1, 2}, {2, 1}, {2, 3});
  };
  for (const Dim& height : {Dim("H"), Dim(5)})
    expect_same(trace(convolve, {{"x", f64, {"N", 16, height, 13}}}),
                {{random_tensor({2, 16, 5, 13}, f64)}}, true);
}

TEST_P(Exports, MultiplyBatchesOfAnyDepth) {
  const Program program = parse_graph(R"(input a: f64[B, 3, 40, K]
input b: f64[3, 50, K]
y = matmul(a, swapaxes(b, -1, -2))
output y)");
  expect_same(program,
              {{random_tensor({2, 3, 40, 9}, f64), random_tensor({3, 50, 9}, f64)},
               {random_tensor({2, 3, 40, 0}, f64), random_tensor({3, 50, 0}, f64)}},
              true);
}

TEST_P(Exports, RunAttentionInBlocksThatSkipColumns) {
  const auto attention = [](const Value& q, const Value& k) {
    const Value places = iota({q.shape()[1]});
    const Value keep = expand_dims(places, 1) >= places;
    return matmul(softmax(where(keep, matmul(q, swapaxes(k, -1, -2)), -inf)), k);
  };
  // A GPU works in blocks only where it expects very large scores.
  const Shape shape{2, Dim::named("T", 8192), 16};
  const Program program =
      trace(attention, {{"q", f32, shape}, {"k", f32, shape}}).with_gradients({"q", "k"});
  ASSERT_THAT(program.dump({Emit::kernel, GetParam().is_cuda() ? "sm_90" : ""}),
              HasSubstr("region0"));
  const auto inputs = [](std::int64_t length) {
    return std::vector{random_tensor({2, length, 16}, f32, -1, 1),
                       random_tensor({2, length, 16}, f32, -1, 1, 2)};
  };
  expect_same(program, {inputs(many(333)), inputs(2), inputs(0)}, true);
  expect_same(program.with_sizes({{"T", many(600)}}), {inputs(many(600))});
}

TEST_P(Exports, SortAsTheLibraryDoes) {
  const Program program = parse_graph(R"(input x: f32[2, N]
values, places = topk(x, 3)
up = argsort(cast(x, f64))
down = argsort(cast(x * 3, i32), descending=True)
output places, up, down)");
  expect_same(program, {{tensor({0, nan, -0.0, inf, -1, -inf, 0, nan, 2, -2}, {2, 5})},
                        {small_integers({2, 1100})}});
}

TEST_P(Exports, RunLoopsAndBranchesOfBothForms) {
  const Program program = parse_graph(R"(input xs: f64[T, 200]
def step(u, x):
    u = cond(x[0] > 0, lambda: sin(roll(u, 1) + x), lambda: u)
    return u, sum(u)
last, totals = scan(step, xs[0], xs, reverse=True)
grown = while_loop(lambda u: max(u) < 9, lambda u: roll(abs(u), 1) * 2 + 1, last)
decayed = fori_loop(0, T, lambda i, v: v * cos(v), last)
filled = fori_loop(1, T, lambda i, a: a.at[i].add(a[i - 1]), xs)
loss = sum(totals) + sum(decayed)
output loss, grown, filled)")
                              .with_gradients({"xs"});
  expect_same(program, {{random_tensor({7, 200}, f64)}, {random_tensor({2, 200}, f64)}}, true);
}

TEST_P(Exports, SolveLargeSystemsWithNoLibrary) {
  const Program program = parse_graph(R"(input a: f64[2, N, N]
input b: f64[2, N, 3]
x = linalg.solve(a, b)
root = linalg.cholesky(a @ swapaxes(a, -1, -2) + eye(N))
volume = linalg.det(a)
output x, root, volume)");
  expect_same(program, {{random_tensor({2, 20, 20}, f64, -1, 1), random_tensor({2, 20, 3}, f64)}},
              true);
}

TEST_P(Exports, TrainWithStateAndRandomNumbers) {
  nn::Sequential net(nn::Linear(6, 8), nn::Dropout(0.3), nn::Linear(8, 1));
  nn::Adam adam(net.parameters());
  const Variable history(filled({5}, 0));
  const auto step = [&](const Value& x) {
    const Value loss = mean(square(net(x) - 1));
    adam.update(gradients(loss, net.parameters()));
    assign(history, roll(history, 1, 0).at(0).set(loss));
    return Value(history);
  };
  expect_same(trace(step, {{"x", f32, {20, 6}}}), {{random_tensor({20, 6})}}, false, 4);
}

TEST_P(Exports, TakeTheRarerFunctionsFromTheCLibrary) {
  const Program program = parse_graph(R"(input x: f64[N]
input h: f16[N]
y = tan(x) + atan2(x, 2) + expm1(x) + fmod(x, 0.3) + cos(x * 1e12) + floor(x)
z = cast(cast(h, bf16) * 2, f16)
output y, z)");
  expect_same(program, {{random_tensor({37}, f64, -1, 1), small_integers({37}, f16)}}, true);
}

TEST_P(Exports, ReturnAStatusForABadIndexOrSize) {
  const ExportedProgram exported(
      parse_graph("input x: f32[N]; input i: i32[M]; y = take(x, i) + x[2]; output y"), GetParam());
  const auto status = [&](std::int64_t length, double index) {
    return exported.status_of({filled({length}, 1), tensor({0, index}, i32)}, {filled({2}, 0)});
  };
  EXPECT_EQ(status(3, -3), 0);
  EXPECT_EQ(status(2, 0), 1);
  EXPECT_EQ(status(3, 3), 2);
}

const Platform* random_platform = nullptr;

void exported_graphs_agree_bit_for_bit() {
  using namespace graphs;
  Case random = generate(exact, any_lengths);
  const std::vector<Tensor> inputs = random.inputs();
  const Program program = random.program(inputs);
  const std::vector<Tensor> expected = program.with_options({.reference = true}).run(inputs);
  require_identical(ExportedProgram(program, *random_platform).run(inputs, expected), expected);
}

void exported_smooth_graphs_agree() {
  using namespace graphs;
  Case random = generate(smooth_vocabulary(product_forms), {1, 2, 3, 5, 17, 70});
  const std::vector<Tensor> inputs = random.inputs();
  const Program program = random.program(inputs);
  const std::vector<Tensor> expected = program.with_options({.reference = true}).run(inputs);
  require_moderate(expected, 1e3);
  require_well_conditioned(program, inputs, expected, 1e-9);
  const std::vector<Tensor> actual =
      ExportedProgram(program, *random_platform).run(inputs, expected);
  for (std::size_t i = 0; i < actual.size(); ++i)
    require(actual[i], is_near(expected[i], 1e-9, 1e-9));
}

void check_random_exports(const Platform& platform, int count, std::uint64_t seed) {
  random_platform = &platform;
  graphs::check(exported_graphs_agree_bit_for_bit, count, seed);
  graphs::check(exported_smooth_graphs_agree, count / 2, seed);
}

TEST(RandomExports, AgreeWithTheReferenceOnAarch64) { check_random_exports(arm, 16, 1); }

TEST(LongRandomExports, AgreeWithTheReferenceOnAarch64) { check_random_exports(arm, 1000, 2); }

TEST(LongRandomExports, AgreeWithTheReferenceHere) { check_random_exports(this_machine, 500, 3); }

}  // namespace
}  // namespace fusewright::tests
