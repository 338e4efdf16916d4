#include "autodiff/loop_rules.h"

#include <fusewright/ops.h>

#include "graph/loops/open_loop.h"
#include "graph/operations/promotion.h"
#include "process/fail.h"

namespace fusewright::detail {
namespace {

Value strong(const Value& x) { return convert_to(x, {x.dtype()}); }
Value zeros_as(const Value& x) { return filled_as(x, x.shape(), 0); }
Value mask_as(const Value& x, bool counts) { return full(x.shape(), counts, bool_); }

/// A captured value needs an identity of its own, since another may be computed from it.
Values with_own_captures(const Node& node, const std::vector<bool>& is_active) {
  Values operands = node.operands;
  for (int i = node.loop().first_captured(); i < std::ssize(operands); ++i) {
    if (is_active[i]) operands[i] = copy(operands[i]);
  }
  return operands;
}

/// One step, and those of its inputs that have derivatives.
struct ActiveStep {
  ActiveStep(const Value& loop, std::vector<bool> is_active)
      : inputs(with_own_captures(Node::of(loop), is_active)), open(Node::of(loop).loop(), inputs) {
    auto next = inputs.begin();
    for (const OpenLoop::State& one : open.state) *next++ = one.current;
    for (const OpenLoop::Item& one : open.items) *next++ = one.current;
    // State that starts as a constant may still come to depend on what is differentiated.
    for (bool is_growing = true; is_growing;) {
      active = sequence(static_cast<int>(inputs.size()));
      std::erase_if(active, [&](int i) { return !is_active[i]; });
      const std::vector<bool> moves =
          depend_on_any(mapped(open.state, &OpenLoop::State::next), active_inputs());
      is_growing = false;
      for (std::size_t i = 0; i < moves.size(); ++i) {
        if (moves[i] && !is_active[i]) is_active[i] = is_growing = true;
      }
    }
  }

  Values active_inputs() const {
    return mapped(active, [&](int i) { return inputs[i]; });
  }

  bool is_state(int position) const { return position < std::ssize(open.state); }
  bool is_item(int position) const {
    return !is_state(position) && position < std::ssize(open.state) + std::ssize(open.items);
  }

  /// By operand.
  Values inputs;
  OpenLoop open;
  /// Their positions, in order.
  std::vector<int> active;
};

/// The tangents of some results, given those of the operands that have any.
Values loop_tangents(const Value& loop, const std::vector<int>& results, const Values& given) {
  ActiveStep step(loop, mapped(given, &Value::defined));
  OpenLoop& open = step.open;
  const Values primals = open.outputs();
  const int state_count = static_cast<int>(open.state.size());
  std::vector<int> moving;
  Values tangents;
  for (const int i : step.active) {
    const Value tangent = given[i].defined() ? strong(given[i]) : zeros_as(step.inputs[i]);
    if (i < state_count) {
      moving.push_back(i);
      tangents.push_back(open.add_state(tangent));
    } else {
      const bool is_item = i < Node::of(loop).loop().first_captured();
      tangents.push_back(is_item ? open.add_item(tangent) : tangent);
    }
  }
  const std::size_t moving_state = moving.size();
  std::ranges::copy_if(results, std::back_inserter(moving),
                       [&](int i) { return i >= state_count; });
  const Values found = push_forward(mapped(moving, [&](int i) { return strong(primals[i]); }),
                                    step.active_inputs(), tangents);
  for (std::size_t i = 0; i < moving_state; ++i) open.state[state_count + i].next = found[i];
  open.stacked.assign(found.begin() + static_cast<std::ptrdiff_t>(moving_state), found.end());
  const Value closed = open.close();
  return mapped(results, [&](int position) {
    const auto place = std::ranges::find(moving, position);
    return place == moving.end()
               ? zeros_as(primals[position])
               : result_of(closed, state_count + static_cast<int>(place - moving.begin()));
  });
}

/// Forward mode only transposes these gradients again, at cotangents of zero. So they are zeros
/// whose own rule is the loop of tangents, which needs no history and no limit on its steps.
std::vector<Cotangent> to_be_transposed(const Value& loop,
                                        const std::map<int, Cotangent>& cotangents,
                                        const std::vector<bool>& is_active) {
  const Values& operands = Node::of(loop).operands;
  std::vector<int> active = sequence(static_cast<int>(operands.size()));
  std::erase_if(active, [&](int i) { return !is_active[i]; });
  const auto results = mapped(cotangents, [](const auto& entry) { return entry.first; });
  const auto rule = [=](const Values& /*inputs*/, const Values& /*outputs*/) -> ListFunction {
    return [=](const Values& tangents) {
      Values given(is_active.size());
      for (std::size_t i = 0; i < active.size(); ++i) given[active[i]] = tangents[i];
      return loop_tangents(loop, results, given);
    };
  };
  const Values zeros = call_with_vjp(
      [&](const Values& /*arguments*/) {
        return mapped(active, [&](int i) { return zeros_as(operands[i]); });
      },
      mapped(cotangents, [](const auto& entry) { return settle(entry.second); }), rule, {});
  std::vector<Cotangent> gradients(operands.size());
  for (std::size_t i = 0; i < active.size(); ++i) gradients[active[i]].value = zeros[i];
  return gradients;
}

/// Builds the backward loop. Each of its steps starts from the state that the forward one had.
class BackwardLoop {
 public:
  BackwardLoop(const Value& loop, const std::map<int, Cotangent>& cotangents,
               const std::vector<bool>& is_active)
      : loop_(loop), given_(cotangents), step_(loop, is_active), back_(step_.open) {
    for (const auto& [position, cotangent] : given_) {
      if (step_.is_state(position) && std::ranges::binary_search(step_.active, position))
        is_masked_[position] = cotangent.mask.defined();
    }
  }

