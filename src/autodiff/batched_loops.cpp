// Maps a loop. Examples that differ in their conditions go on together, under a mask.

#include <fusewright/ops.h>

#include "autodiff/batching.h"
#include "graph/loops/open_loop.h"
#include "graph/operations/axes.h"
#include "graph/operations/promotion.h"

namespace fusewright::detail {
namespace {

/// `roots`, changed so that an example for which `is_taken` is false reports no bad index, and
/// keeps no inner loop going.
Values guarded(const OpenLoop& loop, const Values& roots, const Value& is_taken) {
  return loop.remade(roots, [&](const Value& original, Node node) {
    if (!loop.is_new(original) || !may_fail(node)) return unless_same(original, std::move(node));
    if (node.op == Op::wrap_index) {
      node.operands = {where(is_taken, node.operands.front(), 0)};
      return Node::make(std::move(node));
    }
    OpenLoop inner(node.loop(), node.operands);
    inner.set_outputs(guarded(inner, inner.outputs(), is_taken));
    if (inner.is_endless()) inner.condition = inner.condition & is_taken;
    return inner.close();
  });
}

/// Makes the body of one example leave its state alone, where its condition is false.
void mask_steps(OpenLoop& loop) {
  const std::size_t count = loop.state.size();
  if (loop.test == Stepping::Test::stops) {
    const Value is_running = loop.add_state(full({}, true, bool_));
    loop.state.back().next = is_running;
    loop.condition = is_running & guarded(loop, {loop.condition}, is_running).front();
  }
  const Value is_taken = loop.condition;
  loop.condition = full({}, true, bool_);
  loop.set_outputs(guarded(loop, loop.outputs(), is_taken));
  loop.condition = is_taken;
  const auto chosen = [&](const Value& a, const Value& b) {
    return where(is_taken, convert_to(a, {a.dtype()}), b);
  };
  for (OpenLoop::State& one : std::span(loop.state).first(count))
    one.next = chosen(one.next, one.current);
  if (loop.state.size() > count) loop.state.back().next = is_taken;
  for (Value& one : loop.stacked) one = chosen(one, filled_as(one, {}, 0));
}

}  // namespace

std::vector<Batched> Batching::loop(const Node& node, const std::vector<Batched>& operands) const {
  const Loop& own = node.loop();
  Batching outside = *this;
  const Values examples = mapped(operands, [&](const Batched& x) {
    return x.has_axis ? outside.stand_in_for(x.value) : x.value;
  });
  OpenLoop one(own, examples);
  std::vector<bool> has_axis =
      mapped(std::span(operands).first(own.state_count), &Batched::has_axis);
  bool is_masked = false;

  // State gets the axis if any step gives it that.
  while (true) {
    Batching inside = outside;
    OpenLoop many = one;
    for (std::size_t i = 0; i < one.state.size(); ++i) {
      OpenLoop::State& state = many.state[i];
      const Batched start = std::cmp_less(i, own.state_count) ? operands[i] : Batched{state.start};
      state.start = has_axis[i] ? spread(start) : start.value;
      if (!has_axis[i]) continue;
      state.current = make_input("the state of a loop", state.start.dtype(), state.start.shape());
      inside.replace(one.state[i].current, state.current);
    }
    many.items.clear();
    for (int i = 0; i < own.item_count; ++i) {
      const Batched& array = operands[own.state_count + i];
      if (array.has_axis) {
        inside.replace(one.items[i].current, many.add_item(axis_moved(array.value, 0, 1)));
      } else {
        many.items.push_back(one.items[i]);
      }
    }
    std::vector<Batched> outputs = inside.of(one.outputs());

    const bool had_axes = own.has_test() && own.body.outputs.back().ndim() > 0;
    if (own.has_test() && !had_axes && outputs.back().has_axis && !is_masked) {
      if (own.is_single()) {
        one.set_outputs(guarded(one, one.outputs(), one.condition));
        return outside.of(one.spelt_out());
      }
      mask_steps(one);
      is_masked = true;
      has_axis.assign(one.state.size(), true);
      continue;
    }
    // The condition's axes must stay the first of all the others.
    if (had_axes || is_masked) {
      for (Batched& output : outputs) output = {spread(output), true};
    }
    const std::vector<bool> before = has_axis;
    for (std::size_t i = 0; i < has_axis.size(); ++i) {
      if (outputs[i].has_axis) has_axis[i] = true;
      if (has_axis[i]) outputs[i] = {spread(outputs[i]), true};
    }
    if (has_axis != before) continue;

    many.set_outputs(mapped(outputs, &Batched::value));
    const Value closed = many.close();
    return mapped(sequence(own.result_count()), [&](int position) -> Batched {
      if (position < own.state_count) return {result_of(closed, position), has_axis[position]};
      const int place = position - own.state_count + static_cast<int>(many.state.size());
      const Value stack = result_of(closed, place);
      return {outputs[place].has_axis ? axis_moved(stack, 0, 1) : stack, outputs[place].has_axis};
    });
  }
}

}  // namespace fusewright::detail
