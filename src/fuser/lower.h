#pragma once

#include <unordered_map>

#include "fuser/grouping.h"
#include "fuser/kernel.h"

namespace fusewright::detail {

/// How a tensor lies in memory.
struct Layout {
  Shape strides;
  bool aligned = true;
};

/// By node. One that is not listed is row-major and aligned.
using Layouts = std::unordered_map<int, Layout>;

/// One group as a kernel that has no schedule and no names yet. Views become strides of its loads.
Kernel lower(const Graph& graph, const Grouping& grouping, int group, const Layouts& layouts);

}  // namespace fusewright::detail
