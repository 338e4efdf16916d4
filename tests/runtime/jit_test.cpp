#include <sys/wait.h>
#include <unistd.h>

#include <cfenv>
#include <thread>

#include "support/engines.h"

namespace fusewright::tests {
namespace {

ON_EVERY_ENGINE(Jit);

TEST_P(Jit, KeepsTheArrangementOfTuplesAndVectors) {
  const auto f = jit([](const std::vector<Value>& list, const std::pair<Value, Value>& pair) {
    return std::tuple{std::vector<Value>(list.rbegin(), list.rend()), pair.first - pair.second};
  });
  const auto [reversed, difference] = f({tensor({1}), tensor({2})}, {tensor({5}), tensor({3})});
  EXPECT_THAT(reversed, ElementsAre(has_values({2}), has_values({1})));
  EXPECT_THAT(difference, has_values({2}));
  EXPECT_THAT(std::get<0>(f({}, {tensor({5}), tensor({3})})), IsEmpty());
}

TEST_P(Jit, TakesNumbersAsWeakArgumentsWithoutTracingAgain) {
  int traces = 0;
  const auto scale = jit([&](Value x, Value factor) {
    ++traces;
    return x * (1 - factor);
  });
  EXPECT_THAT(scale(tensor({2}, f16), 0.5), is_identical_to(tensor({1}, f16)));
  const std::int64_t compiled = statistics().kernels_compiled;
  EXPECT_THAT(scale(tensor({2}, f16), 0.25F), is_identical_to(tensor({1.5}, f16)));
  EXPECT_EQ(traces, 1);
  EXPECT_EQ(statistics().kernels_compiled, compiled);
  EXPECT_THAT(scale(tensor({2}, i8), 3), is_identical_to(tensor({-4}, i8)));
  EXPECT_THAT(scale(2.0, true + 2), is_identical_to(tensor({-4}, Sizes{})));
}

TEST_P(Jit, ReadsACapturedTensorAtEachCall) {
  const Tensor weight = tensor({2, 3});
  const auto f = jit([&](Value x) { return x * weight; });
  EXPECT_THAT(f(tensor({1, 1})), has_values({2, 3}));
  weight.copy_from(tensor({5, 7}));
  EXPECT_THAT(f(tensor({1, 1})), has_values({5, 7}));
  EXPECT_THAT(f.vjp(tensor({1, 1})).second(tensor({1, 2})), ElementsAre(has_values({5, 14})));
}

TEST_P(Jit, SpecialisesOnDtypesAndShapes) {
  const Function<Tensor(Tensor)> twice = jit([](Value x) { return x + x; });
  for (const Tensor& x : {tensor({1}), tensor({1}, i32), tensor({1}, {1, 1}), tensor({1})}) {
    EXPECT_THAT(twice(x), is_identical_to(filled(x.shape(), 2, x.dtype())));
  }
}

TEST_P(Jit, InlinesAFunctionThatIsCalledOnValues) {
  const auto inner = jit([](Value x, Value y) { return x * y; });
  EXPECT_THAT(jit(grad([&](Value x) { return inner(x, 3) + 1; }))(tensor({1})), has_values({3}));
}

TEST_P(Jit, IgnoresAndKeepsTheCallersFloatingPointMode) {
  const Tensor x = filled({1 << 18}, 1);
  const auto third = jit([](Value v) { return v / 3; });
  std::fesetround(FE_DOWNWARD);
  const Tensor result = third(x);
  const int mode = std::fegetround();
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(mode, FE_DOWNWARD);
  EXPECT_THAT(result, is_identical_to(filled({1 << 18}, 1.0 / 3)));
}

TEST(Threads, MayCallOneFunctionAtOnce) {
  const auto f = jit([](Value x) { return x / sum(x); });
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (int thread = 0; thread < 8; ++thread) {
    threads.emplace_back([&, thread] {
      for (int call = 0; call < 50; ++call) {
        const int length = 16 << ((thread + call) % 3);
        EXPECT_THAT(f(Tensor::full({length}, 3)),
                    is_identical_to(Tensor::full({length}, 1.0 / length)));
      }
    });
  }
}

TEST(Threads, DoNotChangeTheBitsOfASum) {
  const Tensor x = random_tensor({700, 901}, f64);
  const auto f = [](Value v) { return std::vector{sum(v), sum(v, 0), sum(v, 1)}; };
  const std::vector<Tensor> one = jit(f, {.threads = 1})(x);
  const std::vector<Tensor> expected = jit(f, {.reference = true})(x);
  EXPECT_THAT(
      jit(f, {.threads = 5})(x),
      ElementsAre(is_identical_to(one[0]), is_identical_to(one[1]), is_identical_to(one[2])));
  for (std::size_t i = 0; i < one.size(); ++i)
    EXPECT_THAT(one[i], is_near(expected[i], 1e-12, 1e-11));
}

TEST(Threads, AreNotAwaitedInAForkedChild) {
  const auto f = jit([](Value x) { return sum(exp(x)); }, {.threads = 2});
  const Tensor x = Tensor::zeros({1 << 20});
  f(x);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(f(x).item<int>() == 1 << 20 ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(KernelCache, ServesAnotherFunctionWithTheSameCode) {
  clear_caches();
  const std::int64_t before = statistics().kernels_compiled;
  parse_expression("sin(x) * 2").run({tensor({1})});
  parse_expression("sin(y) * 2").run({tensor({1})});
  EXPECT_EQ(statistics().kernels_compiled, before + 1);
  EXPECT_THAT(parse_expression("sin(x) * 3").run({tensor({1})})[0], is_near({2.524413}));
}

TEST(JitErrors, NameTheCause) {
  const Tensor x = tensor({1});
  EXPECT_THAT(error_of([&] { x + 1; }), HasSubstr("jit"));
  EXPECT_THAT(error_of([] { jit([](Value v) { return v; })(Tensor()); }),
              HasSubstr("before anything was assigned"));
  EXPECT_THAT(error_of([&] { Function<Tensor(Tensor)>()(x); }), HasSubstr("make one with jit"));
  const auto inner = jit([](Value v) { return v * 2; });
  EXPECT_THAT(error_of([&] { jit([&](Value v) { return v + inner(x); })(x); }),
              HasSubstr("called on tensors inside a trace"));
  EXPECT_THAT(error_of([&] { inner(~std::uint64_t{0}); }), HasSubstr("does not fit i64"));
  Value leaked;
  jit([&](Value v) { return leaked = v; })(x);
  EXPECT_THAT(error_of([&] { jit([&](Value v) { return v + leaked; })(x); }),
              HasSubstr("from another trace"));
  EXPECT_THAT(error_of([] { Device::named("tpu"); }), HasSubstr("unknown device 'tpu'"));
}

}  // namespace
}  // namespace fusewright::tests
