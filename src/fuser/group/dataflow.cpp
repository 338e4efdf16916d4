#include "fuser/group/dataflow.h"

#include <algorithm>

#include "kernel/strided.h"

namespace fusewright::detail {
namespace {

/// Bounds the work that each reader of a repeated node takes on.
constexpr int max_repeated_nodes = 32;

bool moves_operand(const Node& node, int position) {
  return node.kind() == Kind::view && node.op != Op::reshape &&
         (node.op != Op::gather || position == 0);
}

/// Whether a view may ask for the same element of an operand many times.
bool rereads(const Node& view, const Node& operand) {
  return view.op == Op::broadcast || view.op == Op::windows ||
         example_bytes(view) > (view.op == Op::concat ? 2 : 1) * example_bytes(operand);
}

/// Finds the elementwise nodes that no member reads element for element, and that are cheap or
/// would still be computed only once. Repeating them saves a kernel and a temporary.
std::vector<bool> find_repeatable(const Graph& graph, const std::vector<bool>& is_kept) {
  constexpr int nobody = -1;
  constexpr int many = -2;
  // The one member or view that asks for each node's elements.
  std::vector<int> asker(graph.size(), nobody);
  std::vector<bool> read_directly = is_kept;
  std::vector<bool> repeatable(graph.size());
  for (int node = graph.size() - 1; node >= 0; --node) {
    const Node& self = graph[node];
    // A single element is computed once, ahead of the loops, so its cost does not matter.
    repeatable[node] = !read_directly[node] && self.kind() == Kind::elementwise &&
                       (is_cheap(self.op) || asker[node] >= 0 || element_count(self.shape) == 1);
    const bool is_member = !repeatable[node] && self.kind() != Kind::view;
    for (int position = 0; const int operand : graph.operands(node)) {
      const bool moves = moves_operand(self, position++);
      const bool stays_one_to_one = !moves || self.op == Op::transpose;
      if (is_member || (read_directly[node] && stays_one_to_one)) read_directly[operand] = true;
      const bool asks_for_itself = is_member || (moves && asker[node] != many);
      int asking = asks_for_itself ? node : asker[node];
      if (moves && rereads(self, graph[operand])) asking = many;
      asker[operand] = asker[operand] == nobody || asker[operand] == asking ? asking : many;
    }
  }
  return repeatable;
}

/// Turns a walk from the operand of `view` into one from the view itself.
std::optional<Loops> through(const Node& view, const Shape& operand_shape, Loops walk) {
  const std::optional<std::vector<Frame>> pieces = walk.cut(0, operand_shape);
  if (!pieces) return std::nullopt;
  if (view.op == Op::windows) return std::nullopt;
  std::vector<Frame> moved = *pieces;
  for (int axis = 0; axis < std::ssize(moved); ++axis) {
    if (view.op == Op::transpose) {
      moved[axis] = (*pieces)[view.axes()[axis]];
      continue;
    }
    if (view.op == Op::broadcast
            ? operand_shape[axis] == view.shape[axis]
            : axis != (view.op == Op::slice ? view.stride().axis : view.along().axis))
      continue;
    // The source must be the same all along an axis whose elements move.
    if (std::ranges::find_first_of(moved[axis], walk.frames[1]) != moved[axis].end())
      return std::nullopt;
    moved[axis] = walk.add(view.shape[axis]);
  }
  walk.frames[0] = joined(moved);
  walk.tidy();
  return walk;
}

void mark_kept(const Graph& graph, Dataflow& flow) {
  for (const int output : graph.outputs()) flow.is_kept[holder_of(graph, output)] = true;
  for (int node = 0; node < graph.size(); ++node) {
    if (is_nested(graph[node])) flow.is_kept[node] = true;
    if (is_linear_algebra(graph[node].op) || is_nested(graph[node])) {
      for (const int operand : graph.operands(node))
        flow.is_kept[array_behind(graph, operand)] = true;
    }
    // Finding the end of a run reads several of a sorted scatter's indices.
    if (graph[node].op == Op::scatter_add && graph[node].along().is_sorted)
      flow.is_kept[array_behind(graph, graph.operands(node)[1])] = true;
    if (is_scatter(graph[node])) {
      // A copy holds what was read from the array. A GPU gathers the updates in sorted order.
      int updates = graph.operands(node)[2];
      if (graph[updates].op == Op::gather) updates = graph.operands(updates).front();
      for (const int held : {updates, array_behind(graph, graph.operands(node)[1])}) {
        if (graph[held].op == Op::copy) flow.is_kept[held] = true;
      }
    }
    if (graph[node].op != Op::assemble && graph[node].op != Op::argsort) continue;
    for (const int operand : graph.operands(node)) {
      flow.is_kept[operand] = true;
      flow.container[operand] = node;
    }
  }
}

}  // namespace

Dataflow trace_dataflow(const Graph& graph, bool repeat_cheap_work) {
  const auto count = static_cast<std::size_t>(graph.size());
  Dataflow flow{std::vector<bool>(count), std::vector<bool>(count),
                std::vector<std::vector<Source>>(count), std::vector<int>(count),
                std::vector<int>(count)};
  mark_kept(graph, flow);
  const std::vector<bool> repeatable = find_repeatable(graph, flow.is_kept);
  std::vector<int> weight(count);
  for (int node = 0; node < graph.size(); ++node) {
    const Node& self = graph[node];
    std::vector<Source>& sources = flow.sources[node];
    flow.cost[node] = primitive(self.op).cost;
    weight[node] = flow.cost[node] > 0 ? 1 : 0;
    for (int position = 0; const int operand : graph.operands(node)) {
      const std::size_t first = sources.size();
      if (flow.is_member[operand] || graph[operand].op == Op::input) {
        sources.push_back({operand, Loops::over(graph[operand].shape, 2)});
      } else {
        std::ranges::copy(flow.sources[operand], std::back_inserter(sources));
        weight[node] += weight[operand];
        flow.cost[node] += flow.cost[operand];
      }
      if (!moves_operand(self, position++)) continue;
      for (Source& source : std::span(sources).subspan(first)) {
        if (source.walk) source.walk = through(self, graph[operand].shape, *source.walk);
      }
    }
    std::ranges::stable_sort(sources, {}, &Source::node);
    sources.erase(std::ranges::unique(sources).begin(), sources.end());
    const bool is_small = weight[node] <= max_repeated_nodes;
    const bool is_repeated = self.kind() == Kind::view
                                 ? is_small || primitive(self.op).cost == 0
                                 : repeat_cheap_work && repeatable[node] && is_small;
    flow.is_member[node] = self.kind() != Kind::leaf && !is_repeated;
  }
  return flow;
}

}  // namespace fusewright::detail
