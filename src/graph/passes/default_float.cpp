#include "graph/passes/default_float.h"

#include <algorithm>
#include <unordered_set>

#include "graph/loops/loop.h"
#include "graph/operations/promotion.h"
#include "process/fail.h"

namespace fusewright::detail {
namespace {

thread_local DType current_default = f32;

bool widens_f32(const Node& node) {
  return node.op == Op::cast && node.dtype == f64 && node.operands.front().dtype() == f32;
}

bool is_float_array(const Value& x) { return is_floating(x.dtype()) && !Node::of(x).weak; }

/// Whether nothing but its operands could have made the node f32.
bool names_no_dtype(const Node& node) {
  if (node.op == Op::call)
    return node.dtype == f32 && !node.call().attributes.contains("dtype") &&
           !node.call().replaced.defined();
  return node.op != Op::input && node.op != Op::result && !is_loop(node) &&
         (node.dtype == f32 || !is_floating(node.dtype));
}

/// The values that are f32 by default, with what compares or truncates them, as far as they are
/// connected to a cast to f64.
std::unordered_set<const Node*> to_be_widened(const std::vector<Value>& order) {
  std::unordered_map<const Node*, std::vector<const Node*>> neighbours;
  const auto is_default = [&](const Value& x) { return neighbours.contains(&Node::of(x)); };
  std::vector<const Node*> pending;
  for (const Value& value : order) {
    const Node& node = Node::of(value);
    if (widens_f32(node) && is_default(node.operands.front()))
      pending.push_back(&Node::of(node.operands.front()));
    std::vector<Value> floats;
    std::ranges::copy_if(node.operands, std::back_inserter(floats), is_float_array);
    if (!names_no_dtype(node) || !std::ranges::all_of(floats, is_default)) continue;
    auto& own = neighbours[&node];
    for (const Value& operand : floats) {
      own.push_back(&Node::of(operand));
      neighbours.at(own.back()).push_back(&node);
    }
  }
  std::unordered_set<const Node*> reached;
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    if (reached.insert(node).second)
      std::ranges::copy(neighbours.at(node), std::back_inserter(pending));
  }
  return reached;
}

}  // namespace

DefaultFloatScope::DefaultFloatScope(DType dtype) : outer_(current_default) {
  if (dtype != f32 && dtype != f64)
    fail("default_float must be f32 or f64, not {}", name_of(dtype));
  if (dtype == f64) current_default = f64;
}

DefaultFloatScope::~DefaultFloatScope() { current_default = outer_; }

DType default_float() { return current_default; }

Trace without_needless_rounding(const Trace& trace) {
  const std::vector<Value> order = topological_order(trace.outputs, all_operands);
  const bool has_loop = std::ranges::any_of(order, is_loop, Node::of);
  if (!has_loop && std::ranges::none_of(order, widens_f32, Node::of)) return trace;
  const std::unordered_set<const Node*> widened = to_be_widened(order);
  if (!has_loop && widened.empty()) return trace;
  struct Forms {
    Value wide;
    Value as_declared;
  };
  std::unordered_map<const Node*, Forms> copies;
  for (const Value& value : order) {
    const Node& original = Node::of(value);
    const LabelScope label(original.label);
    const bool is_widened = widened.contains(&original);
    Node node = original;
    for (Value& operand : node.operands) {
      const Forms& forms = copies.at(&Node::of(operand));
      operand = is_widened || node.dtype == f64 ? forms.wide : forms.as_declared;
    }
    if (is_widened && node.dtype == f32) node.dtype = f64;
    if (is_loop(node)) {
      Loop loop = node.loop();
      loop.body = without_needless_rounding(loop.body);
      node.payload = std::make_shared<const Loop>(std::move(loop));
    }
    const Value copy = node.op == Op::input ? value : Node::make(std::move(node));
    copies[&original] = {copy, convert_to(copy, {original.dtype, original.weak})};
  }
  Trace result = trace;
  for (Value& output : result.outputs) output = copies.at(&Node::of(output)).as_declared;
  return result;
}

}  // namespace fusewright::detail
