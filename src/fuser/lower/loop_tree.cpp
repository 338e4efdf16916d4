#include "fuser/lower/loop_tree.h"

namespace fusewright::detail {

LoopTree::LoopTree(const Trace& trace) {
  Trace whole = trace;
  roots_ = add_loops(topological_order(trace.outputs, computed_from), whole);
  graph_ = Graph(whole);
  for (int node = 0; node < graph_.size(); ++node) numbers_[&graph_[node]] = node;
  for (std::size_t i = 0; i < members_.size(); ++i) members_[i].node = number(loop_nodes_[i]);
}

std::vector<int> LoopTree::add_loops(const Values& values, Trace& whole) {
  std::vector<int> added;
  for (const Value& value : values) {
    if (!is_loop(Node::of(value)) || std::exchange(is_member_[value], true)) continue;
    const OpenLoop open(value);
    const int member = added.emplace_back(static_cast<int>(members_.size()));
    members_.push_back({0, open});
    loop_nodes_.push_back(value);
    whole.inputs.push_back(open.step);
    for (const OpenLoop::State& one : open.state) whole.inputs.push_back(one.current);
    for (const OpenLoop::Item& one : open.items) whole.inputs.push_back(one.current);
    std::ranges::copy(open.outputs(), std::back_inserter(whole.outputs));
    std::vector<int> in_test =
        add_loops(open.has_test() ? open.walk({open.condition}) : Values(), whole);
    std::vector<int> in_step = add_loops(open.walk(open.outputs()), whole);
    members_[member].in_test = std::move(in_test);
    members_[member].in_step = std::move(in_step);
  }
  return added;
}

}  // namespace fusewright::detail
