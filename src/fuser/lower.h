#pragma once

#include <vector>

#include "fuser/grouping.h"
#include "fuser/kernel.h"

namespace fusewright::detail {

/// How an input lies in memory. Everything that a kernel writes is row-major.
struct Layout {
  Shape strides;
  bool aligned = true;
};

/// One group as a kernel that has no schedule and no names yet. Views become strides of its loads.
Kernel lower(const Graph& graph, const Grouping& grouping, int group,
             const std::vector<Layout>& input_layouts);

}  // namespace fusewright::detail
