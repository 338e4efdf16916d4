#include <malloc.h>

#include "support/engines.h"

namespace fusewright::tests {
namespace {

std::int64_t kernels_compiled_by(const std::function<void()>& work) {
  const std::int64_t before = statistics().kernels_compiled;
  work();
  return statistics().kernels_compiled - before;
}

std::vector<Value> add_layer_norm(Value x, Value r, Value w, Value b) {
  const Value y = layer_norm(x + r, w, b);
  std::vector<Value> results = gradients(y, {x, w, b}, r);
  results.push_back(y);
  return results;
}

Value tied_layer_norm(Value x, Value w) { return layer_norm(x, w, w); }
Value batch_mean(Value x) { return mean(x, 0); }

void expect_near(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i)
    EXPECT_THAT(actual[i], is_near(expected[i], 1e-4, 1e-4));
}

ON_EVERY_DEVICE(NamedSizes);

TEST_P(NamedSizes, TwoHundredBatchSizesCompileEachKernelAtMostThreeTimes) {
  clear_caches();
  const auto step = jit(add_layer_norm);
  const auto average = jit(batch_mean);
  const auto forward = jit(tied_layer_norm);
  const Tensor w = random_tensor({24});
  std::array<std::int64_t, 3> compiled{};
  for (int call = 0; call < 200; ++call) {
    const Tensor x = random_tensor({(call * 7 + 24) % 200 + 1, 24});
    const Tensor r = random_tensor(x.shape(), f32, -1, 1, 2);
    compiled[0] += kernels_compiled_by([&] {
      expect_near(step(x, r, w, w),
                  fusewright::jit(add_layer_norm, {.reference = true})(x, r, w, w));
    });
    compiled[1] += kernels_compiled_by(
        [&] { expect_near({average(x)}, {fusewright::jit(batch_mean, {.reference = true})(x)}); });
    compiled[2] += kernels_compiled_by([&] {
      expect_near(forward.vjp(x, w).second(r),
                  fusewright::jit(tied_layer_norm, {.reference = true}).vjp(x, w).second(r));
    });
  }
  EXPECT_THAT(compiled, ElementsAre(3, ::testing::Le(3), ::testing::Le(2 * 3)));
}

TEST(ManySizes, KeepMemoryBounded) {
  const auto named = jit([](Value x) { return mean(x, 0); });
  const auto pinned = jit([](Value x) { return x * x.shape()[0].value(); }, {.reference = true});
  const float one = 1;
  const auto call_with = [&](int first, int end) {
    for (int size = first; size < end; ++size) {
      named(Tensor::borrow(&one, {size, 2}, {0, 0}));
      pinned(Tensor::borrow(&one, {size, 0}, {0, 0}));
    }
    clear_caches();
    return static_cast<std::int64_t>(mallinfo2().uordblks);
  };
  const std::int64_t settled = call_with(1, 1000);
  EXPECT_LT(call_with(1000, 4000) - settled, 100'000);
}

TEST_P(NamedSizes, NothingThatFitsTracesOrCompilesAfterCompile) {
  int traces = 0;
  const auto f = jit([&](Value p, Value scale) {
    ++traces;
    return (p - mean(p, 0)) * scale;
  });
  f.compile({{"p", f32, {"N", 3}}, 0.5}, test_device);
  traces = 0;
  const Tensor storage = tensor({0, 1, 2, 3, 7, 8, 9});
  const Tensor many = filled({5000, 3}, 4);
  const Tensor none = filled({0, 3}, 4);
  const std::int64_t compiled = kernels_compiled_by([&] {
    EXPECT_THAT(f(view(storage, 0, {1, 3}, {3, 1}), 2.0), has_values({0, 0, 0}));
    EXPECT_THAT(f(view(storage, 1, {2, 3}, {3, 1}), 2.0), has_values({-6, -6, -6, 6, 6, 6}));
    EXPECT_THAT(f(view(storage, 1, {2, 3}, {1, 2}), 4.0), has_values({-2, -8, -2, 2, 8, 2}));
    EXPECT_THAT(f(many, 1.0), has_values(std::vector<double>(15000, 0)));
    EXPECT_THAT(f(none, 1.0).shape(), ElementsAre(0, 3));
  });
  EXPECT_EQ(compiled, 0);
  EXPECT_EQ(traces, 0);
  EXPECT_THAT(f(filled({2, 2}, 1), 1.0), has_values({0, 0, 0, 0}));
}

TEST_P(NamedSizes, AProgramCompilesAhead) {
  const Program program = parse_graph(
      "input x: i32[N, M]; y = x * x - sum(x, 0) + max(x) + cumsum(x, 1) * N; output y");
  program.compile(test_device);
  for (const Sizes& shape : std::vector<Sizes>{{0, 5}, {5, 0}, {1, 1}, {3, 67}, {500, 130}}) {
    const Tensor x = random_tensor(shape, i32, -9, 9);
    const Tensor expected = program.with_options({.reference = true}).run({x})[0];
    EXPECT_EQ(
        kernels_compiled_by([&] { EXPECT_THAT(program.run({x})[0], is_identical_to(expected)); }),
        0);
  }
}

TEST_P(NamedSizes, NoSizeIsBakedInUnnoticed) {
  const auto branches =
      jit([](Value x) { return x.shape()[0].value() % 2 == 0 ? sum(x) : -sum(x); });
  const auto compares = jit([](Value x) { return x.shape()[0] == 5 ? sum(x) : -sum(x); });
  const auto clamps = jit([](Value x) { return sum(slice(x, 0, 0, 4)); });
  const auto strides = jit([](Value x) { return sum(slice(x, 0, {}, {}, 2)); });
  for (const int size : {9, 8, 7, 6, 5, 4, 3, 2, 1, 0, 12}) {
    const Tensor x = filled({size}, 1);
    EXPECT_EQ(branches(x).item<int>(), size % 2 == 0 ? size : -size);
    EXPECT_EQ(compares(x).item<int>(), size == 5 ? size : -size);
    EXPECT_EQ(clamps(x).item<int>(), std::min(size, 4));
    EXPECT_EQ(strides(x).item<int>(), (size + 1) / 2);
  }
}

TEST_P(NamedSizes, CompileKeepsTheMeaningOfAComparison) {
  const auto f = jit([](Value x, Value y) {
    return std::pair{x.shape()[0] == 5 ? x * 2 : squeeze(x), x.shape() == y.shape() ? y + 1 : y};
  });
  f.compile({{"x", f32, {"N"}}, {"y", f32, {"M"}}}, test_device);
  const std::vector ones{filled({1}, 1), filled({4}, 1), filled({5}, 1)};
  EXPECT_EQ(kernels_compiled_by([&] {
              EXPECT_THAT(f(ones[2], ones[1]).first, has_values({2, 2, 2, 2, 2}));
              EXPECT_THAT(f(ones[0], ones[1]).first.shape(), IsEmpty());
              EXPECT_THAT(f(ones[1], ones[1]).second, has_values({2, 2, 2, 2}));
              EXPECT_THAT(f(ones[1], ones[0]).second, has_values({1}));
            }),
            0);
}

TEST(NamedSizeErrors, OfAGraphFileNameItsOwnOperation) {
  const auto error = [](const std::string& expression, std::int64_t size) {
    return error_of([&] {
      parse_graph("input x: f32[N]\ny = " + expression + "; output y").run({filled({size}, 1)});
    });
  };
  EXPECT_EQ(error("argmax(x)", 0),
            "<graph>:2: argmax: f32[N] has no elements along the axes [0], where N is 0");
  EXPECT_EQ(error("topk(x, 3)[0]", 2),
            "<graph>:2: topk: cannot take 3 elements from axis -1 of f32[N], where N is 2");
}

TEST(NamedSizeErrors, GiveTheValuesOrNameTheOperation) {
  const auto add = jit([](Value a, Value b) { return a + b; });
  add(filled({2}, 1), filled({2}, 1));
  add(filled({3}, 1), filled({3}, 1));
  EXPECT_THAT(error_of([&] { add(filled({4}, 1), filled({5}, 1)); }),
              ::testing::AllOf(HasSubstr("[4]"), HasSubstr("[5]")));
  const auto halves = jit([](Value x) { return split(x, 2); });
  EXPECT_THAT(error_of([&] { halves.compile({{"x", f32, {"N"}}}); }),
              HasSubstr("split: the size N has no fixed value"));
  EXPECT_THAT(error_of([&] { halves.compile({{"x", f32, {Dim("N") * 2}}}); }),
              HasSubstr("no axis has just the size N"));
  EXPECT_THAT(error_of([&] { add.compile({{"a", f32, {"N"}}}); }),
              HasSubstr("takes 2 arguments but was given 1"));
}

}  // namespace
}  // namespace fusewright::tests
