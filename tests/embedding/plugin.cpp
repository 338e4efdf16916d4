#include <fusewright/fusewright.h>

/// Returns how many kernels were cached before, or -1 for a wrong result.
extern "C" std::int64_t sum_on_threads() {
  namespace fw = fusewright;
  const std::int64_t cached = fw::statistics().kernels_cached;
  const auto count = fw::jit([](const fw::Value& x) { return sum(exp(x)); }, {.threads = 2});
  return count(fw::Tensor::zeros({1 << 20})).item<int>() == 1 << 20 ? cached : -1;
}
