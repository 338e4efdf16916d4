// A tangent's loop repeats the one that it is the tangent of, and so do the loops of a Jacobian.

#include "graph/loops/open_loop.h"
#include "graph/loops/passes.h"
#include "graph/passes/simplify.h"

namespace fusewright::detail {
namespace {

constexpr int most_pairs_tried = 64;

bool may_be_twins(const Graph& graph, int first, int second) {
  const Loop& a = graph[first].loop();
  const Loop& b = graph[second].loop();
  const std::vector<int>& operands = graph.operands(first);
  return a.count == b.count && a.is_reversed == b.is_reversed && a.test == b.test &&
         std::ranges::find_first_of(operands, graph.operands(second)) != operands.end();
}

/// Both bodies, on one step's number and one item of each array.
OpenLoop side_by_side(const Value& first, const Value& second, Value& second_condition) {
  OpenLoop both(first);
  OpenLoop other(second);
  std::vector<std::pair<Value, Value>> shared{{other.step, both.step}};
  for (const OpenLoop::Item& item : other.items) {
    const auto same = std::ranges::find_if(
        both.items, [&](const OpenLoop::Item& one) { return is_same(one.array, item.array); });
    same == both.items.end() ? both.items.push_back(item)
                             : void(shared.emplace_back(item.current, same->current));
  }
  other.set_outputs(other.replaced(other.outputs(), shared));
  both.state.insert(both.state.end(), other.state.begin(), other.state.end());
  both.stacked.insert(both.stacked.end(), other.stacked.begin(), other.stacked.end());
  second_condition = other.condition;
  return both;
}

/// Takes state that starts equal to stay so, until a step shows otherwise. Returns, for each, the
/// first that it equals, and simplifies `roots` on that footing. They begin with the next state.
std::vector<int> equal_state(const OpenLoop& loop, Values& roots) {
  const int count = static_cast<int>(loop.state.size());
  const auto refined = [&](const std::vector<int>& classes, const Values& values) {
    std::map<std::pair<int, const Node*>, int> firsts;
    return mapped(sequence(count), [&](int i) {
      return firsts.try_emplace({classes[i], &Node::of(values[i])}, i).first->second;
    });
  };
  std::vector<int> classes =
      refined(std::vector(count, 0), mapped(loop.state, &OpenLoop::State::start));
  while (true) {
    const auto pairs = mapped(sequence(count), [&](int i) {
      return std::pair(loop.state[i].current, loop.state[classes[i]].current);
    });
    const auto simplest = make_simplifier();
    Values found = loop.remade(loop.replaced(roots, pairs), [&](const Value& original, Node node) {
      return loop.is_new(original) && node.op != Op::input ? simplest(std::move(node)) : original;
    });
    if (classes == std::exchange(classes, refined(classes, found))) {
      roots = std::move(found);
      return classes;
    }
  }
}

std::optional<Graph> merged(const Graph& graph, int first, int second) {
  Value other_condition;
  OpenLoop both = side_by_side(graph.value(first), graph.value(second), other_condition);
  Values roots = both.outputs();
  if (both.has_test()) roots.push_back(other_condition);
  const std::vector<int> classes = equal_state(both, roots);
  if (both.has_test() && !is_same(roots.back(), roots.end()[-2])) return std::nullopt;
  both.set_outputs(roots);

  const Loop& a = graph[first].loop();
  const int first_stacks = a.result_count() - a.state_count;
  const bool shares_state = std::any_of(classes.begin() + a.state_count, classes.end(),
                                        [&](int model) { return model < a.state_count; });
  const auto middle = both.stacked.begin() + first_stacks;
  const bool shares_stack = std::find_first_of(both.stacked.begin(), middle, middle,
                                               both.stacked.end(), is_same) != middle;
  if (!shares_state && !shares_stack) return std::nullopt;

  const Values results = results_of(both.close_for_planning());
  std::map<const Node*, Value> replacements;
  for (const int loop : {first, second}) {
    const int own_state = graph[loop].loop().state_count;
    for (const auto& [position, node] : results_in(graph, loop)) {
      const int stack = position - own_state + (loop == first ? 0 : first_stacks);
      replacements[&graph[node]] =
          position < own_state ? results[classes[position + (loop == first ? 0 : a.state_count)]]
                               : results[both.state.size() + stack];
    }
  }
  return with_replacements(graph, replacements);
}

}  // namespace

std::optional<Graph> merge_twin_loops(const Graph& graph) {
  int tried = 0;
  for (int first = 0; first < graph.size(); ++first) {
    if (!is_open_loop(graph[first])) continue;
    std::vector<bool> follows(graph.size());
    follows[first] = true;
    for (int node = first + 1; node < graph.size() && tried < most_pairs_tried; ++node) {
      follows[node] = std::ranges::any_of(graph.operands(node), [&](int x) { return follows[x]; });
      if (follows[node] || !is_open_loop(graph[node]) || !may_be_twins(graph, first, node))
        continue;
      ++tried;
      if (std::optional<Graph> result = merged(graph, first, node)) return result;
    }
  }
  return std::nullopt;
}

}  // namespace fusewright::detail
