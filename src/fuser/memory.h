#pragma once

// Where the results of a plan's steps lie.

#include "fuser/plan.h"

namespace fusewright::detail {

/// For after steps have been moved or merged.
void renumber_refusals(Plan& plan, const std::vector<int>& new_positions);

/// Runs the steps that write updates as late as it can, and has them write over the old values
/// wherever nothing reads those later. Returns the other updates, with no slots yet.
std::vector<DeferredOutput> update_in_place(Plan& plan, const std::vector<Update>& updates);

/// Names the steps and their buffers, and gives each buffer its place.
void place_buffers(Plan& plan);

}  // namespace fusewright::detail
