// Reverse mode: walks a graph from its outputs and builds the graph of its gradients.

#include "autodiff/reverse.h"

#include <fusewright/autodiff.h>
#include <fusewright/ops.h>

#include <algorithm>
#include <array>
#include <limits>
#include <unordered_set>

#include "autodiff/loop_rules.h"
#include "autodiff/rules.h"
#include "autodiff/slices.h"
#include "graph/graph.h"
#include "graph/node_map.h"
#include "graph/operations/promotion.h"
#include "graph/shape.h"
#include "process/fail.h"

namespace fusewright {

using namespace detail;

namespace {

/// A custom tangent may call functions with custom tangents, its own too. What is transposed there
/// is their work, since their rules could call each other for ever.
enum class TangentRules : std::uint8_t { used, passed_over };

/// A variable's gradient covers every value that it has had in the trace.
std::vector<Value> versions_of(const Value& input) {
  std::vector<Value> versions{input};
  for (const Node* node = &Node::of(input); node->op == Op::call && node->call().replaced.defined();
       node = &Node::of(versions.back()))
    versions.push_back(node->call().replaced);
  return versions;
}

class Backpropagation {
 public:
  Backpropagation(const std::vector<Value>& outputs, const std::vector<Value>& inputs, Masks masks,
                  TangentRules tangent_rules = TangentRules::used)
      : tangent_rules_(tangent_rules),
        masks_(masks),
        filler_(masks == Masks::kept_apart ? Filler::minus_zero : Filler::zero) {
    for (const Value& input : inputs) {
      for (const Value& version : versions_of(input)) wanted_.insert(&Node::of(version));
    }
    for (const Node* node : wanted_) oldest_ = std::min(oldest_, node->serial);
    order_ = topological_order(outputs, [&](const Node& node) { return operands_to_follow(node); });
    for (const Node* node : wanted_) active_[*node] = true;
    for (const Value& value : order_) {
      if (has_active_operand(Node::of(value))) active_[value] = true;
    }
  }

  void send(const Value& target, const Cotangent& cotangent) {
    if (!cotangent.value.defined()) return;
    Cotangent& total = cotangents_[target];
    total = accumulate(total, masks_ == Masks::applied ? Cotangent{settle(cotangent)} : cotangent,
                       filler_);
  }

  /// At least how many nodes `run` will make: a call and its primitive for each derivative that
  /// takes work, and for each sum of two cotangents.
  std::int64_t least_nodes_made(const std::vector<Value>& outputs) {
    NodeMap<bool> is_reached;
    for (const Value& output : outputs) is_reached[output] = true;
    std::int64_t calls = 0;
    for (auto value = order_.rbegin(); value != order_.rend(); ++value) {
      const Node& node = Node::of(*value);
      const bool may_end = has_user_rule(node) || node.op == Op::copysign ||
                           (node.op >= Op::floor && node.op <= Op::trunc);
      if (!is_reached[node] || may_end) continue;
      for (const Value& operand : differentiated_operands(node)) {
        if (!is_active(operand)) continue;
        if (takes_work(node)) ++calls;
        if (std::exchange(is_reached[operand], true) && node.op != Op::slice) ++calls;
      }
    }
    return 2 * calls;
  }

  void run() {
    for (auto value = order_.rbegin(); value != order_.rend(); ++value) {
      const Node& node = Node::of(*value);
      if (has_user_rule(node) && has_rule(node)) refuse_captured_inputs(node);
      if (auto slices = slices_.extract(&node))
        send(*value, join_slices(node.shape, slices.mapped(), filler_));
      if (auto results = loop_results_.extract(&node)) differentiate_loop(*value, results.mapped());
      const Cotangent cotangent = cotangents_[node];
      if (!cotangent.value.defined() || !has_active_operand(node)) continue;
      const LabelScope label(node.label);
      if (node.op == Op::result) {
        Cotangent& total =
            loop_results_[&Node::of(node.operands.front())][static_cast<int>(node.size().value())];
        total = accumulate(total, cotangent, filler_);
      } else if (!has_rule(node)) {
        differentiate(*value, cotangent);
      } else if (node.call().tangent) {
        transpose_rule(node, cotangent);
      } else {
        apply_rule(*value, cotangent);
      }
    }
  }

