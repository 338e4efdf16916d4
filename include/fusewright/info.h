#pragma once

#include <fusewright/device.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace fusewright {

struct Info {
  std::string version;
  std::vector<Device> devices;
  /// The CPU that code is generated for.
  std::string cpu;
  /// 0 in a build without LLVM, which runs on the reference interpreter.
  int vector_bits = 0;
  int threads = 0;
  /// The version of each library that was found, by name.
  std::map<std::string, std::string> libraries;
  /// The bounds on the kernels, and on the freed tensor memory, that are kept for reuse.
  std::int64_t max_cached_kernels = 0;
  std::int64_t max_cached_bytes = 0;
  /// Each is empty if there is no obstacle.
  std::string why_no_cuda;
  std::string why_no_nvrtc;
  /// Where compiled kernels are kept for later processes, and the bound on them. Empty if nowhere.
  std::string disk_cache_folder;
  std::int64_t max_disk_cache_bytes = 0;
};

Info info();

/// Counts for the whole process.
struct Statistics {
  std::int64_t kernels_compiled = 0;
  double compile_seconds = 0;
  std::int64_t kernels_cached = 0;
  /// Freed host memory that is kept for reuse.
  std::int64_t cached_bytes = 0;
  /// Host memory that has been taken from the system, in blocks of 32 KiB or more.
  std::int64_t allocated_bytes = 0;
  /// Those that came from the disk cache, and so were not compiled.
  std::int64_t kernels_read = 0;
};

Statistics statistics();

/// Drops cached kernels that no function uses, and returns cached memory to the system. The disk
/// cache stays.
void clear_caches();

}  // namespace fusewright
