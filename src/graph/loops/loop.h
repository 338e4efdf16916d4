#pragma once

// The one primitive behind `scan`, `fori_loop`, `while_loop`, `cond` and `checkpoint`.

#include <fmt/format.h>
#include <fusewright/detail/transforms.h>

#include "graph/graph.h"
#include "graph/scalar.h"
#include "graph/shape.h"

namespace fusewright::detail {

/// Which steps a loop takes.
struct Stepping {
  /// What a false condition does. A step that is not taken keeps the state, and stacks zeros.
  ///
  /// A condition with axes holds if any of its elements does. They are the first axes of the state,
  /// and it only spares work: the body itself leaves alone the rows for which it is false.
  enum class Test : std::uint8_t { none, stops, skips };

  /// The count of a loop that only its condition ends. It stacks nothing.
  static constexpr std::int64_t endless = std::int64_t{1} << 53;

  Dim count = 1;
  /// The steps then count down.
  bool is_reversed = false;
  Test test = Test::none;
  /// It has one step, and exists only so that its derivative computes that again.
  bool is_checkpoint = false;
  /// Once that is settled, why it runs around kernels and not inside one.
  std::string why_nested = {};

  bool is_endless() const { return count.is_constant() && count.value() == endless; }
  bool is_single() const { return count.is_constant() && count.value() == 1; }
  bool has_test() const { return test != Test::none; }
};

/// A `loop` node's operands are the first state, the arrays that have an *item* for each step, and
/// the values that the body captures. Its results are the last state, and then the stacks.
struct Loop : Stepping {
  int state_count = 0;
  int item_count = 0;
  /// From the step's number and one value for each operand, to the next state, what is stacked, and
  /// last any condition.
  Trace body = {};
  /// If set, this is one kernel, in which each of so many rows takes the loops of the body by
  /// itself. Its own results are just the body's outputs.
  std::optional<Dim> rows = {};
  /// Where an array has several runs of axes that could be those rows, they are the last.
  bool rows_come_last = false;

  int result_count() const { return static_cast<int>(body.outputs.size()) - (has_test() ? 1 : 0); }
  int first_captured() const { return state_count + item_count; }
};

/// Whether the node is a loop that is not yet part of a kernel.
inline bool is_open_loop(const Node& node) { return is_loop(node) && !node.loop().rows; }

Value make_loop(Loop loop, Values operands);
Value result_of(const Value& loop, int position);
Values results_of(const Value& loop);

/// By position, the nodes that are results of one of a graph's loops.
std::multimap<int, int> results_in(const Graph& graph, int loop);

/// A copy in which `change` gives the results of each loop, from its number and its form on the new
/// operands. It need give only those that the graph uses.
Graph with_loops_changed(const Graph& graph,
                         const std::function<Values(int, const Value&)>& change);

/// Whether running it could report a bad index, or never end.
bool may_fail(const Node& node);

}  // namespace fusewright::detail
