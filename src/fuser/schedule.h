#pragma once

#include "fuser/kernel.h"

namespace fusewright::detail {

/// All that scheduling knows of a target. No live device is asked.
struct Target {
  bool is_gpu = false;
  int vector_bits = 128;
};

/// Merges axes that are contiguous, splits long rows among workers, and chooses each phase's
/// schedule. The thread count plays no part, so results do not depend on it.
Kernel schedule(Kernel kernel, const Target& target);

}  // namespace fusewright::detail
