// A host's own use of OpenMP must not change results. oneDNN trusts that it gets the threads that
// it asks for.

#include <omp.h>

#include <cfenv>
#include <thread>

#include "support/engines.h"

namespace fusewright::tests {
namespace {

/// Sums of small integers are exact, however threads share them.
class Products {
 public:
  bool are_right() const {
    return std::ranges::equal(threaded_.run(inputs_), expected_,
                              [](const Tensor& a, const Tensor& b) {
                                return a.to_vector<float>() == b.to_vector<float>();
                              });
  }

 private:
  static Tensor integers(const Sizes& shape) { return random_tensor(shape, i8, -3, 3).to(f32); }

  Program program_ = parse_graph(R"(
      input m: f32[256, 256]; input x: f32[8, 32, 16, 16]; input w: f32[32, 32, 3, 3]
      point = w[..., :1, :1]
      square = m @ m; y = conv2d(x, w)
      wide = grad(y, w); narrow = grad(conv2d(x, point), point)
      output square, y, wide, narrow)");
  Program threaded_ = program_.with_options({.threads = 4});
  std::vector<Tensor> inputs_{integers({256, 256}), integers({8, 32, 16, 16}),
                              integers({32, 32, 3, 3})};
  std::vector<Tensor> expected_ = program_.with_options({.threads = 1}).run(inputs_);
};

TEST(HostsOpenMP, MayCallFromItsOwnParallelRegion) {
  const Products products;
  EXPECT_TRUE(products.are_right());
  int wrong = 0;
#pragma omp parallel num_threads(2) reduction(+ : wrong)
  wrong += products.are_right() ? 0 : 1;
  EXPECT_EQ(wrong, 0);
  EXPECT_TRUE(products.are_right());
}

TEST(HostsOpenMP, MayLimitItsThreads) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto check = [] {
    alarm(120);
    _exit(Products().are_right() ? 0 : 1);
  };
  for (const auto& [name, value] : {std::pair("OMP_DYNAMIC", "true"),
                                    {"OMP_THREAD_LIMIT", "1"},
                                    {"OMP_THREAD_LIMIT", "2"},
                                    {"OMP_MAX_ACTIVE_LEVELS", "0"}}) {
    setenv(name, value, 1);
    EXPECT_EXIT(check(), ::testing::ExitedWithCode(0), "") << name << "=" << value;
    unsetenv(name);
  }
}

TEST(HostsOpenMP, GetsItsSettingsBack) {
  const std::jthread caller([] {
    omp_set_dynamic(1);
    omp_set_num_threads(3);
    EXPECT_TRUE(Products().are_right());
    EXPECT_NE(omp_get_dynamic(), 0);
    EXPECT_EQ(omp_get_max_threads(), 3);
  });
}

TEST(HostsOpenMP, ThreadsThatWeStartDoNotInheritItsRounding) {
  const Tensor x = random_tensor({256, 256}, f32);
  const auto square = [&] { return jit([](Value m) { return matmul(m, m); }, {.threads = 2})(x); };
  const Tensor expected = square();
  const std::jthread caller([&] {
    std::fesetround(FE_UPWARD);
    jit([](Value m) { return exp(m); }, {.threads = 2})(x);
    std::fesetround(FE_TONEAREST);
    EXPECT_THAT(square(), is_identical_to(expected));
  });
}

}  // namespace
}  // namespace fusewright::tests
