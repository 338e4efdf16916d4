#include "graph/loops/loop.h"

namespace fusewright::detail {

Value make_loop(Loop loop, Values operands) {
  loop.body.output_names = default_output_names(loop.body.outputs.size());
  return Node::make(
      {Op::loop, u8, {}, std::move(operands), std::make_shared<const Loop>(std::move(loop))});
}

Value result_of(const Value& loop, int position) {
  const Loop& own = Node::of(loop).loop();
  const Value& output = own.body.outputs[position];
  Node result{Op::result, output.dtype(), output.shape(), {loop}, Dim(position)};
  if (position < own.state_count) {
    result.weak = Node::of(own.body.inputs[1 + position]).weak;
  } else if (!own.rows) {
    result.shape.insert(result.shape.begin(), own.count);
  }
  return Node::make(std::move(result));
}

Values results_of(const Value& loop) {
  return mapped(sequence(Node::of(loop).loop().result_count()),
                [&](int position) { return result_of(loop, position); });
}

std::multimap<int, int> results_in(const Graph& graph, int loop) {
  std::multimap<int, int> results;
  for (int node = loop + 1; node < graph.size(); ++node) {
    if (graph[node].op == Op::result && graph.operands(node).front() == loop)
      results.emplace(graph[node].size().value(), node);
  }
  return results;
}

Graph with_loops_changed(const Graph& graph,
                         const std::function<Values(int, const Value&)>& change) {
  std::map<int, Values> results;
  return rebuilt(graph, [&](int number, Node node) {
    if (node.op == Op::result && results.contains(graph.operands(number).front()))
      return results.at(graph.operands(number).front())[node.size().value()];
    Value value = Node::make(std::move(node));
    if (is_open_loop(Node::of(value))) results[number] = change(number, value);
    return value;
  });
}

bool may_fail(const Node& node) {
  if (!is_loop(node)) return node.op == Op::wrap_index;
  return node.loop().is_endless() ||
         std::ranges::any_of(topological_order(node.loop().body.outputs, computed_from), may_fail,
                             Node::of);
}

}  // namespace fusewright::detail
