#include <fusewright/ops.h>

#include <algorithm>

#include "fuser/rewrite/rewrites.h"

namespace fusewright::detail {
namespace {

/// Half precision is widened, added to, and rounded again.
bool rounds_scatter(const Node& cast) {
  if (cast.op != Op::cast) return false;
  const Node& scatter = Node::of(cast.operands.front());
  if (scatter.op != Op::scatter_add) return false;
  const Node& array = Node::of(scatter.operands.front());
  return widens_half(array) && array.operands.front().dtype() == cast.dtype;
}

/// Widens only the elements that are picked. The updates of each are added at its first pick.
/// Finding that compares all pairs of indices, which must be less work than the whole array.
std::optional<Value> rounded_where_picked(const Node& scatter) {
  const Value& array = Node::of(scatter.operands[0]).operands.front();
  const Value& index = scatter.operands[1];
  const int axis = scatter.along().axis;
  const Value keys = distinct_part(index, axis);
  if (keys.ndim() == max_rank ||
      magnitude(element_count(keys.shape())) >
          magnitude(element_count(array.shape())) / magnitude(keys.shape()[axis]))
    return std::nullopt;
  const Value is_equal = expand_dims(keys, axis + 1) == expand_dims(keys, axis);
  const Value turn = iota(is_equal.shape(), axis + 1);
  const Value first =
      broadcast_to(min(where(is_equal, turn, Value(keys.shape()[axis])), axis + 1), index.shape());
  const auto at = [&](Op op, std::vector<Value> operands) {
    const Shape shape = operands[op == Op::gather ? 1 : 0].shape();
    return make_node(op, shape, std::move(operands), Along{axis});
  };
  const Value totals =
      at(Op::scatter_add, {cast(at(Op::gather, {array, index}), f32), first, scatter.operands[2]});
  return at(Op::scatter, {array, index, cast(at(Op::gather, {totals, first}), array.dtype())});
}

}  // namespace

Rewritten make_updates_sparse(const Graph& graph, const std::vector<Update>& updates) {
  if (updates.empty() || !graph.has(is_scatter)) return {};
  std::vector<bool> is_updated(graph.size());
  for (const Update& update : updates) is_updated[update.input] = true;
  std::vector<bool> reads_updated = is_updated;
  return rebuilt(graph, [&](int number, Node node) {
    const std::vector<int>& operands = graph.operands(number);
    reads_updated[number] =
        std::ranges::any_of(operands, [&](int operand) { return reads_updated[operand]; });
    if (node.op == Op::reshape) is_updated[number] = is_updated[operands[0]];
    if (is_scatter(node) && is_updated[operands[0]]) {
      is_updated[number] = true;
      // Indices and updates that are taken from the array must be read before it changes.
      const auto copied = [](const Value& x) { return make_node(Op::copy, x.shape(), {x}); };
      const Value index = node.operands[1];
      if (reads_updated[operands[1]] && !node.along().is_sorted)
        node.operands[1] =
            broadcast_to(copied(distinct_part(index, node.along().axis)), index.shape());
      if (reads_updated[operands[2]]) node.operands[2] = copied(node.operands[2]);
    } else if (rounds_scatter(node) &&
               is_updated[graph.operands(graph.operands(operands[0])[0])[0]]) {
      is_updated[number] = true;
      if (const std::optional<Value> sparse = rounded_where_picked(Node::of(node.operands[0])))
        return *sparse;
    }
    return Node::make(std::move(node));
  });
}

}  // namespace fusewright::detail
