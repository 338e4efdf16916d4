#pragma once

#include "runtime/cuda/gpu.h"
#include "runtime/tensor/backend.h"

namespace fusewright::detail::cuda {

/// A `matmul` of fixed sizes. Opens cuBLAS on first use, and throws if it is missing.
std::shared_ptr<const LoadedKernel> prepare_matmul(const Gpu& gpu, const LibraryCall& call,
                                                   bool allows_tf32);
/// The same for an `lu`, a `cholesky` or a `substitute`.
std::shared_ptr<const LoadedKernel> prepare_elimination(const Gpu& gpu, const LibraryCall& call,
                                                        const std::string& architecture);

}  // namespace fusewright::detail::cuda
