#include "graph/graph.h"

#include <utility>

#include "graph/node_map.h"
#include "graph/shape.h"
#include "process/fail.h"

namespace fusewright::detail {

std::span<const Value> computed_from(const Node& node) {
  return node.op == Op::call ? all_operands(node).first(1) : all_operands(node);
}

std::vector<Value> topological_order(std::span<const Value> roots, const Edges& edges) {
  struct Visit {
    const Value* value;
    std::span<const Value> remaining;
  };
  std::vector<Value> order;
  NodeMap<bool> seen;
  std::vector<Visit> stack{{nullptr, roots}};
  while (!stack.empty()) {
    Visit& top = stack.back();
    if (top.remaining.empty()) {
      if (top.value != nullptr) order.push_back(*top.value);
      stack.pop_back();
      continue;
    }
    const Value& next = top.remaining.front();
    top.remaining = top.remaining.subspan(1);
    if (!std::exchange(seen[next], true)) stack.push_back({&next, edges(Node::of(next))});
  }
  return order;
}

std::vector<std::string> default_output_names(std::size_t count) {
  if (count == 1) return {"out"};
  return mapped(sequence(static_cast<int>(count)), [](int i) { return fmt::format("out{}", i); });
}

Graph::Graph(const Trace& trace)
    : values_(trace.inputs),
      operands_(trace.inputs.size()),
      input_count_(size()),
      output_names_(trace.output_names) {
  std::unordered_map<const Node*, int> numbers;
  for (int i = 0; i < input_count_; ++i) numbers[&(*this)[i]] = i;
  for (const Value& value : topological_order(trace.outputs, computed_from)) {
    const Node& node = Node::of(value);
    if (!numbers.emplace(&node, size()).second) continue;
    if (node.op == Op::input) {
      // The stand-ins within a loop have no identifiers.
      if (!is_identifier(node.name()))
        fail("a result depends on {}, which exists only in a step; return it from the step",
             node.name());
      fail("a result depends on '{}', a Value from another trace; pass it as an argument",
           node.name());
    }
    values_.push_back(value);
    std::vector<int>& operands = operands_.emplace_back();
    for (const Value& operand : computed_from(node))
      operands.push_back(numbers.at(&Node::of(operand)));
  }
  for (const Value& output : trace.outputs) outputs_.push_back(numbers.at(&Node::of(output)));
}

Trace Graph::trace() const {
  return {{values_.begin(), values_.begin() + input_count_},
          mapped(outputs_, [&](int output) { return values_[output]; }),
          output_names_};
}

Graph rebuilt(const Graph& graph, const std::function<Value(int, Node)>& replace,
              const std::function<Value(const Value&)>& finish) {
  Trace trace = graph.trace();
  std::vector<Value> values = trace.inputs;
  for (int number = graph.input_count(); number < graph.size(); ++number) {
    Node node = graph[number];
    const LabelScope label(node.label);
    node.operands = mapped(graph.operands(number), [&](int operand) { return values[operand]; });
    values.push_back(replace(number, std::move(node)));
  }
  trace.outputs = mapped(graph.outputs(), [&](int output) { return finish(values[output]); });
  return Graph(trace);
}

Graph with_replacements(const Graph& graph, const std::map<const Node*, Value>& replacements) {
  const auto edges = [&](const Node& node) {
    const auto found = replacements.find(&node);
    return found == replacements.end() ? computed_from(node) : std::span(&found->second, 1);
  };
  Trace trace = graph.trace();
  NodeMap<Value> copies;
  const auto copy_of = [&](const Value& value) { return copies[value]; };
  for (const Value& value : topological_order(trace.outputs, edges)) {
    const Node& original = Node::of(value);
    Node node = original;
    node.operands = mapped(edges(original), copy_of);
    if (replacements.contains(&original) || node.op == Op::call) {
      copies[original] = node.operands.front();
    } else {
      copies[original] = node.operands.empty() ? value : Node::make(std::move(node));
    }
  }
  trace.outputs = mapped(trace.outputs, copy_of);
  return Graph(trace);
}

}  // namespace fusewright::detail
