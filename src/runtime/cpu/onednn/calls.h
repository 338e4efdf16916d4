#pragma once

// Products of f32 arrays that are not empty, with oneDNN 2.6 or 3.

#include <omp.h>

#include <atomic>

#include "process/float_mode.h"
#include "process/spare_memory.h"
#include "runtime/tensor/backend.h"

namespace fusewright::detail::onednn {

/// oneDNN takes its number of threads from OpenMP's setting for the calling thread. It leaves work
/// undone, or hangs, if it is given fewer.
class ThreadLimit {
 public:
  explicit ThreadLimit(int threads) {
    omp_set_num_threads(threads);
    omp_set_dynamic(0);
  }
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;
  ~ThreadLimit() {
    omp_set_num_threads(before_);
    omp_set_dynamic(was_dynamic_);
  }

 private:
  int before_ = omp_get_max_threads();
  int was_dynamic_ = omp_get_dynamic();
  DefaultFloatMode mode_;
};

/// oneDNN generates some code only when it is first run, and crashes if it has no memory for it.
/// Which code depends on the number of threads.
class RoomForCode {
 public:
  /// To be called once the threads have started and the buffers are allocated.
  void require(int threads) const {
    if (found_for_ == threads) return;
    const MemoryClaim margin(0);
    found_for_ = threads;
  }

 private:
  mutable std::atomic<int> found_for_{0};
};

std::shared_ptr<const LoadedKernel> prepare_convolution(const LibraryCall& call, int threads);

}  // namespace fusewright::detail::onednn
