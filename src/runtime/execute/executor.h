#pragma once

#include "fuser/plan.h"
#include "runtime/tensor/executable.h"

namespace fusewright::detail {

/// Compiles a plan's kernels.
Binder load_plan(Plan plan, Device device, const JitOptions& options);

}  // namespace fusewright::detail
