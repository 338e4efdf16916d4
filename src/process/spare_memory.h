#pragma once

// LLVM, OpenMP and oneDNN may end the process if they run out of memory, so they are only started
// with some to spare.

#include <cstddef>

namespace fusewright::detail {

/// Whether that much could be had, beyond a margin and what other threads have claimed.
bool has_spare_memory(std::size_t bytes = 0);

/// Memory that this thread is about to take. Throws if it is not there.
class MemoryClaim {
 public:
  explicit MemoryClaim(std::size_t bytes);
  MemoryClaim(const MemoryClaim&) = delete;
  MemoryClaim& operator=(const MemoryClaim&) = delete;
  ~MemoryClaim();

 private:
  std::size_t bytes_;
};

}  // namespace fusewright::detail
