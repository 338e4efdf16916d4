// The graph of a block, and the nodes that stand for a region outside.

#include <fmt/format.h>
#include <fusewright/ops.h>

#include "fuser/region/draft.h"
#include "graph/evaluate.h"
#include "graph/operations/axes.h"
#include "graph/operations/promotion.h"

namespace fusewright::detail {
namespace {

class RegionBuilder {
 public:
  RegionBuilder(const Graph& graph, const Draft& draft, const Blocking& blocking)
      : graph_(graph),
        draft_(draft),
        extents_(draft.axes.extents),
        first_cut_(blocking.is_parallel ? 0 : draft.axes.rows),
        sizes_(extents_),
        values_(draft.pieces.size()) {
    region_.blocking = blocking;
    region_.unskipped = draft.unskipped;
    std::fill(sizes_.begin() + first_cut_, sizes_.begin() + draft.axes.rows, 1);
    sizes_[draft.axes.rows] = Dim::named(block_rows_name, blocking.block_rows());
    if (!blocking.columns) return;
    const std::int64_t step = is_multiple_of(*blocking.columns, column_step) ? column_step : 1;
    sizes_.back() = step * Dim::named(block_columns_name, blocking.columns->example() / step);
  }

  Region run(int number, std::map<const Node*, Value>& replacements) {
    for (auto i = std::ssize(values_) - 1; i >= 0; --i) {
      const Piece& piece = draft_.pieces[i];
      values_[i] =
          piece.is_computed ? compute(piece) : operand(graph_.value(piece.node), piece.placement);
    }
    if (region_.blocking.columns) add_ranges();
    const Value call = Node::make({Op::region, u8, {}, operands_, Dim(number)});
    for (std::size_t i = 0; i < values_.size(); ++i) {
      const Piece& piece = draft_.pieces[i];
      if (!piece.is_result) continue;
      const LabelScope label(graph_[piece.node].label);
      replacements[&graph_[piece.node]] = draft_.is_partial(piece)
                                              ? add_partial(call, piece, values_[i])
                                              : add_rows(call, piece, values_[i]);
    }
    for (Trace* trace : {&region_.body, &region_.start})
      trace->output_names = default_output_names(trace->outputs.size());
    return std::move(region_);
  }

 private:
  Shape block_of(const Shape& shape, const Placement& placement) const {
    return resized(shape, placement, extents_, sizes_);
  }

  Port port_of(const Unfolded& array) const {
    Port port{{array.positions.begin() + first_cut_, array.positions.end()}};
    port.axes.resize(region_.blocking.batch.size() + 3, -1);
    return port;
  }

  /// A block of an array that is computed outside.
  Value operand(const Value& whole, const Placement& placement) {
    const Node& node = Node::of(whole);
    const auto [first, last] = known_.equal_range(&node);
    const auto known = std::find_if(
        first, last, [&](const auto& entry) { return entry.second.first == placement; });
    if (known != last) return known->second.second;
    const Unfolded array = unfolded(node.shape, placement, extents_);
    operands_.push_back(node.weak ? whole : reshape_to(whole, array.shape));
    region_.operands.push_back(port_of(array));
    const std::string name =
        node.op == Op::input ? node.name() : fmt::format("operand{}", operands_.size() - 1);
    const Value& input = region_.body.inputs.emplace_back(
        make_input(name, node.dtype, array.with_sizes(sizes_), node.weak));
    return known_
        .emplace(&node, std::pair(placement, reshape_to(input, block_of(node.shape, placement))))
        ->second.second;
  }

  /// The row-major positions of a block's elements in the whole array.
  Value positions(const Piece& piece) {
    const Shape& shape = graph_[piece.node].shape;
    const Unfolded array = unfolded(shape, piece.placement, extents_);
    const Shape block = array.with_sizes(sizes_);
    Value total = 0;
    for (int own = 0; own < std::ssize(block); ++own) {
      Value along = iota({array.shape[own]});
      if (const auto axis = std::ranges::find(array.positions, own); axis != array.positions.end())
        along = operand(along, with_size(Placement(extents_.size(), 0),
                                         static_cast<int>(axis - array.positions.begin()), 1));
      total = total + reshape_to(along * Value(row_major_strides(array.shape)[own]),
                                 with_size(Shape(block.size(), 1), own, block[own]));
    }
    return reshape_to(total, block_of(shape, piece.placement));
  }

  Value compute(const Piece& piece) {
    Node node = graph_[piece.node];
    if (node.op == Op::iota) return positions(piece);
    node.shape = block_of(node.shape, piece.placement);
    node.operands = mapped(piece.operands, [&](int operand) { return values_[operand]; });
    if (!draft_.is_partial(piece) || !is_floating(node.dtype)) return Node::make(std::move(node));
    // What is only part of a total is not rounded.
    if (is_half(node.dtype) && (node.op == Op::matmul || node.op == Op::sum)) node.dtype = f32;
    if (node.op == Op::prod) node.dtype = f64;
    if (node.op != Op::matmul) node.operands = {cast(node.operands.front(), node.dtype)};
    const Value part = Node::make(std::move(node));
    return Node::of(part).op == Op::sum ? cast(part, f64) : part;
  }

