#pragma once

#include "fuser/schedule/policy.h"

namespace fusewright::detail {

/// The phase that computes a product, and then any `epilogue`. The kernel loses the scratch buffer
/// of a product that needs none.
Phase product_phase(Product product, const Nest* epilogue, Kernel& kernel, const Policy& policy);

}  // namespace fusewright::detail
