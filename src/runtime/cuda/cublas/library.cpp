#include "runtime/cuda/cublas/library.h"

#include <dlfcn.h>

#include "codegen/cuda/toolkit.h"
#include "process/fail.h"

namespace fusewright::detail::cuda {

Cublas::Cublas() {
  // The loader's copy is the one that other code in the process uses.
  void* library = open_toolkit_library("cublas", Search::loader_first);
  if (library == nullptr) {
    obstacle_ = "libcublas.so.13 or .12 was not found; install the CUDA Toolkit, or set CUDA_HOME";
    return;
  }
  const auto find = [&]<typename Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    if (function == nullptr) obstacle_ = fmt::format("the cuBLAS library has no {}", name);
  };
  find(create_, "cublasCreate_v2");
  find(set_stream_, "cublasSetStream_v2");
  find(set_math_mode_, "cublasSetMathMode");
  find(describe_, "cublasGetStatusName");
  find(multiply, "cublasGemmStridedBatchedEx");
  find(factor[0], "cublasSgetrfBatched");
  find(factor[1], "cublasDgetrfBatched");
  find(substitute[0], "cublasStrsmBatched");
  find(substitute[1], "cublasDtrsmBatched");
}

void Cublas::require(const Gpu& gpu, std::string_view doing) const {
  const std::string& obstacle = obstacle_.empty() ? driver().obstacle : obstacle_;
  if (!obstacle.empty()) fail("{} on cuda:{}: {}", doing, gpu.index(), obstacle);
}

void Cublas::check(const Gpu& gpu, int status, std::string_view doing) const {
  if (status != 0) fail("cuda:{}: {} failed: {}", gpu.index(), doing, describe_(status));
}

Handle Cublas::handle_for(const Gpu& gpu) {
  // From cublas_api.h.
  constexpr int disallow_reduced_precision_reduction = 16;
  Handle& handle = handles_[gpu.index()];
  if (handle == nullptr) {
    Handle created = nullptr;
    check(gpu, create_(&created), "starting cuBLAS");
    check(gpu, set_math_mode_(created, disallow_reduced_precision_reduction), "starting cuBLAS");
    handle = created;
  }
  check(gpu, set_stream_(handle, gpu.stream()), "choosing cuBLAS's stream");
  return handle;
}

Cublas& cublas() {
  // Never destroyed: the driver may be gone by the time of static destruction.
  static auto* const instance = new Cublas;
  return *instance;
}

}  // namespace fusewright::detail::cuda
