#pragma once

#include "graph/node.h"

namespace fusewright::detail {

/// A value in a graph that is mapped over many examples.
struct Batched {
  Value value;
  /// If not, all examples share it.
  bool has_axis = false;
};

/// Turns the graph of one example into that of many, which lie along a new first axis.
class Batching {
 public:
  explicit Batching(Dim count) : count_(std::move(count)) {}

  /// An input of the example's graph, for which `array` has the values.
  Value stand_in_for(const Value& array);
  /// The same for a node that the example's graph already has.
  void replace(const Value& node, const Value& array);

  /// What depends on no stand-in stays as it is.
  std::vector<Batched> of(const std::vector<Value>& outputs) const;
  /// With the new axis, even if it is the same in every example.
  Value spread(const Batched& x) const;

 private:
  Batched marker(const Node& node, const std::vector<Batched>& operands) const;
  /// The results of a loop. `batched_loops.cpp` defines it.
  std::vector<Batched> loop(const Node& node, const std::vector<Batched>& operands) const;
  Value mapped_rule(Call call, const std::vector<Batched>& arguments, const Value& result) const;
  /// The example's view of the arguments of a mapped rule.
  std::vector<Value> examples_of(const std::vector<Value>& arguments,
                                 const std::vector<bool>& have_axis);

  Dim count_;
  std::vector<std::pair<Value, Value>> replacements_;
};

}  // namespace fusewright::detail
