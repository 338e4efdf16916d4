#include <set>

#include "graph/loops/open_loop.h"
#include "graph/loops/passes.h"
#include "graph/node_map.h"
#include "graph/passes/simplify.h"
#include "process/interrupt.h"

namespace fusewright::detail {
namespace {

/// Each round passes on what the one before found, from a loop to those that it reads.
constexpr int most_tidying_rounds = 12;
/// In elements times their cost. A smaller branch is quicker to compute than to decide on.
constexpr std::int64_t least_branch_work = 1000;

Graph tidied_once(const Graph& graph);

bool is_small_and_safe(const Loop& loop) {
  std::int64_t work = 0;
  for (const Value& value : topological_order(loop.body.outputs, computed_from)) {
    const Node& node = Node::of(value);
    if (node.op == Op::wrap_index || node.kind() == Kind::fixed) return false;
    work +=
        std::min(magnitude(element_count(node.shape)), least_branch_work) * primitive(node.op).cost;
  }
  return work < least_branch_work;
}

/// Which of the state the `roots` need, now or at a later step.
std::vector<bool> needed_state(const OpenLoop& loop, Values roots) {
  NodeMap<int> positions;
  for (int i = 0; i < std::ssize(loop.state); ++i) positions[loop.state[i].current] = i + 1;
  std::vector<bool> is_needed(loop.state.size());
  NodeMap<bool> is_seen;
  while (!roots.empty()) {
    const Value value = std::move(roots.back());
    roots.pop_back();
    if (!loop.is_new(value) || std::exchange(is_seen[value], true)) continue;
    std::ranges::copy(Node::of(value).operands, std::back_inserter(roots));
    if (positions[value] == 0) continue;
    is_needed[positions[value] - 1] = true;
    roots.push_back(loop.state[positions[value] - 1].next);
  }
  return is_needed;
}

Values results_of_no_steps(const Value& loop) {
  const Node& node = Node::of(loop);
  Values results = results_of(loop);
  for (int i = 0; i < std::ssize(results); ++i) {
    results[i] = i < node.loop().state_count
                     ? node.operands[i]
                     : make_constant({}, results[i].dtype(), results[i].shape());
  }
  return results;
}

Value with_tidy_body(const Value& closed) {
  Loop loop = Node::of(closed).loop();
  loop.body = tidied_once(simplify(Graph(loop.body))).trace();
  return make_loop(std::move(loop), Node::of(closed).operands);
}

Values with_only(OpenLoop loop, const std::multimap<int, int>& used) {
  const int state_count = static_cast<int>(loop.state.size());
  Values results(loop.state.size() + loop.stacked.size());
  std::vector<std::pair<Value, Value>> unchanging;
  for (int i = 0; i < state_count; ++i) {
    const auto& [start, current, next] = loop.state[i];
    if (is_same(current, next)) unchanging.emplace_back(current, results[i] = start);
  }
  loop.set_outputs(loop.replaced(loop.outputs(), unchanging));

  const Values stacked = std::exchange(loop.stacked, {});
  Values roots = loop.has_test() ? Values{loop.condition} : Values();
  std::map<int, int> stack_positions;
  for (const auto& [position, node] : used) {
    if (position < state_count) {
      if (!results[position].defined()) roots.push_back(loop.state[position].current);
      continue;
    }
    const Value& value = roots.emplace_back(stacked[position - state_count]);
    const auto same =
        std::ranges::find_if(loop.stacked, [&](const Value& x) { return is_same(x, value); });
    stack_positions[position] = static_cast<int>(same - loop.stacked.begin());
    if (same == loop.stacked.end()) loop.stacked.push_back(value);
  }

  std::vector<int> kept = sequence(state_count);
  std::erase_if(kept, [is_needed = needed_state(loop, roots)](int i) { return !is_needed[i]; });
  loop.state = mapped(kept, [&](int i) { return loop.state[i]; });
  const Values found = results_of(with_tidy_body(loop.close_for_planning()));
  for (std::size_t i = 0; i < kept.size(); ++i) results[kept[i]] = found[i];
  for (const auto& [old, now] : stack_positions) results[old] = found[kept.size() + now];
  return results;
}

Values tidied_loop(const Value& node, const std::multimap<int, int>& used) {
  check_for_interrupt();
  const Loop& own = Node::of(node).loop();
  OpenLoop loop(node);
  const bool is_settled =
      loop.has_test() && Node::of(loop.condition).op == Op::constant && loop.condition.ndim() == 0;
  const bool never_runs = is_settled && Node::of(loop.condition).constant().bits == 0;
  if (is_zero(loop.count) || never_runs) return results_of_no_steps(node);
  if (is_settled && !loop.is_endless()) loop.test = Stepping::Test::none;
  if (loop.is_checkpoint || (loop.is_single() && (is_settled || is_small_and_safe(own))))
    return loop.spelt_out();
  return with_only(std::move(loop), used);
}

Graph tidied_once(const Graph& graph) {
  if (!graph.has(is_open_loop)) return graph;
  Graph tidy = simplify(with_loops_changed(graph, [&](int number, const Value& loop) {
    return tidied_loop(loop, results_in(graph, number));
  }));
  while (const std::optional<Graph> merged = merge_twin_loops(tidy)) tidy = simplify(*merged);
  return tidy;
}

/// The counts of nodes and of their operands, here and in every body.
void add_outline(const Graph& graph, std::vector<std::size_t>& outline) {
  outline.push_back(graph.size());
  for (int node = 0; node < graph.size(); ++node) {
    if (!is_open_loop(graph[node])) continue;
    outline.insert(outline.end(),
                   {graph[node].operands.size(), graph[node].loop().body.outputs.size()});
    add_outline(Graph(graph[node].loop().body), outline);
  }
}

}  // namespace

Graph tidy_loops(Graph graph) {
  std::vector<std::size_t> before;
  for (int round = 0; round < most_tidying_rounds && graph.has(is_open_loop); ++round) {
    graph = tidied_once(graph);
    std::vector<std::size_t> outline;
    add_outline(graph, outline);
    if (outline == std::exchange(before, outline)) break;
  }
  return graph;
}

}  // namespace fusewright::detail
