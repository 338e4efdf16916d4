#include <thread>

#include "support/engines.h"

namespace fusewright::tests {
namespace {

ON_EVERY_ENGINE(Loops);

template <typename Array>
struct Motion {
  Array position;
  Array speed;
};

TEST_P(Loops, ScanCarriesAStructAndStacksATuple) {
  const auto [last, path] = jit([](const Value& pushes) {
    const auto step = [](const Motion<Value>& now, const Value& push) {
      const Motion<Value> next{now.position + now.speed, now.speed + push};
      return std::pair{next, std::tuple{next.position, push > 1}};
    };
    return scan(step, Motion<Value>{0, 1}, pushes, {.reverse = true});
  })(tensor({1, 2, 3}, f16));
  EXPECT_THAT(last.position, is_identical_to(tensor({11}, {}, f16)));
  EXPECT_THAT(std::get<0>(path), has_values({11, 5, 1}));
  EXPECT_THAT(std::get<1>(path), has_values({0, 1, 1}));
}

TEST_P(Loops, HalfPrecisionStateIsRoundedAtEachStep) {
  const auto count = jit([](const Value& x) {
    return scan([](const Value& now) { return std::pair{now + 1, no_output}; }, x, {.length = 9})
        .first;
  });
  EXPECT_THAT(count(tensor({0, 250}, bf16)), has_values({9, 256}));
}

TEST_P(Loops, HaveSecondDerivativesThroughBranchesAndCheckpoints) {
  const auto power = [](const Value& x) {
    const auto step = checkpoint([&](const Value& i, const Value& y) {
      return cond(i % 2 == 0, [&](const Value& z) { return z * x; }, std::identity(), y);
    });
    return fori_loop(0, 7, step, 1);
  };
  EXPECT_THAT(jit(vmap(grad(grad(power))))(tensor({1, 2, -3})), has_values({12, 48, 108}));
}

TEST_P(Loops, EachRowStopsAtItsOwnStep) {
  const auto grow = [](const Value& x) {
    return while_loop([](const Value& y) { return y < 20; }, [&](const Value& y) { return y * x; },
                      x, 6);
  };
  const auto [values, slopes] = jit(vmap(value_and_grad(grow)))(tensor({1, 2, 5, 30}));
  EXPECT_THAT(values, has_values({1, 32, 25, 30}));
  EXPECT_THAT(slopes, has_values({7, 80, 10, 1}));
}

TEST_P(Loops, UpdateALongArrayAndAssignItToItsVariable) {
  const Variable counts(filled({300}, 1));
  const auto fibonacci = jit([&](const Value& end) {
    const auto step = [](const Value& i, const Value& x) {
      return x.at(i).set(x[i - 1] + x[i - 2]);
    };
    assign(counts, fori_loop(2, end, step, Value(counts)));
  });
  fibonacci(tensor({6}, {}, i64));
  EXPECT_THAT(view(counts.tensor(), 0, {7}, {1}), has_values({1, 1, 2, 3, 5, 8, 1}));
}

TEST_P(Loops, GiveTheGradientOfAStencil) {
  const auto spread = [](const Value& u) {
    const auto step = [](const Value& i, const Value& v) { return roll(v, 1, 0) * v + i; };
    return sum(fori_loop(0, 3, step, u));
  };
  const auto unrolled = [](Value u) {
    for (int i = 0; i < 3; ++i) u = roll(u, 1, 0) * u + i;
    return sum(u);
  };
  const Tensor start = random_tensor({200}, f64);
  EXPECT_THAT(jit(grad(spread))(start), is_near(jit(grad(unrolled))(start), 1e-12, 1e-12));
}

TEST(Cancelling, StopsAnEndlessLoopFromAnotherThread) {
  const auto forever = [](const Value& x) {
    return while_loop([](const Value& y) { return min(y) > 0; },
                      [](const Value& y) { return sqrt(y); }, x);
  };
  const auto around_kernels = fusewright::jit(forever);
  const auto in_a_kernel = fusewright::jit(vmap(forever));
  const auto expect_stopped = [](const auto& f) {
    EXPECT_THAT(f(filled({5000}, 0)), is_identical_to(filled({5000}, 0)));
    std::jthread caller([&](std::stop_token token) {
      const CancelScope scope(std::move(token));
      EXPECT_THROW(f(filled({5000}, 2)), Cancelled);
    });
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  };
  expect_stopped(around_kernels);
  expect_stopped(in_a_kernel);
}

}  // namespace
}  // namespace fusewright::tests
