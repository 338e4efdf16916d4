// Rewrites the state that only adds up a term from each step, as a backward loop's does.

#include <fusewright/ops.h>

#include "fuser/loops/loops.h"
#include "fuser/lower/row_loops.h"
#include "graph/node_map.h"
#include "graph/operations/promotion.h"
#include "graph/passes/simplify.h"

namespace fusewright::detail {
namespace {

/// A total of the steps' terms, once the totals of some larger terms are known.
class RowTotals {
 public:
  explicit RowTotals(OpenLoop& loop) : loop_(loop) {}

  /// Whether a linear path leads from the term to a sum over many rows.
  bool joins_rows(const Value& term, int depth = 0) const {
    constexpr int deepest = 12;
    const Node& node = Node::of(term);
    if (!loop_.is_new(term) || depth == deepest) return false;
    if (is_long(node)) return true;
    return is_linear(node) && std::ranges::any_of(node.operands, [&](const Value& x) {
             return joins_rows(x, depth + 1);
           });
  }

  /// Adds state to the loop. Returns what makes the total from the loop's results.
  std::function<Value(const Values&)> total_of(const Value& term) {
    const Node& node = Node::of(term);
    if (!joins_rows(term)) {
      const std::size_t position = loop_.state.size();
      const Value so_far = loop_.add_state(make_constant({}, node.dtype, node.shape));
      loop_.state.back().next = so_far + term;
      return [position](const Values& results) { return results[position]; };
    }
    if (node.op == Op::matmul) {
      const auto terms =
          total_of(expand_dims(node.operands[0], -1) * expand_dims(node.operands[1], -3));
      return [terms](const Values& results) { return sum(terms(results), -2); };
    }
    const auto parts = mapped(node.operands, [&](const Value& x) { return total_of(x); });
    return [parts, node](const Values& results) {
      Node outside = node;
      outside.operands = mapped(parts, [&](const auto& part) { return part(results); });
      return Node::make(std::move(outside));
    };
  }

 private:
  static bool is_long(const Node& node) {
    if ((node.op != Op::sum && node.op != Op::matmul) || is_half(node.dtype)) return false;
    return magnitude(terms_of(node)) > most_row_terms;
  }

  static bool is_linear(const Node& node) {
    constexpr std::array linear{Op::add,    Op::sub,     Op::neg,       Op::sum,
                                Op::concat, Op::reshape, Op::transpose, Op::slice};
    return std::ranges::count(linear, node.op) > 0 && !is_half(node.dtype);
  }

  OpenLoop& loop_;
};

/// The scatter into zeros that `x` is, or is a reshape of.
const Node* sparse_term(const Value& x) {
  const Node& node = Node::of(x);
  const Node& scatter = node.op == Op::reshape ? Node::of(node.operands.front()) : node;
  if (scatter.op != Op::scatter_add) return nullptr;
  const Node& array = Node::of(scatter.operands.front());
  if (array.op == Op::constant) return array.constant().bits == 0 ? &scatter : nullptr;
  return array.op == Op::scatter_add && sparse_term(scatter.operands.front()) != nullptr ? &scatter
                                                                                         : nullptr;
}

Value added_to(const Value& total, const Node& scatter) {
  Node node = scatter;
  const Node& array = Node::of(node.operands.front());
  node.operands.front() =
      array.op == Op::constant ? reshape_to(total, node.shape) : added_to(total, array);
  return Node::make(std::move(node));
}

}  // namespace

std::optional<Values> with_totals_by_row(const Value& node) {
  OpenLoop loop(node);
  NodeMap<int> uses;
  for (const Value& output : loop.outputs()) ++uses[output];
  for (const Value& value : loop.walk(loop.outputs())) {
    for (const Value& operand : Node::of(value).operands)
      uses[operand] += loop.is_new(value) ? 1 : 0;
  }
  const std::size_t count = loop.state.size();
  RowTotals rows(loop);
  std::map<std::size_t, std::function<Value(const Values&)>> totals;
  for (std::size_t i = 0; i < count; ++i) {
    const OpenLoop::State one = loop.state[i];
    const Node& next = Node::of(one.next);
    if (next.op != Op::add || uses[one.current] != 1 || uses[one.next] != 1 ||
        !is_same(next.operands.front(), one.current) || !rows.joins_rows(next.operands.back()) ||
        (loop.has_test() && loop.condition.ndim() > 0))
      continue;
    totals[i] = rows.total_of(next.operands.back());
    loop.state[i].next = one.current;
  }
  if (totals.empty()) return std::nullopt;
  const Values all = results_of(loop.close_for_planning());
  Values results = all;
  for (const auto& [position, total] : totals)
    results[position] = loop.state[position].start + total(all);
  results.erase(results.begin() + static_cast<std::ptrdiff_t>(count),
                results.begin() + std::ssize(loop.state));
  return results;
}

Graph with_sparse_totals(const Graph& graph) {
  if (!graph.has(is_scatter)) return graph;
  return rebuilt(simplify(graph), [](int /*number*/, Node node) {
    for (const int side : {1, 0}) {
      const Node* scatter = node.op == Op::add ? sparse_term(node.operands[side]) : nullptr;
      if (scatter != nullptr)
        return reshape_to(added_to(node.operands[1 - side], *scatter), node.shape);
    }
    return Node::make(std::move(node));
  });
}

}  // namespace fusewright::detail
