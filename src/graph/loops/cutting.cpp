// A backward loop starts each step from the state that the forward one saved. Saving other values
// can take fewer bytes, and spare it the costly work.

#include "graph/loops/open_loop.h"
#include "graph/loops/passes.h"
#include "graph/node_map.h"
#include "graph/passes/min_cut.h"
#include "graph/passes/simplify.h"

namespace fusewright::detail {
namespace {

/// The loop whose stack is one of the items of this one, if there is one.
std::optional<int> loop_that_feeds(const Graph& graph, int later) {
  const Loop& loop = graph[later].loop();
  for (int i = loop.state_count; i < loop.first_captured(); ++i) {
    const int array = graph.operands(later)[i];
    if (graph[array].op != Op::result) continue;
    const int source = graph.operands(array).front();
    if (is_open_loop(graph[source]) &&
        graph[array].size().value() >= graph[source].loop().state_count)
      return source;
  }
  return std::nullopt;
}

class Cutter {
 public:
  Cutter(const Graph& graph, int earlier, int later)
      : graph_(graph),
        earlier_(earlier),
        later_(later),
        forward_(graph.value(earlier)),
        backward_(graph.value(later)),
        order_(backward_.walk(backward_.outputs())) {
    forward_.set_outputs(forward_.remade(forward_.outputs(), [&](const Value& original, Node node) {
      Value value =
          forward_.is_new(original) && node.op != Op::input ? simplest_(std::move(node)) : original;
      is_in_forward_[value] = true;
      return value;
    }));
    find_twins();
  }

  std::optional<Graph> run() {
    // A step that one loop leaves out holds zeros, which the other must not take for values.
    if (forward_.has_test() && !(backward_.has_test() && forward_.condition.ndim() == 0 &&
                                 twins_[backward_.condition].defined() &&
                                 is_same(twins_[backward_.condition], forward_.condition)))
      return std::nullopt;
    Values saved = minimum_cut();
    std::erase_if(saved, [](const Value& x) { return Node::of(x).op == Op::input; });
    if (saved.empty()) return std::nullopt;

    const std::size_t first = forward_.state.size() + forward_.stacked.size();
    for (const Value& x : saved) forward_.stacked.push_back(twins_[x]);
    const Values stacks = results_of(forward_.close_for_planning());
    std::vector<std::pair<Value, Value>> items;
    for (const Value& x : saved)
      items.emplace_back(x, backward_.add_item(stacks[first + items.size()]));
    backward_.set_outputs(backward_.replaced(backward_.outputs(), items));
    const Values gradients = results_of(backward_.close_for_planning());

    std::map<const Node*, Value> replacements;
    for (const auto& [position, node] : results_in(graph_, earlier_))
      replacements[&graph_[node]] = stacks[position];
    for (const auto& [position, node] : results_in(graph_, later_))
      replacements[&graph_[node]] = gradients[position];
    return with_replacements(graph_, replacements);
  }

 private:
  void find_twins() {
    twins_[backward_.step] = forward_.step;
    for (const auto& [array, current] : backward_.items) {
      const Node& source = Node::of(array);
      if (source.op == Op::result && is_same(source.operands.front(), graph_.value(earlier_))) {
        const std::int64_t stack = source.size().value() - std::ssize(forward_.state);
        if (stack >= 0) twins_[current] = forward_.stacked[stack];
        is_stored_[current] = stack >= 0;
      }
      for (const OpenLoop::Item& own : forward_.items) {
        if (is_same(own.array, array)) twins_[current] = own.current;
      }
    }
    for (const Value& value : order_) {
      Node node = Node::of(value);
      if (!backward_.is_new(value)) twins_[value] = value;
      if (!backward_.is_new(value) || node.op == Op::input) continue;
      node.operands = mapped(node.operands, [&](const Value& x) { return twins_[x]; });
      if (!std::ranges::all_of(node.operands, &Value::defined)) continue;
      const Value twin = simplest_(std::move(node));
      if (is_in_forward_[twin]) twins_[value] = twin;
    }
  }

  static bool is_costly(const Node& node) {
    return is_linear_algebra(node.op) || node.op == Op::argsort;
  }

  Values minimum_cut() {
    NodeMap<int> numbers;
    const int source = 2 * static_cast<int>(order_.size());
    const int sink = source + 1;
    FlowNetwork network(sink + 1);
    for (int number = 0; const Value& value : order_) {
      const Node& node = Node::of(value);
      // A node is the edge from this vertex to the next, and cutting that saves it.
      const int entry = numbers[value] = 2 * number++;
      if (!backward_.is_new(value)) continue;
      const bool has_twin = twins_[value].defined();
      for (const Value& operand : node.operands)
        network.connect(numbers[operand] + 1, has_twin ? entry : sink);
      if (!has_twin) continue;
      // Where the bytes are equal, a later value spares some work.
      network.connect(entry, entry + 1, 16 * example_bytes(node) + (is_stored_[value] ? 1 : 0));
      if (is_stored_[value] || is_costly(node)) network.connect(source, entry);
    }
    for (const Value& output : backward_.outputs()) network.connect(numbers[output] + 1, sink);
    const std::vector<bool> is_early = network.source_side(source, sink);
    Values saved = order_;
    std::erase_if(
        saved, [&](const Value& x) { return !is_early[numbers[x]] || is_early[numbers[x] + 1]; });
    return saved;
  }

  const Graph& graph_;
  int earlier_;
  int later_;
  OpenLoop forward_;
  OpenLoop backward_;
  Values order_;
  std::function<Value(Node)> simplest_ = make_simplifier();
  NodeMap<bool> is_in_forward_;
  /// For a value of the backward step, the equal one in the forward step.
  NodeMap<Value> twins_;
  NodeMap<bool> is_stored_;
};

}  // namespace

Graph cut_between_loops(Graph graph) {
  // A cut keeps the loops and their order, but not the numbers of their nodes.
  for (int done = 0, later = 0, seen = 0; later < graph.size(); ++later) {
    if (!is_open_loop(graph[later]) || seen++ < done) continue;
    ++done;
    const std::optional<int> earlier = loop_that_feeds(graph, later);
    const std::optional<Graph> cut = earlier ? Cutter(graph, *earlier, later).run() : std::nullopt;
    if (!cut) continue;
    graph = simplify(*cut);
    later = -1;
    seen = 0;
  }
  return tidy_loops(std::move(graph));
}

}  // namespace fusewright::detail
