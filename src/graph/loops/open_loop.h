#pragma once

#include "graph/loops/loop.h"

namespace fusewright::detail {

/// A loop that is being traced or changed. Its body is built on stand-ins for the step's number,
/// the state and the items, and on any other values at all.
struct OpenLoop : Stepping {
  struct State {
    Value start;
    Value current;
    Value next = {};
  };

  struct Item {
    Value array;
    Value current;
  };

  /// Makes a node of the body from the original and its form on the new operands.
  using Remake = std::function<Value(const Value& original, Node)>;

  explicit OpenLoop(Stepping stepping);
  OpenLoop(const Loop& loop, const Values& operands);
  explicit OpenLoop(const Value& loop) : OpenLoop(Node::of(loop).loop(), Node::of(loop).operands) {}

  /// These return the stand-in.
  Value add_state(const Value& start);
  Value add_item(const Value& array);

  /// The next state, what is stacked, and any condition.
  Values outputs() const;
  void set_outputs(const Values& outputs);

  /// Whether a value was made after the loop was begun.
  bool is_new(const Value& x) const { return Node::of(x).serial >= Node::of(step).serial; }
  /// The new values that `roots` reach, and the older ones that those read, in order.
  Values walk(const Values& roots) const;
  /// `roots`, with each of those made again. The older ones come with their old operands.
  Values remade(const Values& roots, const Remake& remake) const;
  /// The same with other values in the places of some.
  Values replaced(const Values& roots, const std::vector<std::pair<Value, Value>>& pairs) const;

  /// The results of a loop of one step, as plain nodes. With a condition, they are selections.
  Values spelt_out() const;

  /// The `loop` node. Work that is the same at every step moves out. The state at each step and
  /// the conditions are stacked too, after all else, for a derivative to use.
  Value close() const;
  /// The same for a simplified graph, which is not differentiated. Constants move in.
  Value close_for_planning() const;

  /// A weak integer, and the oldest of the new values.
  Value step;
  std::vector<State> state;
  std::vector<Item> items;
  Values stacked;
  Value condition;
};

/// The original, if the node has just its operands.
Value unless_same(const Value& original, Node node);

/// Without the first axis, whose size is 1.
Value sole_item(const Value& array);

}  // namespace fusewright::detail