  Cotangent cotangent_of(const Value& input) {
    Cotangent total;
    for (const Value& version : versions_of(input)) {
      if (cotangents_[version].value.defined())
        total = accumulate(total, cotangents_[version], filler_);
    }
    return total;
  }

  bool is_active(const Value& value) { return active_[value]; }

  /// Whether the gradient of a few picks from a long axis is to be a scatter.
  bool scatters_picks = false;

 private:
  bool has_rule(const Node& node) const {
    return node.op == Op::call &&
           (node.call().rule || (node.call().tangent && tangent_rules_ == TangentRules::used));
  }

  /// The operands that a gradient can flow to.
  std::span<const Value> differentiated_operands(const Node& node) const {
    if (is_loop(node)) return node.operands;
    if (!is_floating(node.dtype) || (has_rule(node) && node.call().name == stop_gradient_name))
      return {};
    return has_rule(node) ? all_operands(node).subspan(1) : computed_from(node);
  }

  /// Whether the derivative is sure to take an operation, beyond those that add up cotangents.
  bool takes_work(const Node& node) const {
    constexpr std::array passed_on{Op::copy, Op::add, Op::sub, Op::fmod};
    return has_rule(node) || node.kind() == Kind::reduction ||
           (node.kind() == Kind::elementwise && node.op != Op::cast && node.op != Op::where &&
            std::ranges::count(passed_on, node.op) == 0);
  }

  /// A node that was made before every wanted one depends on none of them.
  std::span<const Value> operands_to_follow(const Node& node) const {
    return node.serial <= oldest_ ? std::span<const Value>() : differentiated_operands(node);
  }

  bool has_active_operand(const Node& node) {
    return std::ranges::any_of(differentiated_operands(node),
                               [&](const Value& operand) { return is_active(operand); });
  }

  void differentiate(const Value& output, const Cotangent& cotangent) {
    const Node& node = Node::of(output);
    const std::span<const Value> operands = differentiated_operands(node);
    const std::vector<Cotangent> pieces =
        node.op == Op::concat ? pull_back_concat(node, cotangent) : std::vector{cotangent};
    for (int i = 0; i < std::ssize(operands); ++i) {
      if (!is_active(operands[i])) continue;
      if (node.op == Op::slice && node.stride().step == -1 && node.shape == operands[i].shape()) {
        const auto flipped = [&](const Value& x) {
          return x.defined() ? flip(x, node.stride().axis) : x;
        };
        send(operands[i], {flipped(cotangent.value), flipped(cotangent.mask), cotangent.settled});
      } else if (node.op == Op::slice) {
        slices_[&Node::of(operands[i])].push_back({node.stride(), cotangent});
      } else if (scatters_picks && picks_from_long_axis(node)) {
        send(operands[i], {scatter_add(zeros_like(operands[i]), operands.back(), settle(cotangent),
                                       node.along().axis)});
      } else if (const std::optional<Cotangent> by_terms =
                     masks_ != Masks::kept_apart ? std::nullopt
                                                 : pull_back_terms(node, i, cotangent)) {
        send(operands[i], *by_terms);
      } else {
        send(operands[i], node.op == Op::call || node.op == Op::concat
                              ? pieces[i]
                              : pull_back(output, i, cotangent));
      }
    }
  }

  static bool picks_from_long_axis(const Node& node) {
    constexpr std::int64_t longest_compared = 32;
    return node.op == Op::gather &&
           magnitude(node.operands.front().shape()[node.along().axis]) > longest_compared;
  }

  void differentiate_loop(const Value& loop, const std::map<int, Cotangent>& cotangents) {
    const Node& node = Node::of(loop);
    const LabelScope label(node.label);
    const std::vector<bool> is_wanted = mapped(
        node.operands, [&](const Value& x) { return is_floating(x.dtype()) && is_active(x); });
    const std::vector<Cotangent> found = pull_back_loop(loop, cotangents, is_wanted, masks_);
    for (std::size_t i = 0; i < found.size(); ++i) {
      if (is_wanted[i]) send(node.operands[i], found[i]);
    }
  }

