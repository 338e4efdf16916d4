// Finds the rows of a loop, and what shares its kernel.

#include <set>

#include "fuser/loops/loops.h"
#include "fuser/lower/row_loops.h"
#include "graph/passes/instantiate.h"

namespace fusewright::detail {
namespace {

/// The counts of rows that the loop's largest array suggests, from the most.
std::vector<Dim> possible_rows(const Loop& loop) {
  const auto size_of_array = [](const Value& x) { return magnitude(element_count(x.shape())); };
  const Shape& shape = std::ranges::max_element(loop.body.outputs, {}, size_of_array)->shape();
  std::vector<Dim> counts{1};
  for (auto first = shape.begin(); first != shape.end(); ++first) {
    for (auto end = first + 1; end <= shape.end(); ++end) {
      const Dim rows = element_count({first, end});
      if (std::ranges::count(counts, rows) == 0) counts.push_back(rows);
    }
  }
  std::erase_if(counts, [&](const Dim& rows) { return !split_by_rows(shape, rows, false); });
  std::ranges::stable_sort(counts, std::greater(), magnitude);
  return counts;
}

bool is_row_work(const Node& node) {
  if (node.kind() == Kind::view) return node.op != Op::windows;
  if (node.kind() != Kind::reduction && node.op != Op::matmul)
    return node.kind() == Kind::elementwise;
  return magnitude(terms_of(node)) <= most_row_terms;
}

bool is_stack(const Graph& graph, int node) {
  if (graph[node].op != Op::result) return false;
  const Node& loop = graph[graph.operands(node).front()];
  return is_open_loop(loop) && graph[node].size().value() >= loop.loop().state_count;
}

/// The nodes of one kernel, around its last loop.
class Cluster {
 public:
  /// Without `is_greedy`, it has just that loop and the views that it reads.
  Cluster(const Graph& graph, int last, bool is_greedy, const Target& target)
      : graph_(graph), last_(last), is_inside_(graph.size()), is_used_outside_(graph.size()) {
    is_inside_[last] = true;
    if (is_greedy) add_feeding_loops();
    add_work(is_greedy, target);
    find_inputs();
  }

  /// Nothing if no result that is wanted has these rows.
  std::optional<Loop> kernel(const Dim& rows, bool rows_come_last) {
    results_.clear();
    for (int node = 0; node < graph_.size(); ++node) {
      if (graph_[node].op != Op::result || !is_used_outside_[node]) continue;
      const int loop = graph_.operands(node).front();
      if (!is_inside_[loop] || feeds_input_[loop]) continue;
      // What all rows share is left to a loop of its own, since there may be no rows.
      const Value& inside = graph_[loop].loop().body.outputs[graph_[node].size().value()];
      const std::optional<RowSplit> split = split_by_rows(inside.shape(), rows, rows_come_last);
      if (rows == 1 || !split || split->has_rows) results_.push_back(node);
    }
    if (std::ranges::none_of(results_,
                             [&](int node) { return graph_.operands(node).front() == last_; }))
      return std::nullopt;

    Loop whole;
    whole.rows = rows;
    whole.rows_come_last = rows_come_last;
    std::map<int, Value> copies;
    whole.body.inputs = {make_input("step", i64, {}, true)};
    for (const int node : inputs_) {
      const Node& array = graph_[node];
      copies[node] =
          whole.body.inputs.emplace_back(make_input("", array.dtype, array.shape, array.weak));
    }
    for (int number = 0; number < graph_.size(); ++number) {
      if (!is_inside_[number] && !std::ranges::binary_search(results_, number)) continue;
      Node node = graph_[number];
      node.operands =
          mapped(graph_.operands(number), [&](int operand) { return copies.at(operand); });
      copies[number] = Node::make(std::move(node));
    }
    whole.body.outputs = mapped(results_, [&](int node) { return copies.at(node); });
    return whole;
  }

  /// With the kernel that was made last.
  Graph graph_with(Loop whole) const {
    const LabelScope label(graph_[last_].label);
    const Value call =
        make_loop(std::move(whole), mapped(inputs_, [&](int node) { return graph_.value(node); }));
    std::map<const Node*, Value> replacements;
    for (int position = 0; const int node : results_)
      replacements[&graph_[node]] = result_of(call, position++);
    return with_replacements(graph_, replacements);
  }

