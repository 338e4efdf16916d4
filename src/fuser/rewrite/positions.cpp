#include <utility>

#include "fuser/rewrite/rewrites.h"

namespace fusewright::detail {
namespace {

/// An i64 value as i32, and a bound on its magnitude.
struct Narrowed {
  Value value;
  double bound = 0;
};

std::optional<double> bound_of(const Node& node, const std::vector<Narrowed>& operands) {
  if (node.op == Op::constant) return std::abs(static_cast<double>(node.constant().bits));
  if (node.op == Op::iota && node.shape.front().is_constant()) return node.shape.front().value();
  if (operands.empty()) return std::nullopt;
  const double a = operands.front().bound;
  const double b = operands.back().bound;
  if (only_strides(node.op) || node.op == Op::neg || node.op == Op::abs || node.op == Op::fmod ||
      node.op == Op::quotient)
    return a;
  if (node.op == Op::maximum || node.op == Op::minimum) return std::max(a, b);
  if (node.op == Op::add || node.op == Op::sub) return a + b;
  return node.op == Op::mul ? std::optional(a * b) : std::nullopt;
}

}  // namespace

Rewritten narrow_positions(const Graph& graph) {
  if (!graph.has([](const Node& node) { return node.op == Op::iota; })) return {};
  std::vector<Narrowed> narrowed(graph.size());
  return rebuilt(graph, [&](int number, Node node) {
    std::vector operands = mapped(graph.operands(number), [&](int i) { return narrowed[i]; });
    if (!std::ranges::all_of(operands, &Value::defined, &Narrowed::value))
      return Node::make(std::move(node));
    Node narrow = node;
    narrow.operands = mapped(operands, &Narrowed::value);
    if (is_comparison(node.op) || node.op == Op::cast) return Node::make(std::move(narrow));
    Value wide = Node::make(std::move(node));
    const std::optional<double> bound =
        narrow.dtype == i64 ? bound_of(narrow, operands) : std::nullopt;
    if (!bound || *bound > std::numeric_limits<std::int32_t>::max()) return wide;
    narrow.dtype = i32;
    if (narrow.op == Op::iota) narrow = {Op::cast, i32, wide.shape(), {wide}};
    narrowed[number] = {Node::make(std::move(narrow)), *bound};
    return wide;
  });
}

}  // namespace fusewright::detail
