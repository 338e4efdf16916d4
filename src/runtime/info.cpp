#include <fusewright/info.h>

#include "codegen/cpu/compiler.h"
#include "codegen/cuda/nvrtc.h"
#include "runtime/allocator.h"
#include "runtime/environment.h"
#include "runtime/kernel_cache.h"

namespace fusewright {

using namespace detail;

Info info() {
  const cpu::Cpu& chosen = cpu::cpu_named("");
  Info result{.version = FUSEWRIGHT_VERSION,
              .devices = {Device::cpu()},
              .cpu = chosen.name,
              .vector_bits = cpu::can_compile() ? chosen.vector_bits : 0,
              .threads = thread_count(0),
              .libraries = cpu::library_versions(),
              .max_cached_kernels = max_cached_kernels,
              .max_cached_bytes = max_cached_bytes,
              .why_no_cuda = why_no_cuda(),
              .why_no_nvrtc = cuda::why_no_nvrtc()};
  if (result.why_no_nvrtc.empty()) result.libraries["NVRTC"] = cuda::nvrtc_version();
  return result;
}

Statistics statistics() {
  Statistics result = kernel_statistics();
  result.cached_bytes = cached_host_bytes();
  return result;
}

void clear_caches() {
  clear_kernel_cache();
  release_cached_host_memory();
}

}  // namespace fusewright
