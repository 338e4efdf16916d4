// Times a repeated call on 16 elements from C++.

#include <benchmark/benchmark.h>
#include <fusewright/fusewright.h>

namespace fw = fusewright;

namespace {

fw::Value pow_where(const fw::Value& x, const fw::Value& e) {
  return where(x > 0.5, pow(x, e) * x, x * 0.1);
}

void call(benchmark::State& state) {
  const auto fused = fw::jit(pow_where);
  const fw::Tensor x = fw::Tensor::full({16}, 0.75);
  fused(x, x);
  for ([[maybe_unused]] const auto round : state) benchmark::DoNotOptimize(fused(x, x));
}

void call_with_given_output(benchmark::State& state) {
  const auto fused = fw::jit(pow_where);
  const fw::Tensor x = fw::Tensor::full({16}, 0.75);
  const std::vector<fw::Tensor> outputs{fused(x, x)};
  for ([[maybe_unused]] const auto round : state) fused.into(outputs, x, x);
}

}  // namespace

BENCHMARK(call);
BENCHMARK(call_with_given_output);
