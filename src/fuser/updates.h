#pragma once

#include "fuser/plan.h"

namespace fusewright::detail {

/// Runs the steps that write updates as late as it can, and has them write over the old values
/// wherever nothing reads those later. Returns the other updates, with no slots yet.
std::vector<DeferredOutput> update_in_place(Plan& plan, const std::vector<Update>& updates);

}  // namespace fusewright::detail
