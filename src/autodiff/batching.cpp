#include "autodiff/batching.h"

#include <fusewright/ops.h>

#include <algorithm>
#include <limits>

#include "autodiff/cotangent.h"
#include "graph/graph.h"
#include "graph/node_map.h"
#include "graph/operations/axes.h"
#include "graph/operations/matrices.h"
#include "graph/operations/products.h"
#include "graph/operations/promotion.h"
#include "graph/shape.h"
#include "graph/size_watch.h"
#include "process/fail.h"

namespace fusewright::detail {
namespace {

Shape with_first(const Dim& count, Shape shape) {
  shape.insert(shape.begin(), count);
  return shape;
}

std::vector<int> shifted(std::vector<int> axes) {
  for (int& axis : axes) ++axis;
  return axes;
}

Value spread_to(const Dim& count, const Batched& x) {
  return x.has_axis ? x.value : expand_to(x.value, with_first(count, x.value.shape()));
}

/// Makes the examples the slow part of one of their own axes.
Value folded_into(const Value& x, int axis) {
  return flatten(axis_moved(x, 0, axis), axis, axis + 1);
}

/// The inverse of that, which gives `shape`.
Value unfolded_from(const Value& x, int axis, const Shape& shape) {
  Shape split = without_axes(shape, {0});
  split.insert(split.begin() + axis, shape.front());
  return axis_moved(reshape_to(x, split), axis, 0);
}

/// The primitive itself, with the new axis on all of its operands.
Value on_all_operands(Node node, const std::vector<Batched>& operands) {
  node.operands = mapped(operands, [&](const Batched& x) { return spread_to(node.shape[0], x); });
  if (auto* axes = std::get_if<std::vector<int>>(&node.payload)) {
    *axes = shifted(*axes);
    if (node.op == Op::transpose) axes->insert(axes->begin(), 0);
  }
  if (auto* stride = std::get_if<Stride>(&node.payload)) ++stride->axis;
  if (auto* along = std::get_if<Along>(&node.payload)) ++along->axis;
  if (auto* window = std::get_if<Window>(&node.payload)) ++window->axis;
  return Node::make(std::move(node));
}

/// Where one operand is shared, one tall product is quicker than a batch of them.
Value batched_matmul(const Node& node, const Batched& a, const Batched& b) {
  constexpr std::int64_t most_columns_turned = 16;
  const int rows = static_cast<int>(node.shape.size()) - 3;
  const auto tall = [&](const Value& stack, const Value& shared) {
    const Shape shape = with_size(stack.shape(), rows + 2, shared.shape().back());
    return unfolded_from(matmul(folded_into(stack, rows), shared), rows, shape);
  };
  // Folding past a leading axis, or past the rows of a wide matrix, would take a copy.
  if (!b.has_axis && (rows == 0 || node.shape.end()[-2] == 1)) return tall(a.value, b.value);
  const Dim& columns = node.shape.back();
  const bool is_narrow = columns.is_constant() && columns.value() <= most_columns_turned;
  if (!a.has_axis && (columns == 1 || (rows == 0 && (is_narrow || is_transposed(b.value)))))
    return swap_last_two(tall(swap_last_two(b.value), swap_last_two(a.value)));
  return on_all_operands(node, {a, b});
}

/// Examples that share a weight are more samples. Otherwise they are more groups.
Value batched_convolution(Node node, const std::vector<Batched>& operands) {
  const Shape shape = node.shape;
  const Role found = role_found_by(node.op);
  const int weight = found == image_role ? 0 : 1;
  const bool shares_weight = found != weight_role && !operands[weight].has_axis;
  const auto axis_for = [&](int role) { return shares_weight || role == weight_role ? 0 : 1; };
  if (!shares_weight)
    std::get<Convolution>(node.payload).groups *= fixed_size("vmap of a convolution", shape[0]);
  for (const int position : {0, 1}) {
    node.operands[position] =
        shares_weight && position == weight
            ? operands[position].value
            : folded_into(spread_to(shape[0], operands[position]),
                          axis_for(position < found ? position : position + 1));
  }
  const int axis = axis_for(found);
  node.shape = with_size(without_axes(shape, {0}), axis, shape[0] * shape[axis + 1]);
  return unfolded_from(Node::make(std::move(node)), axis, shape);
}

/// Examples that share an array are more picks from it, so that its gradient is one array too.
Value gathered_from_shared(Node node, const Value& array, const Value& index) {
  const Shape shape = node.shape;
  const int axis = node.along().axis;
  node.operands = {array, folded_into(index, axis)};
  node.shape = node.operands.back().shape();
  return unfolded_from(Node::make(std::move(node)), axis, shape);
}

/// `node` has the new axis in its shape alone.
Value batched_primitive(const Node& node, const std::vector<Batched>& operands) {
  if (node.op == Op::matmul) return batched_matmul(node, operands[0], operands[1]);
  if (is_convolution(node.op)) return batched_convolution(node, operands);
  if (node.op == Op::gather && !operands[0].has_axis)
    return gathered_from_shared(node, operands[0].value, operands[1].value);
  if (node.op == Op::substitute && !operands[0].has_axis)
    return substituted(operands[0].value, operands[1].value, node.along().reversed);
  return on_all_operands(node, operands);
}

/// A call whose arguments broadcast takes the new axis as just another.
Value broadcasting_call(Call call, const std::vector<Batched>& arguments, const Value& result) {
  int rank = 0;
  for (const auto& [value, has_axis] : arguments)
    rank = std::max(rank, value.ndim() - (has_axis ? 1 : 0));
  if (call.mixed_axes) call.mixed_axes = shifted(*call.mixed_axes);
  const auto lined_up = [&](const Batched& argument) {
    if (!argument.has_axis) return argument.value;
    Shape shape = argument.value.shape();
    shape.insert(shape.begin() + 1, rank + 1 - shape.size(), 1);
    return reshape_to(argument.value, shape);
  };
  return mark(std::move(call), mapped(arguments, lined_up), result);
}

}  // namespace

Value Batching::stand_in_for(const Value& array) {
  Value stand_in =
      make_input("an example of vmap", array.dtype(), without_axes(array.shape(), {0}));
  replace(stand_in, array);
  return stand_in;
}

void Batching::replace(const Value& node, const Value& array) {
  replacements_.emplace_back(node, array);
}

Value Batching::spread(const Batched& x) const { return spread_to(count_, x); }

std::vector<Batched> Batching::of(const std::vector<Value>& outputs) const {
  NodeMap<Batched> changed;
  std::map<const Node*, std::vector<Batched>> loop_results;
  std::uint64_t oldest = std::numeric_limits<std::uint64_t>::max();
  for (const auto& [node, array] : replacements_) {
    changed[node] = {array, true};
    oldest = std::min(oldest, Node::of(node).serial);
  }
  const auto is_changed = [&](const Value& x) { return changed[x].value.defined(); };
  const auto new_form = [&](const Value& x) { return is_changed(x) ? changed[x] : Batched{x}; };
  // A node that was made before every stand-in depends on none of them.
  const auto edges = [&](const Node& node) {
    return node.serial < oldest || changed[node].value.defined() ? std::span<const Value>()
                                                                 : all_operands(node);
  };
  for (const Value& value : topological_order(outputs, edges)) {
    Node node = Node::of(value);
    if (is_changed(value) || std::ranges::none_of(node.operands, is_changed)) continue;
    const LabelScope label(node.label);
    const std::vector<Batched> operands = mapped(node.operands, new_form);
    if (node.op == Op::call) {
      changed[value] = marker(node, operands);
    } else if (is_loop(node)) {
      changed[value] = {value};
      loop_results[&Node::of(value)] = loop(node, operands);
    } else if (node.op == Op::result) {
      changed[value] = loop_results.at(&Node::of(node.operands.front()))[node.size().value()];
    } else if (std::ranges::any_of(operands, &Batched::has_axis)) {
      node.shape = with_first(count_, node.shape);
      node.weak = false;
      check_shape("vmap", node.shape);
      changed[value] = {batched_primitive(node, operands), true};
    } else {
      node.operands = mapped(operands, &Batched::value);
      changed[value] = {Node::make(std::move(node))};
    }
  }
  return mapped(outputs, new_form);
}

Batched Batching::marker(const Node& node, const std::vector<Batched>& operands) const {
  const Batched& expansion = operands.front();
  const std::vector<Batched> arguments(operands.begin() + 1, operands.end());
  if (std::ranges::none_of(operands, &Batched::has_axis)) {
    Node same = node;
    same.operands = mapped(operands, &Batched::value);
    return {Node::make(std::move(same))};
  }
  if (node.call().name == without_untaken_name) {
    const auto& [operand, has_axis] = arguments.front();
    // A copy of a shared operand for each example would turn one product into many.
    return {without_untaken(operand,
                            has_axis ? spread(arguments.back()) : any(arguments.back().value, 0)),
            has_axis};
  }
  Call call = node.call();
  call.replaced = {};
  if (!call.has_rule()) {
    // Only attributes, such as a dtype, matter to anything but the printer.
    if (call.attributes.empty()) return expansion;
    call.is_internal = true;
    return {mark(std::move(call), {}, expansion.value), expansion.has_axis};
  }
  const bool broadcasts = (call.elementwise || call.takes_stacks) && !has_user_rule(node);
  return {broadcasts ? broadcasting_call(std::move(call), arguments, spread(expansion))
                     : mapped_rule(std::move(call), arguments, spread(expansion)),
          true};
}

std::vector<Value> Batching::examples_of(const std::vector<Value>& arguments,
                                         const std::vector<bool>& have_axis) {
  return mapped(sequence(static_cast<int>(have_axis.size())),
                [&](int i) { return have_axis[i] ? stand_in_for(arguments[i]) : arguments[i]; });
}

/// The new rule traces the old one for one example. It keeps this batching's stand-ins, since a
/// user's rule may capture them.
Value Batching::mapped_rule(Call call, const std::vector<Batched>& arguments,
                            const Value& result) const {
  const std::vector<bool> have_axis = mapped(arguments, &Batched::has_axis);
  std::vector<Value> given = mapped(arguments, &Batched::value);
  const auto anew = [outer = *this](const Dim& count) {
    Batching batching = outer;
    batching.count_ = count;
    return batching;
  };
  call.is_internal = true;
  if (call.tangent) {
    const auto first_mapped = std::ranges::find(have_axis, true) - have_axis.begin();
    call.tangent = [=, tangent = call.tangent, count = count_](const std::vector<Value>& inputs,
                                                               const std::vector<Value>& tangents) {
      Batching batching =
          anew(first_mapped < std::ssize(have_axis) ? inputs[first_mapped].shape()[0] : count);
      const std::vector<Value> examples = batching.examples_of(inputs, have_axis);
      return batching.spread(
          batching.of({tangent(examples, batching.examples_of(tangents, have_axis))}).front());
    };
    return mark(std::move(call), given, result);
  }
  // Each example has a gradient of its own for a shared argument. That goes to one more argument,
  // which is its broadcast, or for an elementwise rule has the result's shape.
  std::vector<std::size_t> receivers;
  for (const Batched& argument : arguments) {
    const bool takes_own = argument.has_axis && !call.elementwise;
    receivers.push_back(takes_own ? receivers.size() : given.size());
    if (takes_own) continue;
    Shape shape = spread(argument).shape();
    if (call.elementwise) shape.insert(shape.begin() + 1, result.ndim() - shape.size(), 1);
    given.push_back(reshape_to(spread(argument), shape));
  }
  call.mixed_axes = shifted(call.mixed_axes.value_or(sequence(result.ndim() - 1)));
  call.rule = [=, rule = call.rule, name = call.name](const std::vector<Value>& inputs,
                                                      const Value& output, const Value& g) {
    Batching batching = anew(output.shape()[0]);
    const std::vector<Value> examples = batching.examples_of(inputs, have_axis);
    const Value example = batching.stand_in_for(output);
    std::vector<Value> found = rule(examples, example, batching.stand_in_for(g));
    if (found.size() != examples.size())
      fail("{}: the rule returned {} gradients for {} inputs", name, found.size(), examples.size());
    std::vector<Value> gradients(inputs.size());
    std::vector<std::size_t> places;
    for (std::size_t i = 0; i < found.size(); ++i) {
      if (found[i].defined()) places.push_back(receivers[i]);
    }
    std::erase_if(found, [](const Value& gradient) { return !gradient.defined(); });
    for (auto place = places.begin(); const Batched& gradient : batching.of(found))
      gradients[*place++] = batching.spread(gradient);
    return gradients;
  };
  return mark(std::move(call), given, result);
}

}  // namespace fusewright::detail
