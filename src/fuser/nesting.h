#pragma once

// Plans within plans.

#include "fuser/plan.h"

namespace fusewright::detail {

/// The stages after the rewrites. `layouts` is as for `make_plan`.
Plan plan_steps(const Graph& graph, const std::vector<Layout>& layouts, const Target& target,
                bool fuse, const std::vector<Update>& updates = {},
                const std::vector<Region>& regions = {});

/// Plans the body of each region that a step calls, and gives those steps their buffers.
void plan_regions(Plan& plan, const std::vector<Region>& regions, const Layouts& layouts,
                  const Target& target);

/// The same for each loop that runs around kernels.
void plan_loops(Plan& plan, const Layouts& layouts, const Target& target, bool fuse);

}  // namespace fusewright::detail