  Value add_result(const Value& call, const Value& block, const Unfolded& array, const Port& port) {
    const Dim position = region_.results.size();
    region_.results.push_back(port);
    region_.result_types.push_back({.dtype = block.dtype(), .shape = array.shape});
    region_.body.outputs.push_back(block);
    return Node::make({Op::result, block.dtype(), array.shape, {call}, position});
  }

  Value add_rows(const Value& call, const Piece& piece, const Value& block) {
    const Shape& shape = graph_[piece.node].shape;
    const Unfolded array = unfolded(shape, piece.placement, extents_);
    return reshape_to(
        add_result(call, reshape_to(block, array.with_sizes(sizes_)), array, port_of(array)),
        shape);
  }

  /// The result is [batch..., workers, the rest...], so that a worker's part is in one piece.
  Value add_partial(const Value& call, const Piece& piece, const Value& block) {
    const Node& node = graph_[piece.node];
    const Blocking& blocking = region_.blocking;
    const int batch_rank = static_cast<int>(blocking.batch.size());
    const Unfolded own = unfolded(node.shape, piece.placement, extents_);
    std::vector<int> order;
    std::vector<int> joined;
    for (int axis = 0; axis < batch_rank; ++axis)
      own.positions[axis] < 0 ? joined.push_back(axis) : order.push_back(own.positions[axis]);
    joined.push_back(batch_rank);
    Unfolded array{blocking.batch, sequence(batch_rank)};
    array.shape.emplace_back(blocking.workers);
    array.positions.resize(extents_.size(), -1);
    Shape block_shape(array.shape.size(), 1);
    for (int axis = 0; axis < std::ssize(own.shape); ++axis) {
      if (std::ranges::count(order, axis) > 0) continue;
      if (blocking.columns && axis == own.positions.back())
        array.positions.back() = static_cast<int>(array.shape.size());
      order.push_back(axis);
      array.shape.push_back(own.shape[axis]);
      block_shape.push_back(own.with_sizes(sizes_)[axis]);
    }
    Port port = port_of(array);
    port.axes.back() = batch_rank;
    port.combine = combiner_of(node.op);
    const Dim count = element_count({array.shape.begin() + batch_rank + 1, array.shape.end()});
    region_.start.outputs.push_back(
        make_constant(identity_of(port.combine, block.dtype()), block.dtype(), {count}));
    const Value parts = add_result(call, reshape_to(block, block_shape), array, port);
    const Value total = make_node(node.op == Op::matmul ? Op::sum : node.op,
                                  without_axes(array.shape, joined), {parts}, joined);
    return cast(reshape_to(transpose(total, inverse_of(order)), node.shape), node.dtype);
  }

  /// Two more operands: for each row, the first column that the masks keep and the one after the
  /// last. A row that keeps nothing takes them all, and so gives what it would without blocks.
  void add_ranges() {
    Value is_kept;
    for (const auto& [position, hiding] : draft_.masks) {
      const Piece& piece = draft_.pieces[position];
      const Value& whole = graph_.value(piece.node);
      const Unfolded array = unfolded(whole.shape(), piece.placement, extents_);
      std::vector<int> order = array.positions;
      std::erase(order, -1);
      const Value mask = reshape_to(
          transpose(reshape_to(whole, array.shape), order),
          mapped(array.positions, [&](int own) { return own < 0 ? Dim(1) : array.shape[own]; }));
      const Value keeps = mask != make_constant(hiding, mask.dtype(), mask.shape());
      is_kept = is_kept.defined() ? is_kept & keeps : keeps;
    }
    const Dim& columns = extents_.back();
    const Value column = cast(iota({columns}), index_dtype_for(columns));
    const Value all = full({}, Value(columns), column.dtype());
    const Value end = max(where(is_kept, column + 1, 0), -1);
    const Value begin = min(where(is_kept, column, all), -1);
    const std::vector<int> uncut = sequence(first_cut_);
    for (const Value& bound :
         {min(where(end == 0, 0, begin), uncut), max(where(end == 0, all, end), uncut)}) {
      operands_.push_back(cast(bound, i64));
      Port& port = region_.operands.emplace_back(Port{std::vector(bound.ndim() + 2, -1)});
      for (int axis = 0; axis < bound.ndim(); ++axis)
        port.axes[axis] = bound.shape()[axis] == 1 ? -1 : axis;
    }
  }

  const Graph& graph_;
  const Draft& draft_;
  const Shape& extents_;
  /// A block has the whole of the axes before this one.
  int first_cut_;
  /// The extents of the axes in a block.
  Shape sizes_;
  Region region_;
  std::vector<Value> values_;
  std::vector<Value> operands_;
  std::multimap<const Node*, std::pair<Placement, Value>> known_;
};

}  // namespace

Region build(const Graph& graph, const Draft& draft, const Blocking& blocking, int number,
             std::map<const Node*, Value>& replacements) {
  return RegionBuilder(graph, draft, blocking).run(number, replacements);
}

}  // namespace fusewright::detail
