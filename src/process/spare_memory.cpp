#include "process/spare_memory.h"

#include <fusewright/error.h>
#include <sys/mman.h>

#include <atomic>

namespace fusewright::detail {
namespace {

constexpr std::size_t margin = std::size_t{32} << 20;
std::atomic<std::size_t> claimed{0};

}  // namespace

bool has_spare_memory(std::size_t bytes) {
  const std::size_t total = margin + claimed + bytes;
  void* block = mmap(nullptr, total, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return block != MAP_FAILED && munmap(block, total) == 0;
}

MemoryClaim::MemoryClaim(std::size_t bytes) : bytes_(bytes) {
  claimed += bytes;
  if (has_spare_memory()) return;
  claimed -= bytes;
  throw Error("out of memory: preparing a function needs " +
              std::to_string((margin + bytes) >> 20) + " MiB to spare");
}

MemoryClaim::~MemoryClaim() { claimed -= bytes_; }

}  // namespace fusewright::detail
