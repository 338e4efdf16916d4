#include "autodiff/backward.h"

#include <fmt/format.h>
#include <fusewright/ops.h>

#include "graph/loops/passes.h"
#include "graph/passes/default_float.h"
#include "graph/passes/instantiate.h"
#include "graph/passes/min_cut.h"
#include "graph/passes/simplify.h"
#include "graph/shape.h"

namespace fusewright::detail {
namespace {

/// The trace with a cotangent for each output after its inputs, and the gradients as its outputs.
Trace gradients_of(const Trace& trace, std::size_t argument_count) {
  std::vector<Value> cotangents;
  for (std::size_t i = 0; i < trace.outputs.size(); ++i) {
    const Value& output = trace.outputs[i];
    cotangents.push_back(
        make_input("grad_" + trace.output_names[i], output.dtype(), output.shape()));
  }
  const std::span<const Value> arguments = std::span(trace.inputs).first(argument_count);
  std::vector<Value> differentiable;
  for (const Value& argument : arguments) {
    if (is_floating(argument.dtype())) differentiable.push_back(argument);
  }
  const std::vector<Value> found = gradients(trace.outputs, differentiable, cotangents);

  Trace whole{trace.inputs, {}, {}};
  whole.inputs.insert(whole.inputs.end(), cotangents.begin(), cotangents.end());
  auto next = found.begin();
  for (const Value& argument : arguments) {
    whole.outputs.push_back(is_floating(argument.dtype()) ? *next++ : zeros_like(argument));
    whole.output_names.push_back("grad_" + Node::of(argument).name());
  }
  return whole;
}

/// An input costs a read, and an intermediate a write and a read.
std::int64_t cost_of_saving(const Node& node) {
  if (node.weak) return 0;
  if (is_loop(node)) return FlowNetwork::unlimited;
  if (node.op == Op::input) return example_bytes(node);
  const bool is_mask = node.dtype == bool_ && node.kind() != Kind::fixed;
  return is_mask ? FlowNetwork::unlimited : 2 * example_bytes(node);
}

bool is_recomputable(const Node& node) {
  if (node.op == Op::input || node.kind() == Kind::fixed) return false;
  // Repeating a reduction takes a whole pass, to spare a far smaller result.
  constexpr int least_shrinking = 4;
  return node.kind() != Kind::reduction || node.dtype == bool_ ||
         example_bytes(Node::of(node.operands.front())) < least_shrinking * example_bytes(node);
}

/// The nodes of a gradient graph to keep from the forward call, in order.
std::vector<int> choose_saved(const Graph& graph, int first_cotangent,
                              const std::vector<bool>& is_repeated) {
  // Node n is the edge from vertex 2n to vertex 2n + 1, and cutting it saves the node.
  const int source = 2 * graph.size();
  const int sink = source + 1;
  FlowNetwork network(sink + 1);
  std::vector<bool> is_backward(graph.size());
  for (const int output : graph.outputs()) is_backward[output] = true;
  for (int node = 0; node < graph.size(); ++node) {
    if (node >= first_cotangent && node < graph.input_count()) is_backward[node] = true;
    for (const int operand : graph.operands(node))
      is_backward[node] = is_backward[node] || is_backward[operand];
    for (const int operand : graph.operands(node))
      network.connect(2 * operand + 1, is_backward[node] ? sink : 2 * node);
    if (is_backward[node]) continue;
    network.connect(2 * node, 2 * node + 1, cost_of_saving(graph[node]));
    if (!is_repeated[node] && !is_recomputable(graph[node])) network.connect(source, 2 * node);
  }
  const std::vector<bool> is_forward = network.source_side(source, sink);

  std::vector<bool> needed(graph.size());
  for (const int output : graph.outputs()) needed[output] = true;
  std::vector<int> saved;
  for (int node = graph.size() - 1; node >= 0; --node) {
    if (!needed[node]) continue;
    if (is_forward[2 * static_cast<std::size_t>(node)]) {
      saved.push_back(node);
    } else {
      for (const int operand : graph.operands(node)) needed[operand] = true;
    }
  }
  return {saved.rbegin(), saved.rend()};
}

}  // namespace

SplitTrace split_for_backward(const Trace& trace, std::size_t argument_count,
                              const RepeatedProducts& repeated) {
  const Graph graph = with_own_outputs(cut_between_loops(
      tidy_loops(simplify(Graph(without_needless_rounding(gradients_of(trace, argument_count)))))));
  const int first_cotangent = static_cast<int>(trace.inputs.size());
  SplitTrace halves{trace, {{}, {}, graph.output_names()}, {}};
  // The backward half is the gradient graph, with inputs in place of what is saved.
  Trace cut{{}, graph.trace().outputs, {}};
  for (const int node : choose_saved(graph, first_cotangent, repeated(graph))) {
    Value input = cut.inputs.emplace_back(graph.value(node));
    if (node < first_cotangent) {
      halves.saved_inputs.push_back(node);
    } else {
      const std::string name = fmt::format("{}{}", primitive(graph[node].op).name,
                                           halves.forward.outputs.size() - trace.outputs.size());
      halves.forward.outputs.push_back(input);
      halves.forward.output_names.push_back(name);
      input = make_input(name, input.dtype(), input.shape());
    }
    halves.backward.inputs.push_back(input);
  }
  halves.backward.outputs = instantiate(cut, halves.backward.inputs, {});
  for (int input = first_cotangent; input < graph.input_count(); ++input)
    halves.backward.inputs.push_back(graph.value(input));
  return halves;
}

}  // namespace fusewright::detail
