#include <fusewright/ops.h>

#include "export/rewrites.h"
#include "graph/operations/products.h"
#include "graph/operations/windows.h"

namespace fusewright::detail {
namespace {

bool pays_by_rows(const Node& node) {
  // A shallower product would spend too long on adding to its result.
  constexpr std::int64_t least_depth = 48;
  if (node.op != Op::conv || node.shape.size() != 4 || (node.dtype != f32 && node.dtype != f64))
    return false;
  const Shape& weight = node.operands[1].shape();
  const Window down = window_of(node.convolution(), weight, 0);
  return node.convolution().groups == 1 && down.step == 1 && down.size > 1 &&
         magnitude(weight[1] * weight[3]) >= least_depth;
}

/// The primitive, since `matmul` would merge the axes that only one operand has.
Value batched_product(const Value& a, const Value& b) {
  const auto batch_of = [](const Value& x) {
    return full({x.shape().begin(), x.shape().end() - 2}, 0);
  };
  const Shape batch = (batch_of(a) + batch_of(b)).shape();
  const auto in_batch = [&](const Dim& rows, const Dim& columns) {
    Shape shape = batch;
    shape.insert(shape.end(), {rows, columns});
    return shape;
  };
  const Dim& rows = a.shape().end()[-2];
  const Dim& depth = a.shape().back();
  const Dim& columns = b.shape().back();
  return make_node(
      Op::matmul, in_batch(rows, columns),
      {broadcast_to(a, in_batch(rows, depth)), broadcast_to(b, in_batch(depth, columns))});
}

Value convolved_by_rows(const Node& node, const Target& target) {
  const auto stored = [](const Value& x) { return make_node(Op::copy, x.shape(), {x}); };
  const Convolution& settings = node.convolution();
  const Value& weight = node.operands[1];
  const Window down = window_of(settings, weight.shape(), 0);
  const Window across = window_of(settings, weight.shape(), 1);
  PadWidths widths(2);
  for (const int axis : {0, 1})
    widths.emplace_back(settings.padding_before(axis), settings.padding_after(axis));
  const Value windows =
      sliding_windows(pad(node.operands[0], widths), 3, across.size, across.step, across.dilation);
  const Dim depth = weight.shape()[1] * weight.shape()[3];
  const Dim& width = node.shape[3];
  const Dim places = node.shape[2] * width;
  // A small image would fill its last vectors poorly, so the lanes then lie along the channels.
  constexpr std::int64_t most_places = 255;
  const std::int64_t panel = target.vector_bits / (8 * size_of(node.dtype)) * 2;
  const bool turns = magnitude(places) <= most_places && is_multiple_of(node.shape[1], panel);
  const Value lines = turns ? reshape(stored(transpose(windows, {0, 2, 3, 1, 4})),
                                      {node.shape[0], 1, windows.shape()[2] * width, depth})
                            : reshape(stored(transpose(windows, {0, 1, 4, 2, 3})),
                                      {node.shape[0], depth, windows.shape()[2] * width});
  Value total;
  for (std::int64_t row = 0; row < down.size; ++row) {
    const Value own = reshape(slice(weight, 2, row, row + 1), {node.shape[1], depth});
    const Dim first = width * (row * down.dilation);
    const Value part = slice(lines, 2, first, first + places);
    const Value term =
        turns
            ? batched_product(
                  part,
                  stored(transpose(reshape(own, {node.shape[1] / panel, panel, depth}), {0, 2, 1})))
            : batched_product(stored(own), part);
    total = total.defined() ? total + term : term;
  }
  return reshape(turns ? transpose(total, {0, 1, 3, 2}) : total, node.shape);
}

}  // namespace

Graph with_convolutions_by_rows(const Graph& graph, const Target& target) {
  return rebuilt(graph, [&](int /*number*/, Node node) {
    return pays_by_rows(node) ? convolved_by_rows(node, target) : Node::make(std::move(node));
  });
}

}  // namespace fusewright::detail
