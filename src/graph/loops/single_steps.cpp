// A branch and a checkpoint are loops of one step.

#include <fusewright/ops.h>

#include <cmath>

#include "graph/loops/tracing.h"
#include "graph/operations/promotion.h"
#include "graph/passes/default_float.h"
#include "graph/size_watch.h"
#include "process/fail.h"

namespace fusewright::detail {
namespace {

bool is_computed_in(const OpenLoop& loop, const Value& x) {
  return loop.is_new(x) && Node::of(x).kind() != Kind::leaf;
}

/// Closes the loop, and returns what stands for each output outside it. Those that are not
/// `is_carried` are zeros if the step is not taken.
Values taken_out(OpenLoop& loop, Values outputs, const std::vector<bool>& is_carried) {
  std::vector<int> positions(outputs.size(), -1);
  int carried = 0;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (is_carried[i]) {
      positions[i] = carried++;
    } else if (is_computed_in(loop, outputs[i])) {
      positions[i] = static_cast<int>(loop.state.size() + loop.stacked.size());
      loop.stacked.push_back(outputs[i]);
    }
  }
  const Value closed = loop.close();
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (positions[i] < 0) continue;
    const Node& inside = Node::of(outputs[i]);
    const Value result = result_of(closed, positions[i]);
    const Value outside =
        is_carried[i] ? result : convert_to(sole_item(result), {inside.dtype, inside.weak});
    outputs[i] = inside.adapts ? adapting(cast(outside, inside.dtype)) : outside;
  }
  return outputs;
}

struct Branch {
  Branch(const Value& condition, const std::function<NamedValues()>& trace)
      : loop(Stepping{.test = Stepping::Test::stops}) {
    const StepScope scope;
    loop.condition = condition;
    results = trace();
    is_carried.resize(results.values.size());
  }

  /// Where the other branch only passes an array on, this one updates that, and can do so in place.
  void carry_from(const Branch& other) {
    std::vector<std::pair<Value, Value>> arrays;
    for (std::size_t i = 0; i < is_carried.size(); ++i) {
      const Value& own = results.values[i];
      const Value& kept = other.results.values[i];
      const auto is_plain = [](const Value& x) { return !Node::of(x).weak && !Node::of(x).adapts; };
      is_carried[i] = is_computed_in(loop, own) && !loop.is_new(kept) && !other.loop.is_new(kept) &&
                      is_plain(own) && is_plain(kept);
      if (is_carried[i]) arrays.emplace_back(kept, loop.add_state(kept));
    }
    const Values updated = loop.replaced(results.values, arrays);
    auto state = loop.state.begin();
    for (std::size_t i = 0; i < is_carried.size(); ++i) {
      // An array that it only passes on stays outside.
      if (is_computed_in(loop, results.values[i])) results.values[i] = updated[i];
      if (is_carried[i]) (state++)->next = results.values[i];
    }
  }

  OpenLoop loop;
  NamedValues results;
  std::vector<bool> is_carried;
};

void check_alike(const NamedValues& if_true, const Values& if_false) {
  if (if_true.values.size() != if_false.size())
    fail("cond: one branch returns {} values, but the other {}", if_true.values.size(),
         if_false.size());
  for (std::size_t i = 0; i < if_false.size(); ++i) {
    const Node& a = Node::of(if_true.values[i]);
    const Node& b = Node::of(if_false[i]);
    const bool has_number = a.weak || b.weak;
    if ((a.shape != b.shape && !has_number) ||
        (a.dtype != b.dtype && !has_number && !a.adapts && !b.adapts))
      fail("cond: {} is {} in the true branch but {} in the false one",
           name_among(if_true, i, "the result"), type_of(if_true.values[i]), type_of(if_false[i]));
  }
}

/// A divisor near the root leaves no steps over, and so no third copy of the body.
std::int64_t steps_in_chunk(std::int64_t count) {
  const auto root = static_cast<std::int64_t>(std::sqrt(static_cast<double>(count)));
  for (std::int64_t steps = root; 3 * steps >= 2 * root; --steps) {
    if (count % steps == 0) return steps;
  }
  return root;
}

