#include "graph/loops/open_loop.h"

#include <fusewright/ops.h>

#include "graph/node_map.h"
#include "graph/operations/promotion.h"
#include "graph/passes/instantiate.h"

namespace fusewright::detail {

OpenLoop::OpenLoop(Stepping stepping)
    : Stepping(std::move(stepping)), step(make_input("the step of a loop", i64, {}, true)) {}

OpenLoop::OpenLoop(const Loop& loop, const Values& operands) : OpenLoop(loop) {
  Values inputs{step};
  for (int i = 0; i < std::ssize(operands); ++i) {
    if (i < loop.state_count) {
      const Node& model = Node::of(loop.body.inputs[1 + i]);
      inputs.push_back(add_state(convert_to(operands[i], {model.dtype, model.weak})));
      state.back().start = operands[i];
    } else {
      inputs.push_back(i < loop.first_captured() ? add_item(operands[i]) : operands[i]);
    }
  }
  stacked.resize(loop.result_count() - loop.state_count);
  set_outputs(instantiate(loop.body, inputs, {}));
}

Value OpenLoop::add_state(const Value& start) {
  state.push_back({start, make_input("the state of a loop", start.dtype(), start.shape(),
                                     Node::of(start).weak)});
  return state.back().current;
}

Value OpenLoop::add_item(const Value& array) {
  items.push_back(
      {array, make_input("an item of a scan", array.dtype(), without_axes(array.shape(), {0}))});
  return items.back().current;
}

Values OpenLoop::outputs() const {
  Values all = mapped(state, &State::next);
  all.insert(all.end(), stacked.begin(), stacked.end());
  if (has_test()) all.push_back(condition);
  return all;
}

void OpenLoop::set_outputs(const Values& outputs) {
  auto next = outputs.begin();
  for (State& one : state) one.next = *next++;
  for (Value& one : stacked) one = *next++;
  if (has_test()) condition = *next;
}

Values OpenLoop::walk(const Values& roots) const {
  return topological_order(roots, [begun = Node::of(step).serial](const Node& node) {
    return node.serial < begun ? std::span<const Value>() : all_operands(node);
  });
}

Values OpenLoop::remade(const Values& roots, const Remake& remake) const {
  NodeMap<Value> copies;
  const auto copy_of = [&](const Value& x) { return copies[x]; };
  for (const Value& value : walk(roots)) {
    Node node = Node::of(value);
    const LabelScope label(node.label);
    if (is_new(value)) node.operands = mapped(node.operands, copy_of);
    copies[value] = remake(value, std::move(node));
  }
  return mapped(roots, copy_of);
}

Values OpenLoop::replaced(const Values& roots,
                          const std::vector<std::pair<Value, Value>>& pairs) const {
  NodeMap<Value> others;
  for (const auto& [from, to] : pairs) others[from] = to;
  return remade(roots, [&](const Value& original, Node node) {
    if (others[original].defined()) return others[original];
    // A call with no arguments, such as `random_key()`, could not say what was replaced in it.
    const bool is_bare = node.op == Op::call && node.operands.size() == 1;
    if (is_bare && !is_same(node.operands.front(), Node::of(original).operands.front()))
      return node.operands.front();
    return unless_same(original, std::move(node));
  });
}

Values OpenLoop::spelt_out() const {
  std::vector<std::pair<Value, Value>> firsts{{step, Value(0)}};
  for (const State& one : state) firsts.emplace_back(one.current, one.start);
  for (const Item& one : items) firsts.emplace_back(one.current, sole_item(one.array));
  Values results = replaced(outputs(), firsts);
  const Value is_taken = has_test() ? results.back() : Value();
  results.resize(state.size() + stacked.size());
  for (std::size_t i = 0; i < results.size(); ++i) {
    const bool is_state = i < state.size();
    const Promoted type{results[i].dtype(), is_state && Node::of(state[i].current).weak};
    Value& result = results[i] = convert_to(results[i], {type.dtype});
    if (has_test() && is_taken.ndim() == 0)
      result = where(is_taken, result, is_state ? state[i].start : filled_as(result, {}, 0));
    result = is_state ? convert_to(result, type) : expand_dims(result, 0);
  }
  return results;
}

Value unless_same(const Value& original, Node node) {
  return std::ranges::equal(node.operands, Node::of(original).operands, is_same)
             ? original
             : Node::make(std::move(node));
}

Value sole_item(const Value& array) { return reshape_to(array, without_axes(array.shape(), {0})); }

}  // namespace fusewright::detail
