#include "graph/passes/instantiate.h"

#include "graph/loops/loop.h"
#include "graph/operations/views.h"
#include "graph/shape.h"
#include "process/fail.h"

namespace fusewright::detail {
namespace {

std::shared_ptr<const Call> sized_call(Call call, const SizeBindings& sizes) {
  for (auto& [name, attribute] : call.attributes) {
    if (auto* dim = std::get_if<Dim>(&attribute)) *dim = dim->substitute(sizes);
    if (auto* shape = std::get_if<Shape>(&attribute)) *shape = substitute(*shape, sizes);
  }
  return std::make_shared<const Call>(std::move(call));
}

void substitute_sizes(Node& node, const SizeBindings& sizes) {
  node.shape = substitute(node.shape, sizes);
  const std::string_view name = primitive(node.op).name;
  const std::string context =
      node.label ? fmt::format("{}: {}", *node.label, name) : std::string(name);
  if (node.op == Op::call) node.payload = sized_call(node.call(), sizes);
  if (is_loop(node)) {
    Loop loop = node.loop();
    if (!loop.count.is_constant()) check_shape(context, {loop.count.substitute(sizes)});
    loop.count = loop.count.substitute(sizes);
    loop.body = with_sizes(loop.body, sizes);
    node.payload = std::make_shared<const Loop>(std::move(loop));
  }
  if (node.op == Op::size) node.payload = node.size().substitute(sizes);
  if (auto* bound = std::get_if<Bound>(&node.payload)) bound->size = bound->size.substitute(sizes);
  if (auto* stride = std::get_if<Stride>(&node.payload)) {
    stride->start = stride->start.substitute(sizes);
    check_stride(context, *stride, node.shape[stride->axis],
                 node.operands.front().shape()[stride->axis]);
  }
  check_shape(context, node.shape);
}

}  // namespace

std::vector<Value> instantiate(const Trace& trace, const std::vector<Value>& inputs,
                               const SizeBindings& sizes) {
  std::unordered_map<const Node*, Value> copies;
  for (std::size_t i = 0; i < inputs.size(); ++i) copies[&Node::of(trace.inputs[i])] = inputs[i];
  for (const Value& value : topological_order(trace.outputs, all_operands)) {
    const Node& original = Node::of(value);
    if (original.op == Op::input || copies.contains(&original)) {
      // An input of an enclosing trace stays as it is.
      copies.emplace(&original, value);
      continue;
    }
    Node node = original;
    for (Value& operand : node.operands) operand = copies.at(&Node::of(operand));
    if (!sizes.empty()) substitute_sizes(node, sizes);
    copies[&original] = Node::make(std::move(node));
  }
  return mapped(trace.outputs, [&](const Value& output) { return copies.at(&Node::of(output)); });
}

Trace with_sizes(const Trace& trace, const SizeBindings& sizes) {
  Trace sized = trace;
  for (Value& input : sized.inputs) {
    const Node& node = Node::of(input);
    check_shape("input " + node.name(), substitute(node.shape, sizes));
    input = make_input(node.name(), node.dtype, substitute(node.shape, sizes), node.weak);
  }
  sized.outputs = instantiate(trace, sized.inputs, sizes);
  return sized;
}

SizeBindings bind_sizes(const std::vector<TensorSpec>& declared, const std::vector<Value>& given) {
  SizeBindings sizes;
  for (std::size_t i = 0; i < declared.size(); ++i) {
    const Shape& shape = declared[i].shape;
    for (std::size_t axis = 0; axis < shape.size() && shape.size() == given[i].shape().size();
         ++axis) {
      if (const auto name = sole_name(shape[axis])) sizes.emplace(*name, given[i].shape()[axis]);
    }
  }
  for (std::size_t i = 0; i < declared.size(); ++i) {
    const TensorSpec& spec = declared[i];
    const Shape expected = substitute(spec.shape, sizes);
    if (given[i].dtype() == spec.dtype && given[i].shape() == expected) continue;
    const bool bound_elsewhere = expected != spec.shape && expected != given[i].shape();
    fail("input '{}' must be {}{}, but is {}", spec.name, type_string(spec.dtype, spec.shape),
         bound_elsewhere ? ", which here is " + type_string(spec.dtype, expected) : "",
         type_of(given[i]));
  }
  return sizes;
}

}  // namespace fusewright::detail
