#include "runtime/cpu/onednn/library.h"

#include <fmt/format.h>
#include <oneapi/dnnl/dnnl.h>

#include <algorithm>
#include <cstring>

#include "runtime/cpu/onednn/calls.h"

namespace fusewright::detail::onednn {
namespace {

/// For a named size that turns out to be zero, which oneDNN refuses.
class EmptyProduct final : public LoadedKernel {
 public:
  explicit EmptyProduct(const LibraryCall& call)
      : bytes_(element_count(call.arrays[2].shape).value() * size_of(call.dtype)) {}
  void launch(const BoundLaunch& /*launch*/, void* const* buffers) const override {
    std::memset(buffers[2], 0, bytes_);
  }

 private:
  std::int64_t bytes_;
};

}  // namespace

std::string version() {
  const dnnl_version_t& loaded = *dnnl_version();
  return fmt::format("{}.{}.{}", loaded.major, loaded.minor, loaded.patch);
}

std::shared_ptr<const LoadedKernel> prepare(const LibraryCall& call, int threads) {
  if (std::ranges::any_of(call.arrays,
                          [](const Strided& array) { return element_count(array.shape) == 0; }))
    return std::make_shared<EmptyProduct>(call);
  return prepare_convolution(call, threads);
}

}  // namespace fusewright::detail::onednn
