#include "process/fail.h"
#include "runtime/cpu/eigen/matrices.h"

namespace fusewright::detail {

std::shared_ptr<const LoadedKernel> prepare_with_eigen(const LibraryCall& call) {
  fail(
      "{}: this build has no Eigen, which large matrices need; install libeigen3-dev and build "
      "again",
      call.str());
}

}  // namespace fusewright::detail
