#include "fuser/dataflow.h"

#include <algorithm>

#include "graph/shape.h"

namespace fusewright::detail {
namespace {

/// Bounds the work that each reader of a repeated node takes on.
constexpr int max_repeated_nodes = 32;

bool moves_elements(Op op) { return op == Op::broadcast || op == Op::slice; }

/// Finds the elementwise nodes that no member reads element for element. They could share a kernel
/// with none of their readers, so repeating them saves a kernel and a temporary.
std::vector<bool> find_repeatable(const Graph& graph, const std::vector<bool>& is_output) {
  std::vector<bool> read_aligned = is_output;
  std::vector<bool> repeatable(graph.size());
  for (int node = graph.size() - 1; node >= 0; --node) {
    const Node& self = graph[node];
    // A single element is computed once, ahead of the loops, so its cost does not matter.
    repeatable[node] = !read_aligned[node] && self.kind() == Kind::elementwise &&
                       (is_cheap(self.op) || element_count(self.shape) == 1);
    if (repeatable[node] || moves_elements(self.op) ||
        (self.op == Op::reshape && !read_aligned[node]))
      continue;
    for (const int operand : graph.operands(node)) read_aligned[operand] = true;
  }
  return repeatable;
}

}  // namespace

Dataflow trace_dataflow(const Graph& graph, bool repeat_cheap_work) {
  const auto count = static_cast<std::size_t>(graph.size());
  Dataflow flow{std::vector<bool>(count), std::vector<bool>(count),
                std::vector<std::vector<Source>>(count)};
  for (const int output : graph.outputs()) flow.is_output[holder_of(graph, output)] = true;
  const std::vector<bool> repeatable = find_repeatable(graph, flow.is_output);
  std::vector<int> weight(count);
  for (int node = 0; node < graph.size(); ++node) {
    const Node& self = graph[node];
    std::vector<Source>& sources = flow.sources[node];
    weight[node] = self.kind() == Kind::elementwise ? 1 : 0;
    for (const int operand : graph.operands(node)) {
      if (flow.is_member[operand] || graph[operand].op == Op::input) {
        sources.push_back({operand, true});
      } else {
        std::ranges::copy(flow.sources[operand], std::back_inserter(sources));
        weight[node] += weight[operand];
      }
    }
    for (Source& source : sources) source.aligned = source.aligned && !moves_elements(self.op);
    std::ranges::sort(sources);
    sources.erase(std::ranges::unique(sources).begin(), sources.end());
    const bool is_repeated =
        repeat_cheap_work && repeatable[node] && weight[node] <= max_repeated_nodes;
    flow.is_member[node] = self.kind() != Kind::leaf && self.kind() != Kind::view && !is_repeated;
  }
  return flow;
}

}  // namespace fusewright::detail
