#pragma once

#include <sys/mman.h>

#include <cstddef>

namespace fusewright::detail {

inline constexpr std::size_t spare_bytes = std::size_t{32} << 20;

/// LLVM, OpenMP and oneDNN may end the process if they run out of memory, so they are only started
/// with some to spare.
inline bool has_spare_memory() {
  void* block =
      mmap(nullptr, spare_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return block != MAP_FAILED && munmap(block, spare_bytes) == 0;
}

}  // namespace fusewright::detail
