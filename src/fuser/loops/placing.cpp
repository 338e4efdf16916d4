#include "fuser/loops/loops.h"
#include "graph/loops/passes.h"
#include "graph/passes/simplify.h"

namespace fusewright::detail {
namespace {

bool is_unplaced(const Node& node) { return is_open_loop(node) && node.loop().why_nested.empty(); }

Graph with_reason(const Graph& graph, int loop, const std::string& reason) {
  return rebuilt(graph, [&](int number, Node node) {
    if (number != loop) return Node::make(std::move(node));
    Loop own = node.loop();
    own.why_nested = reason;
    return make_loop(std::move(own), std::move(node.operands));
  });
}

/// Sets the reason of every loop that is in no kernel.
Graph with_reasons(const Graph& graph, const std::string& reason) {
  return with_loops_changed(graph, [&](int /*number*/, const Value& loop) {
    Loop own = Node::of(loop).loop();
    own.why_nested = reason;
    return results_of(make_loop(std::move(own), Node::of(loop).operands));
  });
}

Graph with_each_loop(const Graph& graph,
                     const std::function<std::optional<Values>(const Value&)>& change) {
  bool is_changed = false;
  const Graph changed = with_loops_changed(graph, [&](int /*number*/, const Value& loop) {
    const std::optional<Values> results = change(loop);
    is_changed = is_changed || results;
    return results ? *results : results_of(loop);
  });
  return is_changed ? tidy_loops(simplify(changed)) : graph;
}

/// From the last loop to the first, so that a backward loop can take in its forward one.
Graph with_kernels(Graph graph, const Target& target) {
  while (true) {
    int last = graph.size() - 1;
    while (last >= 0 && !is_unplaced(graph[last])) --last;
    if (last < 0) return graph;
    auto outcome = into_kernel(graph, last, target);
    graph = std::holds_alternative<Graph>(outcome)
                ? tidy_loops(simplify(std::get<Graph>(outcome)))
                : with_reason(graph, last, std::get<std::string>(outcome));
  }
}

}  // namespace

Graph place_loops(Graph graph, const Target& target, bool fuse) {
  graph = tidy_loops(std::move(graph));
  if (!fuse) return with_reasons(cut_between_loops(graph), "fusion is switched off");

  // Totals for each row are worth their memory only if all the loops then fit kernels.
  const Graph by_row = with_each_loop(graph, with_totals_by_row);
  if (by_row.size() != graph.size()) {
    Graph placed = with_kernels(by_row, target);
    if (!placed.has(is_open_loop)) return placed;
  }
  graph = with_kernels(graph, target);
  if (!graph.has(is_open_loop)) return graph;

  graph = cut_between_loops(with_reasons(graph, ""));
  graph = with_each_loop(graph, [&](const Value& x) { return with_products_ahead(x, target); });
  graph = with_each_loop(graph, [&](const Value& x) { return with_sums_afterward(x, target); });
  return with_kernels(graph, target);
}

}  // namespace fusewright::detail
