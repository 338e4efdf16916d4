// Reverse mode: walks a graph from its outputs and builds the graph of its gradients.

#include <fusewright/autodiff.h>
#include <fusewright/ops.h>

#include <algorithm>
#include <unordered_set>

#include "autodiff/rules.h"
#include "autodiff/slices.h"
#include "graph/fail.h"
#include "graph/graph.h"
#include "graph/promotion.h"
#include "graph/shape.h"

namespace fusewright {

using namespace detail;

namespace {

bool has_rule(const Node& node) { return node.op == Op::call && node.call().rule; }

/// The operands that a gradient can flow to.
std::span<const Value> differentiated_operands(const Node& node) {
  if (!is_floating(node.dtype)) return {};
  return has_rule(node) ? all_operands(node).subspan(1) : computed_from(node);
}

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
  Backpropagation(const std::vector<Value>& outputs, const std::vector<Value>& inputs)
      : order_(topological_order(outputs, differentiated_operands)) {
    for (const Value& input : inputs) {
      for (const Value& version : versions_of(input)) wanted_.insert(&Node::of(version));
    }
    active_ = wanted_;
    for (const Value& value : order_) {
      const Node& node = Node::of(value);
      if (std::ranges::any_of(differentiated_operands(node),
                              [&](const Value& operand) { return is_active(operand); })) {
        active_.insert(&node);
      }
    }
  }

  void send(const Value& target, const Cotangent& cotangent) {
    if (!cotangent.value.defined()) return;
    Cotangent& total = cotangents_[&Node::of(target)];
    total = accumulate(total, cotangent);
  }

  void run() {
    for (auto value = order_.rbegin(); value != order_.rend(); ++value) {
      const Node& node = Node::of(*value);
      if (has_rule(node) && node.call().name == user_rule_name) refuse_captured_inputs(node);
      if (auto slices = slices_.extract(&node))
        send(*value, {join_slices(node.shape, slices.mapped())});
      const auto found = cotangents_.find(&node);
      if (found == cotangents_.end() || !is_active(*value)) continue;
      const Cotangent cotangent = found->second;
      const LabelScope label(node.label);
      if (has_rule(node)) {
        apply_rule(*value, cotangent);
      } else {
        differentiate(*value, cotangent);
      }
    }
  }

  Value gradient(const Value& input) const {
    Cotangent total;
    for (const Value& version : versions_of(input)) {
      if (const auto found = cotangents_.find(&Node::of(version)); found != cotangents_.end())
        total = accumulate(total, found->second);
    }
    return total.value.defined() ? settle(total) : zeros_like(input);
  }

 private:
  bool is_active(const Value& value) const { return active_.contains(&Node::of(value)); }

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
        slices_[&Node::of(operands[i])].push_back({node.stride(), settle(cotangent)});
      } else {
        send(operands[i], node.op == Op::call || node.op == Op::concat
                              ? pieces[i]
                              : pull_back(output, i, cotangent));
      }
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
      } else if (result.shape() == inputs[i].shape() && !call.elementwise) {
        send(inputs[i], {result});
      } else {
        fail("{}: the rule returned {} for input {}, where the shape {} is needed", call.name,
             type_of(results[i]), i,
             shape_string(call.elementwise ? node.shape : inputs[i].shape()));
      }
    }
  }

  /// The rule gives no gradient for a value that the forward function captured, so it would be
  /// lost.
  void refuse_captured_inputs(const Node& marker) const {
    const auto is_argument = [&](const Node& node) {
      return std::ranges::any_of(all_operands(marker).subspan(1), [&](const Value& argument) {
        return &Node::of(argument) == &node;
      });
    };
    const auto edges = [&](const Node& node) {
      return is_argument(node) ? std::span<const Value>() : differentiated_operands(node);
    };
    for (const Value& value : topological_order(computed_from(marker), edges)) {
      if (wanted_.contains(&Node::of(value)) && !is_argument(Node::of(value))) {
        fail(
            "custom_vjp: the forward function captures a value that is being differentiated; pass "
            "it as an argument");
      }
    }
  }

  std::vector<Value> order_;
  std::unordered_set<const Node*> wanted_;
  /// The nodes that depend on a wanted one.
  std::unordered_set<const Node*> active_;
  std::unordered_map<const Node*, Cotangent> cotangents_;
  /// Held back until all of a node's slices have been seen.
  std::unordered_map<const Node*, std::vector<SliceCotangent>> slices_;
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
  Backpropagation backpropagation(outputs, inputs);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (is_floating(outputs[i].dtype()))
      backpropagation.send(outputs[i], {seed_for(outputs[i], cotangents[i])});
  }
  backpropagation.run();
  std::vector<Value> results;
  results.reserve(inputs.size());
  for (const Value& input : inputs) results.push_back(backpropagation.gradient(input));
  return results;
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