  std::vector<Cotangent> run() {
    std::vector<Cotangent> found;
    do {
      begin();
      found = pull_back_step();
    } while (learns_from(found));

    std::map<int, Places> places;
    auto state = back_.state.begin();
    for (std::size_t i = 0; i < found.size(); ++i) {
      const int position = step_.active[i];
      if (!is_masked_.contains(position)) continue;
      const Value& model = step_.inputs[position];
      const auto& [value, mask, settled] = found[i];
      Places& own = places[position] = {static_cast<int>(state - back_.state.begin())};
      (state++)->next = value.defined() ? strong(value) : zeros_as(model);
      if (!is_masked_[position]) continue;
      own.mask = own.value + 1;
      (state++)->next = mask.defined() ? mask : mask_as(model, value.defined());
    }
    for (std::size_t i = 0; i < found.size(); ++i) {
      const int position = step_.active[i];
      if (step_.is_state(position) || !found[i].value.defined()) continue;
      places[position] =
          step_.is_item(position) || back_.is_single() ? stack(found[i]) : add_up(found[i]);
    }
    return gradients_at(places);
  }

 private:
  /// Positions among the backward loop's state or its stacks.
  struct Places {
    int value = -1;
    int mask = -1;
    bool is_stack = false;
  };

  Value history_of(const Value& inside) const {
    const Loop& own = Node::of(loop_).loop();
    for (int position = own.state_count; position < own.result_count(); ++position) {
      if (is_same(own.body.outputs[position], inside)) return result_of(loop_, position);
    }
    fail("gradients: a loop that has been compiled cannot be differentiated again");
  }

  void begin() {
    const Loop& own = Node::of(loop_).loop();
    back_ = step_.open;
    back_.is_reversed = !own.is_reversed && !own.is_single();
    back_.is_checkpoint = false;
    back_.state.clear();
    back_.stacked.clear();
    for (int i = 0; i < own.state_count; ++i)
      back_.items.push_back({history_of(own.body.inputs[1 + i]), step_.inputs[i]});
    if (!own.has_test()) return;
    back_.test = Stepping::Test::skips;
    back_.condition = back_.add_item(history_of(own.body.outputs.back()));
  }