  void apply_rule(const Value& output, const Cotangent& cotangent) {
    const Node& node = Node::of(output);
    const Call& call = node.call();
    const std::vector<Value> inputs(node.operands.begin() + 1, node.operands.end());
    const std::vector<Value> results =
        call.rule(inputs, output, call.elementwise ? cotangent.value : settle(cotangent));
    if (results.size() != inputs.size()) {
      fail("{}: the rule returned {} gradients for {} inputs", call.name, results.size(),
           inputs.size());
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!results[i].defined() || !is_active(inputs[i])) continue;
      const Value result = convert_to(results[i], {inputs[i].dtype()});
      if (call.elementwise && result.shape() == node.shape) {
        send(inputs[i], sum_to({result, cotangent.mask}, inputs[i].shape()));
      } else if (call.takes_stacks || (result.shape() == inputs[i].shape() && !call.elementwise)) {
        const std::vector<int> mixed = call.mixed_axes.value_or(sequence(output.ndim()));
        send(inputs[i], sum_to(mixed_along(mixed, cotangent, result), inputs[i].shape()));
      } else {
        fail("{}: the rule returned {} for input {}, where the shape {} is needed", call.name,
             type_of(results[i]), i,
             shape_string(call.elementwise ? node.shape : inputs[i].shape()));
      }
    }
  }

  /// A tangent is linear in those of the arguments, so its own gradient is the derivative.
  void transpose_rule(const Node& marker, const Cotangent& cotangent) {
    const std::vector<Value> inputs(marker.operands.begin() + 1, marker.operands.end());
    const std::vector<Value> tangents = linear_stand_ins(inputs);
    const Value tangent = marker.call().tangent(inputs, tangents);
    std::vector<Value> wanted;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (is_active(inputs[i])) wanted.push_back(tangents[i]);
    }
    Backpropagation inner({tangent}, wanted, masks_, TangentRules::passed_over);
    inner.send(tangent, cotangent);
    inner.run();
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (is_active(inputs[i])) send(inputs[i], inner.cotangent_of(tangents[i]));
    }
  }

  /// The rule gives no gradient for a value that the forward function captured, so it would be
  /// lost.
  void refuse_captured_inputs(const Node& marker) {
    const auto is_argument = [&](const Node& node) {
      return std::ranges::any_of(all_operands(marker).subspan(1), [&](const Value& argument) {
        return &Node::of(argument) == &node;
      });
    };
    const auto edges = [&](const Node& node) {
      return is_argument(node) || !searched_.insert(&node).second ? std::span<const Value>()
                                                                  : operands_to_follow(node);
    };
    for (const Value& value : topological_order(computed_from(marker), edges)) {
      if (wanted_.contains(&Node::of(value)) && !is_argument(Node::of(value))) {
        fail(
            "{}: the forward function captures a value that is being differentiated; pass it as an "
            "argument",
            marker.call().name);
      }
    }
  }

  TangentRules tangent_rules_;
  Masks masks_;
  Filler filler_;
  std::vector<Value> order_;
  std::unordered_set<const Node*> wanted_;
  std::uint64_t oldest_ = std::numeric_limits<std::uint64_t>::max();
  /// For captured values, which many calls may share.
  std::unordered_set<const Node*> searched_;
  /// The nodes that depend on a wanted one.
  NodeMap<bool> active_;
  NodeMap<Cotangent> cotangents_;
  /// Held back until all of a node's slices have been seen.
  std::unordered_map<const Node*, std::vector<SliceCotangent>> slices_;
  /// The same for a loop's results, by position.
  std::unordered_map<const Node*, std::map<int, Cotangent>> loop_results_;
};