/// The results of `count` of a loop's steps, from the step `first` on.
Values some_steps(const Node& whole, const Value& first, std::int64_t count, const Values& state,
                  const Values& arrays) {
  Loop part = whole.loop();
  part.count = count;
  Values operands = whole.operands;
  std::ranges::copy(arrays, std::ranges::copy(state, operands.begin()).out);
  OpenLoop open(part, operands);
  open.set_outputs(open.replaced(open.outputs(), {{open.step, open.step + first}}));
  Values results = results_of(open.close());
  results.resize(part.result_count());
  return results;
}

}  // namespace

Values choose_branch(const Value& condition, const std::function<NamedValues()>& if_true,
                     const std::function<NamedValues()>& if_false) {
  const Value is_true = truth_of("cond", condition);
  const Value is_false = ~is_true;
  Branch first(is_true, if_true);
  Branch second(is_false, if_false);
  check_alike(first.results, second.results.values);
  first.carry_from(second);
  second.carry_from(first);
  const Values a = taken_out(first.loop, first.results.values, first.is_carried);
  const Values b = taken_out(second.loop, second.results.values, second.is_carried);
  return mapped(sequence(static_cast<int>(a.size())), [&](int i) {
    if (first.is_carried[i] || second.is_carried[i]) return first.is_carried[i] ? a[i] : b[i];
    const Promoted type = promote(std::vector{a[i], b[i]});
    if (!type.weak) return where(is_true, a[i], b[i]);
    // Two numbers give a number.
    return convert_to(where(is_true, convert_to(a[i], {type.dtype}), b[i]), type);
  });
}

Values without_saving(const std::function<Values()>& f) {
  const StepScope scope;
  OpenLoop loop(Stepping{.is_checkpoint = true});
  const Values outputs = f();
  return taken_out(loop, outputs, std::vector<bool>(outputs.size()));
}

std::optional<Values> in_square_root_memory(const Value& loop) {
  constexpr std::int64_t fewest_steps = 9;
  const Node& node = Node::of(loop);
  const Loop& own = node.loop();
  const std::int64_t count =
      own.count.is_constant() ? own.count.value() : SizeWatch::pin(own.count).value_or(0);
  if (count < fewest_steps || own.state_count == 0) return std::nullopt;
  const std::int64_t steps = steps_in_chunk(count);
  const std::int64_t chunked = count / steps * steps;
  const auto arrays_between = [&](std::int64_t begin, std::int64_t end) {
    return mapped(std::span(node.operands).subspan(own.state_count, own.item_count),
                  [&](const Value& array) { return slice(array, 0, begin, end); });
  };

  const auto in_chunks = [&](const Values& state) {
    const Values arrays = mapped(arrays_between(0, chunked), [&](const Value& array) {
      Shape shape = with_size(array.shape(), 0, steps);
      shape.insert(shape.begin(), count / steps);
      return reshape(array, shape);
    });
    OpenLoop outer(Stepping{count / steps, own.is_reversed});
    const Values current = mapped(state, [&](const Value& x) { return outer.add_state(x); });
    const Values items = mapped(arrays, [&](const Value& x) { return outer.add_item(x); });
    outer.stacked.resize(own.result_count() - own.state_count);
    outer.set_outputs(some_steps(node, outer.step * steps, steps, current, items));
    Values results = results_of(outer.close());
    results.resize(own.result_count());
    for (Value& stack : std::span(results).subspan(own.state_count)) stack = flatten(stack, 0, 1);
    return results;
  };
  const auto left_over = [&](const Values& state) {
    return some_steps(node, chunked, count - chunked, state, arrays_between(chunked, count));
  };
  const auto state_in = [&](const Values& all) {
    return Values(all.begin(), all.begin() + own.state_count);
  };

  if (chunked == count) return in_chunks(state_in(node.operands));
  const Values early =
      own.is_reversed ? left_over(state_in(node.operands)) : in_chunks(state_in(node.operands));
  Values late = own.is_reversed ? in_chunks(state_in(early)) : left_over(state_in(early));
  for (int i = own.state_count; i < own.result_count(); ++i)
    late[i] = own.is_reversed ? concat({late[i], early[i]}) : concat({early[i], late[i]});
  return late;
}

}  // namespace fusewright::detail
