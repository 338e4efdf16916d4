#pragma once

// Rewrites of a phase's loops that keep what it computes.

#include "fuser/kernel.h"

namespace fusewright::detail {

/// Merges neighbouring axes that every access steps through as one, and ensures an outer axis.
void collapse_axes(Phase& phase);

/// Shares each row of the last phase, which has one pass, among `workers`. Their partial results go
/// to scratch buffers, and a new phase reduces those and then runs the row block.
void split_rows(Kernel& kernel, std::int64_t workers, std::int64_t granule);

}  // namespace fusewright::detail
