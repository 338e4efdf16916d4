#pragma once

#include <vector>

#include "graph/graph.h"

namespace fusewright::detail {

/// An input or a computed node that another node reads.
struct Source {
  int node = 0;
  /// True if element i is read for element i, so that it can pass in a register.
  bool aligned = false;

  friend auto operator<=>(const Source&, const Source&) = default;
};

/// A graph as the fuser sees it. Constants, views, and cheap work that is only read through views
/// belong to no kernel: each kernel that needs them repeats them. The other nodes are members.
struct Dataflow {
  std::vector<bool> is_member;
  /// True for the members that hold the graph's outputs.
  std::vector<bool> is_output;
  /// What each node reads, looking through the nodes that are repeated.
  std::vector<std::vector<Source>> sources;
};

Dataflow trace_dataflow(const Graph& graph, bool repeat_cheap_work);

/// The member that holds an output, which may be a reshape of it.
inline int holder_of(const Graph& graph, int output) {
  return graph[output].op == Op::reshape ? graph.operands(output).front() : output;
}

}  // namespace fusewright::detail