 private:
  void add_feeding_loops() {
    std::vector<bool> leads_to_item(graph_.size());
    for (int node = last_; node >= 0; --node) {
      const std::vector<int>& operands = graph_.operands(node);
      if (is_inside_[node]) {
        const Loop& loop = graph_[node].loop();
        for (int i = loop.state_count; i < loop.first_captured(); ++i)
          leads_to_item[operands[i]] = true;
      } else if (leads_to_item[node] && is_stack(graph_, node)) {
        is_inside_[operands.front()] = true;
      } else if (leads_to_item[node] && is_row_work(graph_[node])) {
        for (const int operand : operands) leads_to_item[operand] = true;
      }
    }
  }

  void add_work(bool is_greedy, const Target& target) {
    std::vector<bool> follows_loop = is_inside_;
    for (int node = 0; node < graph_.size(); ++node) {
      for (const int operand : graph_.operands(node)) {
        if (follows_loop[operand] && (is_row_work(graph_[node]) || graph_[node].op == Op::result))
          follows_loop[node] = true;
      }
    }
    std::vector<bool> is_used_inside(graph_.size());
    for (const int output : graph_.outputs()) is_used_outside_[output] = true;
    for (int number = graph_.size() - 1; number >= 0; --number) {
      const Node& node = graph_[number];
      const bool is_free = (node.kind() == Kind::leaf && node.op != Op::input) ||
                           (node.kind() == Kind::view && is_row_work(node));
      const bool is_better_inside =
          node.kind() == Kind::elementwise &&
          (!is_used_outside_[number] || example_bytes(node) >= target.last_cache_bytes);
      if (is_used_inside[number] &&
          (is_free || follows_loop[number] || (is_greedy && is_better_inside)))
        is_inside_[number] = true;
      // A loop's results come from the kernel, but all else is computed again for other users.
      const bool stays = !is_inside_[number] || (is_used_outside_[number] && !is_loop(node));
      for (const int operand : graph_.operands(number)) {
        if (is_inside_[number]) is_used_inside[operand] = true;
        if (stays) is_used_outside_[operand] = true;
      }
    }
  }

  void find_inputs() {
    std::set<int> inputs;
    for (int node = 0; node < graph_.size(); ++node) {
      for (const int operand : graph_.operands(node)) {
        if (is_inside_[node] && !is_inside_[operand]) inputs.insert(operand);
      }
    }
    inputs_.assign(inputs.begin(), inputs.end());
    feeds_input_.resize(graph_.size());
    for (int node = graph_.size() - 1; node >= 0; --node) {
      if (!feeds_input_[node] && !inputs.contains(node)) continue;
      for (const int operand : graph_.operands(node)) feeds_input_[operand] = true;
    }
  }

  const Graph& graph_;
  int last_;
  std::vector<bool> is_inside_;
  std::vector<bool> is_used_outside_;
  /// Such a loop runs ahead of the kernel, and again within it to fill the tapes.
  std::vector<bool> feeds_input_;
  std::vector<int> inputs_;
  std::vector<int> results_;
};

}  // namespace

std::variant<Graph, std::string> into_kernel(const Graph& graph, int loop, const Target& target) {
  const Loop& own = graph[loop].loop();
  // One step has no state to keep in registers, and its work fuses better as a plan.
  if (own.is_single()) return "it has one step";
  std::string reason = "its arrays are too large for a row";
  for (const bool is_greedy : {true, false}) {
    Cluster cluster(graph, loop, is_greedy, target);
    for (const Dim& rows : possible_rows(own)) {
      for (const bool rows_come_last : {false, true}) {
        const auto is_ambiguous = [&](const Value& x) {
          return std::ranges::count(x.shape(), rows) > 1;
        };
        if (rows_come_last && std::ranges::none_of(own.body.outputs, is_ambiguous)) continue;
        std::optional<Loop> whole = cluster.kernel(rows, rows_come_last);
        if (!whole) continue;
        reason = obstacle_to_kernel(*whole);
        if (reason.empty()) return cluster.graph_with(std::move(*whole));
      }
    }
  }
  return reason;
}

}  // namespace fusewright::detail
