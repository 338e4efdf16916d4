#pragma once

#include "graph/loops/open_loop.h"
#include "graph/node_map.h"

namespace fusewright::detail {

/// A trace and the bodies of all its loops, as one graph. The stand-ins are more inputs.
class LoopTree {
 public:
  struct Member {
    int node = 0;
    OpenLoop open;
    /// The loops of the body, in order: those that its condition needs, and the others.
    std::vector<int> in_test = {};
    std::vector<int> in_step = {};
  };

  explicit LoopTree(const Trace& trace);

  const Graph& graph() const { return graph_; }
  int number(const Value& value) const { return numbers_.at(&Node::of(value)); }
  const std::vector<Member>& members() const { return members_; }
  /// The members that are in no other.
  const std::vector<int>& roots() const { return roots_; }

 private:
  /// Adds those of `values` that are loops, and are not members yet.
  std::vector<int> add_loops(const Values& values, Trace& whole);

  std::vector<Member> members_;
  Values loop_nodes_;
  std::vector<int> roots_;
  NodeMap<bool> is_member_;
  Graph graph_{Trace()};
  std::unordered_map<const Node*, int> numbers_;
};

}  // namespace fusewright::detail
