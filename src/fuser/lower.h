#pragma once

#include <unordered_map>

#include "fuser/grouping.h"
#include "fuser/nest.h"

namespace fusewright::detail {

/// How a tensor lies in memory.
struct Layout {
  Shape strides;
  bool aligned = true;
};

/// By node. One that is not listed is row-major and aligned.
using Layouts = std::unordered_map<int, Layout>;

/// A kernel that has no phases and no names yet, and the work that its phases must do, in order.
struct Lowered {
  Kernel kernel;
  std::vector<Nest> nests;
};

/// Views become the strides, indices and guards of loads.
Lowered lower(const Graph& graph, const Grouping& grouping, int group, const Layouts& layouts);

}  // namespace fusewright::detail
