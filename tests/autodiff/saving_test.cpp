#include "support/engines.h"

namespace fusewright::tests {
namespace {

using Bytes = std::vector<std::pair<std::string, std::int64_t>>;

constexpr std::int64_t full_size = std::int64_t{64} * 256 * 4;

Bytes saved_by(const std::string& expression) {
  const NamedTensors inputs{
      {"x", filled({64, 256}, 1)}, {"e", filled({64, 256}, 1)}, {"b", filled({256}, 1)}};
  Bytes saved;
  for (const auto& [name, bytes] : program_for(expression, inputs).explain().saved)
    saved.emplace_back(name, bytes);
  return saved;
}

std::int64_t full_tensors_saved_by(const std::string& expression) {
  return std::ranges::count_if(saved_by(expression),
                               [](const auto& saved) { return saved.second >= full_size / 4; });
}

TEST(Saving, ElementwiseChainsKeepOnlyTheirInputs) {
  EXPECT_EQ(saved_by("gelu(x + b)"), (Bytes{{"b", 1024}, {"x", full_size}}));
  EXPECT_EQ(saved_by("where(x > 0.5, pow(x, e) * x, x * 0.1)"),
            (Bytes{{"e", full_size}, {"x", full_size}}));
  EXPECT_EQ(saved_by("relu(x)"), (Bytes{{"x", full_size}}));
  EXPECT_THAT(saved_by("x + e - b"), IsEmpty());
}

TEST(Saving, ANormalisationKeepsOneFullTensor) {
  EXPECT_EQ(full_tensors_saved_by("layer_norm(x, b, b)"), 1);
  EXPECT_EQ(full_tensors_saved_by("c = x - mean(x, -1, keepdims=True); c * rsqrt(mean(c * c, -1, "
                                  "keepdims=True) + 1e-5) * b + b"),
            1);
  EXPECT_EQ(full_tensors_saved_by("softmax(x)"), 1);
}

TEST(Saving, PrefersASmallIntermediateAndNeverSortsAgain) {
  EXPECT_EQ(saved_by("sin(sum(x + e, 1))"), (Bytes{{"sum0", 256}}));
  EXPECT_EQ(saved_by("sort(x)"), (Bytes{{"argsort0", 2 * full_size}}));
}

ON_EVERY_ENGINE(SavedIntermediates);

TEST_P(SavedIntermediates, GiveTheGradientsOfOneFusedCall) {
  const auto f = [](Value x, Value w) { return sin(sum(layer_norm(sort(x), w) * x, 1)); };
  const Tensor x = random_tensor({5, 40}, f64);
  const Tensor w = random_tensor({40}, f64);
  const Tensor g = random_tensor({5}, f64);
  const std::vector<Tensor> expected =
      jit([&](Value v, Value s, Value c) { return gradients(f(v, s), {v, s}, c); })(x, w, g);
  EXPECT_THAT(jit(f).vjp(x, w).second(g),
              ElementsAre(is_near(expected[0], 1e-10, 1e-12), is_near(expected[1], 1e-10, 1e-12)));
}

}  // namespace
}  // namespace fusewright::tests
