#pragma once

#include <string>
#include <variant>
#include <vector>

#include "graph/graph.h"
#include "graph/shape.h"

namespace fusewright::detail {

/// The loops of one kernel. Axes of size 1 are left out.
struct Space {
  Shape domain;
  /// The axes of the domain that are reduced. Values of the shape that remains are per-row.
  std::vector<int> reduced = {};
  /// True if the kernel writes into a slice of an output.
  bool places = false;
};

/// The loops that a computing node needs on its own.
Space space_of(const Graph& graph, int node);

/// Loops that serve both, or the reason that there are none.
std::variant<Space, std::string> join(const Space& a, const Space& b);

inline std::int64_t example_bytes(const Node& node) {
  return element_count(node.shape).example() * size_of(node.dtype);
}

}  // namespace fusewright::detail
