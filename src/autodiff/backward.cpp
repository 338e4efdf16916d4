#include "autodiff/backward.h"

#include <fusewright/ops.h>

#include <unordered_set>

#include "graph/simplify.h"

namespace fusewright::detail {

BackwardTrace backward_of(const Trace& forward, std::size_t argument_count) {
  std::vector<Value> cotangents;
  for (std::size_t i = 0; i < forward.outputs.size(); ++i) {
    const Value& output = forward.outputs[i];
    cotangents.push_back(
        make_input("grad_" + forward.output_names[i], output.dtype(), output.shape()));
  }
  const std::span<const Value> arguments = std::span(forward.inputs).first(argument_count);
  std::vector<Value> differentiable;
  for (const Value& argument : arguments) {
    if (is_floating(argument.dtype())) differentiable.push_back(argument);
  }
  const std::vector<Value> found = gradients(forward.outputs, differentiable, cotangents);

  Trace whole{forward.inputs, {}, {}};
  whole.inputs.insert(whole.inputs.end(), cotangents.begin(), cotangents.end());
  auto next = found.begin();
  for (const Value& argument : arguments) {
    whole.outputs.push_back(is_floating(argument.dtype()) ? *next++ : zeros_like(argument));
    whole.output_names.push_back("grad_" + Node::of(argument).name());
  }

  // Simplifying first shows which inputs are really read.
  const Graph graph = simplify(Graph(whole));
  std::unordered_set<int> read;
  for (int node = 0; node < graph.size(); ++node)
    read.insert(graph.operands(node).begin(), graph.operands(node).end());
  BackwardTrace backward{{{}, {}, whole.output_names}, {}};
  for (int input = 0; input < graph.input_count(); ++input) {
    const bool is_cotangent = input >= std::ssize(forward.inputs);
    if (!is_cotangent && !read.contains(input)) continue;
    if (!is_cotangent) backward.saved.push_back(input);
    backward.trace.inputs.push_back(graph.value(input));
  }
  for (const int output : graph.outputs()) backward.trace.outputs.push_back(graph.value(output));
  return backward;
}

}  // namespace fusewright::detail
