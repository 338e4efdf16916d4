#pragma once

#include "fuser/lower/lower.h"
#include "fuser/schedule/policy.h"

namespace fusewright::detail {

/// The one phase of a kernel of loops. A count of workers that is not constant gets `workers_name`.
Phase repeating_phase(Lowered& lowered, Kernel& kernel, const Policy& policy,
                      const std::string& workers_name);

}  // namespace fusewright::detail