  std::vector<Cotangent> pull_back_step() {
    const Values all = step_.open.outputs();
    Values outputs;
    std::vector<Cotangent> seeds;
    for (const auto& [position, is_masked] : is_masked_) {
      const Value& model = outputs.emplace_back(all[position]);
      const Cotangent last = given_.contains(position) ? given_.at(position) : Cotangent();
      Cotangent& seed = seeds.emplace_back();
      seed.value = back_.add_state(last.value.defined() ? strong(last.value) : zeros_as(model));
      if (is_masked)
        seed.mask =
            back_.add_state(last.mask.defined() ? last.mask : mask_as(model, last.value.defined()));
    }
    for (const auto& [position, cotangent] : given_) {
      if (step_.is_state(position)) continue;
      outputs.push_back(all[position]);
      seeds.push_back({back_.add_item(cotangent.value),
                       cotangent.mask.defined() ? back_.add_item(cotangent.mask) : Value(),
                       cotangent.settled});
    }
    return step_cotangents(outputs, step_.active_inputs(), seeds);
  }

  /// Whether more of the state turns out to have a cotangent, or a mask.
  bool learns_from(const std::vector<Cotangent>& found) {
    const std::map<int, bool> before = is_masked_;
    const bool has_masks =
        std::ranges::any_of(given_, [](const auto& entry) { return entry.second.mask.defined(); });
    for (std::size_t i = 0; i < found.size() && step_.is_state(step_.active[i]); ++i) {
      const int position = step_.active[i];
      const bool has_value = found[i].value.defined();
      if (has_value) is_masked_.emplace(position, has_masks);
      if (is_masked_.contains(position) && (!has_value || found[i].mask.defined()))
        is_masked_[position] = true;
    }
    return is_masked_ != before;
  }

  Places stack(const Cotangent& cotangent) {
    Places places{static_cast<int>(back_.stacked.size()), -1, true};
    back_.stacked.push_back(strong(settle(cotangent)));
    if (!cotangent.mask.defined()) return places;
    places.mask = places.value + 1;
    back_.stacked.push_back(cotangent.mask);
    return places;
  }

  Places add_up(const Cotangent& cotangent) {
    Places places{static_cast<int>(back_.state.size())};
    const DType dtype = cotangent.value.dtype();
    const Value term = convert_to(settle(cotangent), {is_half(dtype) ? f32 : dtype});
    const Value total = back_.add_state(zeros_as(term));
    back_.state.back().next = total + term;
    if (!cotangent.mask.defined()) return places;
    places.mask = places.value + 1;
    const Value counts = back_.add_state(mask_as(term, false));
    back_.state.back().next = counts | cotangent.mask;
    return places;
  }

  std::vector<Cotangent> gradients_at(const std::map<int, Places>& places) const {
    const Value closed = back_.close();
    std::vector<Cotangent> gradients(step_.inputs.size());
    for (const auto& [position, own] : places) {
      const auto result = [&, is_stack = own.is_stack,
                           is_item = step_.is_item(position)](int place) {
        if (place < 0) return Value();
        if (!is_stack) return result_of(closed, place);
        const Value stack = result_of(closed, static_cast<int>(back_.state.size()) + place);
        return is_item ? stack : sole_item(stack);
      };
      gradients[position] = {convert_to(result(own.value), {step_.inputs[position].dtype()}),
                             result(own.mask), !step_.is_state(position)};
    }
    return gradients;
  }

  const Value& loop_;
  const std::map<int, Cotangent>& given_;
  ActiveStep step_;
  OpenLoop back_;
  /// For the state that has a cotangent, by position.
  std::map<int, bool> is_masked_;
};

}  // namespace

std::vector<Cotangent> pull_back_loop(const Value& loop, const std::map<int, Cotangent>& cotangents,
                                      const std::vector<bool>& is_active, Masks masks) {
  if (masks == Masks::applied) return to_be_transposed(loop, cotangents, is_active);
  if (Node::of(loop).loop().is_endless()) {
    const Label& label = Node::of(loop).label;
    fail(
        "{}reverse mode must save each step of a loop, and so needs a limit on them; give it "
        "max_steps or bounds that are known when it is traced, or use jvp or jacfwd",
        label ? *label + ": " : "");
  }
  return BackwardLoop(loop, cotangents, is_active).run();
}

}  // namespace fusewright::detail
