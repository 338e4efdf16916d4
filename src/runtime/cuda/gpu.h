#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/cuda/driver.h"

namespace fusewright::detail::cuda {

/// Why kernels cannot run on the GPU with this index. Empty if they can.
std::string why_unavailable(int index);

/// One GPU's primary context, which other CUDA code in the process shares, and its memory pool.
class Gpu {
 public:
  /// Starts it on first use. It must be available.
  static const Gpu& at(int index);
  /// Those that have been started.
  static std::vector<const Gpu*> started();

  int index() const { return index_; }
  /// Null if the device has no stream-ordered allocator.
  Handle pool() const { return pool_; }
  /// This thread's stream: that of the innermost `StreamScope`, or else the default one.
  Handle stream() const;
  /// Throws for a failure, with the device, what was being done and the driver's words.
  void check(Result result, std::string_view doing) const;

  /// Makes the context current on this thread, and then restores the caller's.
  class Current {
   public:
    explicit Current(const Gpu& gpu) : pushed_(driver().push_context(gpu.context_) == 0) {}
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;
    ~Current() {
      Handle popped = nullptr;
      if (pushed_) driver().pop_context(&popped);
    }

   private:
    /// If not, the next call reports why. Throwing here would keep destructors from using this.
    bool pushed_;
  };

  using Event = std::unique_ptr<void, Result (*)(Handle)>;
  /// An event that completes with the work that `stream` holds now. The context must be current.
  Event record(Handle stream, unsigned flags) const;

 private:
  explicit Gpu(int index);

  int index_;
  Handle context_ = nullptr;
  Handle pool_ = nullptr;
};

/// Such as "NVIDIA H100, sm_90". Neither function starts the GPU.
std::string describe_gpu(int index);
/// What NVRTC compiles for: "sm_90" for a CUBIN, or "compute_90" for a GPU that is newer than
/// NVRTC.
std::string architecture_for(int index);

}  // namespace fusewright::detail::cuda