Value seed_for(const Value& output, const Value& cotangent) {
  const bool is_number = Node::of(cotangent).weak;
  if (!is_number && cotangent.shape() != output.shape()) {
    fail("gradients: the cotangent is {} but its output is {}", type_of(cotangent),
         type_of(output));
  }
  return is_number ? full(output.shape(), cotangent, output.dtype())
                   : convert_to(cotangent, {output.dtype()});
}

}  // namespace

Value detail::in_dtype_met(const Value& derivative, const Value& input,
                           const std::vector<Value>& outputs) {
  if (!Node::of(input).adapts || input.dtype() != f64) return derivative;
  std::vector<Value> floats{0.0};
  std::ranges::copy_if(outputs, std::back_inserter(floats), [](const Value& x) {
    return is_floating(x.dtype()) && !Node::of(x).adapts;
  });
  return convert_to(derivative, {stored_dtype(promote(floats))});
}

std::vector<Value> detail::linear_stand_ins(const std::vector<Value>& values) {
  return mapped(values, [](const Value& value) {
    return Node::of(value).weak ? convert_to(0, {value.dtype(), true}) : zeros_like(value);
  });
}

std::vector<Value> detail::masked_gradients(const std::vector<Value>& outputs,
                                            const std::vector<Value>& inputs,
                                            const std::vector<Cotangent>& cotangents, Masks masks) {
  Backpropagation backpropagation(outputs, inputs, masks);
  // Each order of derivative multiplies a graph's size, so the last one would waste the most.
  if (NodeBudget::is_open()) NodeBudget::require(backpropagation.least_nodes_made(outputs));
  for (std::size_t i = 0; i < outputs.size(); ++i) backpropagation.send(outputs[i], cotangents[i]);
  backpropagation.run();
  return mapped(inputs, [&](const Value& input) {
    const Cotangent total = backpropagation.cotangent_of(input);
    return total.value.defined() ? settle(total) : zeros_like(input);
  });
}

std::vector<Cotangent> detail::step_cotangents(const std::vector<Value>& outputs,
                                               const std::vector<Value>& inputs,
                                               const std::vector<Cotangent>& cotangents) {
  Backpropagation backpropagation(outputs, inputs, Masks::carried);
  backpropagation.scatters_picks = true;
  for (std::size_t i = 0; i < outputs.size(); ++i) backpropagation.send(outputs[i], cotangents[i]);
  backpropagation.run();
  return mapped(inputs, [&](const Value& input) { return backpropagation.cotangent_of(input); });
}

std::vector<bool> detail::depend_on_any(const std::vector<Value>& outputs,
                                        const std::vector<Value>& inputs) {
  Backpropagation backpropagation(outputs, inputs, Masks::carried);
  return mapped(outputs, [&](const Value& output) { return backpropagation.is_active(output); });
}

std::vector<Value> gradients(const std::vector<Value>& outputs, const std::vector<Value>& inputs,
                             const std::vector<Value>& cotangents) {
  if (cotangents.size() != outputs.size()) {
    fail("gradients: {} outputs need as many cotangents, not {}", outputs.size(),
         cotangents.size());
  }
  for (const Value& input : inputs) {
    if (!is_floating(input.dtype()))
      fail(
          "gradients: cannot differentiate with respect to {}; it must be floating-point, as 2.0 "
          "is and 2 is not",
          type_of(input));
  }
  std::vector<Cotangent> seeds(outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (is_floating(outputs[i].dtype())) seeds[i].value = seed_for(outputs[i], cotangents[i]);
  }
  std::vector<Value> found = masked_gradients(outputs, inputs, seeds, Masks::carried);
  for (std::size_t i = 0; i < inputs.size(); ++i)
    found[i] = in_dtype_met(found[i], inputs[i], outputs);
  return found;
}

std::vector<Value> gradients(const Value& output, const std::vector<Value>& inputs,
                             const Value& cotangent) {
  if (!is_floating(output.dtype()))
    fail("gradients: the output is {}, which has no derivative", type_of(output));
  return gradients(std::vector{output}, inputs, std::vector{cotangent});
}

std::vector<Value> gradients(const Value& output, const std::vector<Value>& inputs) {
  return gradients(output, inputs, 1);
}

}  // namespace fusewright
