#include "kernel/strided.h"

#include "graph/shape.h"

namespace fusewright::detail {

std::optional<Shape> reshaped_strides(const Strided& from, const Shape& shape) {
  Shape strides(shape.size(), 1);
  auto source = std::ssize(from.shape);
  // The run of evenly spaced elements that is being handed out.
  Dim left = 1;
  Dim step = 1;
  for (auto axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    while (shape[axis] != 1 && !exact_quotient(left, shape[axis])) {
      if (--source < 0) return std::nullopt;
      if (from.shape[source] == 1) continue;
      if (left == 1) step = from.strides[source];
      if (from.strides[source] != step * left) return std::nullopt;
      left = left * from.shape[source];
    }
    strides[axis] = step;
    step = step * shape[axis];
    left = exact_quotient(left, shape[axis]).value_or(1);
  }
  return strides;
}

Value array_behind(Value view) {
  while (only_strides(Node::of(view).op)) view = Value(Node::of(view).operands.front());
  return view;
}

int array_behind(const Graph& graph, int view) {
  while (only_strides(graph[view].op)) view = graph.operands(view).front();
  return view;
}

std::optional<Strided> strided_view(const Value& view, const Layout* layout) {
  std::vector<const Node*> chain{&Node::of(view)};
  while (only_strides(chain.back()->op)) chain.push_back(&Node::of(chain.back()->operands.front()));
  const Node& array = *chain.back();
  if (array.kind() == Kind::view || array.weak ||
      (array.kind() == Kind::leaf && array.op != Op::input))
    return std::nullopt;
  Strided result{array.shape, layout != nullptr ? layout->strides : row_major_strides(array.shape)};
  for (auto next = chain.rbegin() + 1; next != chain.rend(); ++next) {
    const Node& node = **next;
    std::optional<Shape> strides =
        node.op == Op::reshape ? reshaped_strides(result, node.shape) : result.strides;
    if (!strides) return std::nullopt;
    for (int axis = 0; axis < std::ssize(node.shape); ++axis) {
      Dim& stride = (*strides)[axis];
      if (node.op == Op::transpose) stride = result.strides[node.axes()[axis]];
      if (node.op == Op::broadcast && result.shape[axis] != node.shape[axis]) stride = 0;
      if (node.op != Op::slice || node.stride().axis != axis) continue;
      result.offset = result.offset + stride * node.stride().start;
      stride = stride * node.stride().step;
    }
    result = {node.shape, std::move(*strides), result.offset};
  }
  return result;
}

}  // namespace fusewright::detail
