#pragma once

#include "runtime/tensor/backend.h"

namespace fusewright::detail {

/// An `lu`, a `cholesky` or a `substitute` of fixed sizes. Each matrix has one thread.
std::shared_ptr<const LoadedKernel> prepare_with_eigen(const LibraryCall& call);

}  // namespace fusewright::detail
