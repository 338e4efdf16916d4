#pragma once

#include <fusewright/inspect.h>

#include <vector>

#include "fuser/space.h"

namespace fusewright::detail {

/// One kernel: the nodes that it writes to memory. It computes whatever else those need.
struct Group {
  Space space;
  std::vector<int> results;
};

struct Grouping {
  static constexpr int not_stored = -1;

  /// In an order in which they can run.
  std::vector<Group> groups;
  /// For each node, the group that writes it to memory.
  std::vector<int> writer;
  std::vector<Explanation::Refusal> refusals;
};

/// Divides a simplified graph into kernels. Without `fuse`, each operation is one.
Grouping group(const Graph& graph, bool fuse);

}  // namespace fusewright::detail
