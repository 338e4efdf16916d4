// Proves that the elements which a mask hides add nothing to a region's results.

#include <cmath>

#include "fuser/region/draft.h"
#include "graph/evaluate.h"
#include "kernel/strided.h"

namespace fusewright::detail {
namespace {

/// The step along the columns in each piece, if those can be cut wherever they go.
std::optional<Shape> place_columns(const Graph& graph, const std::vector<Piece>& pieces, int seed,
                                   const Dim& stride, const Dim& extent) {
  const int count = static_cast<int>(pieces.size());
  // The computed pieces that have each piece as a side, and which.
  std::vector<std::vector<std::pair<int, int>>> sides(count);
  const auto sides_of = [&](int piece) {
    std::vector<int> all = pieces[piece].operands;
    all.push_back(piece);
    return all;
  };
  for (int piece = 0; piece < count; ++piece) {
    for (int side = 0;
         const int other : pieces[piece].is_computed ? sides_of(piece) : std::vector<int>())
      sides[other].emplace_back(piece, side++);
  }
  std::vector<std::optional<Dim>> strides(count);
  strides[seed] = stride;
  for (std::vector pending{seed}; !pending.empty();) {
    const int current = pending.back();
    pending.pop_back();
    for (const auto& [piece, side] : sides[current]) {
      const auto cut =
          follow(graph[pieces[piece].node], side, {strides[current].value_or(0)}, {extent});
      if (!cut) return std::nullopt;
      for (int i = 0; const int other : sides_of(piece)) {
        const Dim& own = (*cut)[i++].front();
        if (!strides[other] && own != 0) pending.push_back(other);
        if (std::exchange(strides[other], own).value_or(own) != own) return std::nullopt;
      }
    }
  }
  return mapped(strides, [](const std::optional<Dim>& own) { return own.value_or(0); });
}

/// What each piece holds at a hidden element. Whatever is not known is taken to be finite.
class HiddenValues {
 public:
  HiddenValues(const Graph& graph, const Draft& draft, const Shape& columns, const Mask& mask)
      : graph_(graph), draft_(draft), columns_(columns), values_(columns.size()) {
    const Piece& masking = draft.pieces[mask.piece];
    for (auto i = std::ssize(values_) - 1; i >= 0; --i) {
      const Piece& piece = draft.pieces[i];
      const bool is_mask = piece.node == masking.node && piece.placement == masking.placement &&
                           columns[i] == columns[mask.piece];
      values_[i] = is_mask ? mask.hiding : value_of(static_cast<int>(i));
    }
  }

  /// Whether each reduction or product that joins rows or columns is given its identity.
  bool add_nothing() const {
    for (int i = 0; i < std::ssize(values_); ++i) {
      const Piece& piece = draft_.pieces[i];
      const Node& node = graph_[piece.node];
      const bool joins = node.kind() == Kind::reduction || node.op == Op::matmul;
      const auto has_columns = [&](int operand) { return columns_[operand] != 0; };
      if (!joins || has_both(i) || std::ranges::none_of(piece.operands, has_columns)) continue;
      const Scalar identity = identity_of(combiner_of(node.op), node.dtype);
      if (std::ranges::none_of(piece.operands, [&](int operand) {
            return has_both(operand) && (values_[operand] == identity ||
                                         (combiner_of(node.op) == Op::add && is(operand, 0)));
          }))
        return false;
    }
    return true;
  }

 private:
  using Known = std::optional<Scalar>;

  static double real(Scalar value, DType dtype) { return convert(value, dtype, f64).real(); }
  bool has_both(int piece) const {
    return columns_[piece] != 0 && draft_.axes.has_rows(draft_.pieces[piece].placement);
  }
  DType dtype_of(int piece) const { return graph_[draft_.pieces[piece].node].dtype; }
  bool is(int piece, double number) const {
    const Known& value = values_[piece];
    return value && real(*value, dtype_of(piece)) == number;
  }
  bool is_infinite(int piece) const { return is(piece, HUGE_VAL) || is(piece, -HUGE_VAL); }

  /// Such a value may be the maximum or the total of a column that keeps nothing. Only rows that
  /// keep nothing are looked for when the code runs.
  bool is_by_column(int piece) const {
    while (draft_.pieces[piece].is_computed && only_strides(graph_[draft_.pieces[piece].node].op))
      piece = draft_.pieces[piece].operands.front();
    return columns_[piece] != 0 && !has_both(piece);
  }

  Known value_of(int position) const {
    const Piece& piece = draft_.pieces[position];
    const Node& node = graph_[piece.node];
    if (node.op == Op::constant) return node.constant();
    if (piece.operands.empty()) return std::nullopt;
    const int a = piece.operands.front();
    const int b = piece.operands.back();
    if (only_strides(node.op)) return values_[a];
    if (node.kind() != Kind::elementwise || node.op == Op::wrap_index) return std::nullopt;
    if (node.op == Op::where) return chosen(a, piece.operands[1], b);
    if (values_[a] && values_[b]) {
      const auto operands =
          mapped(piece.operands, [&](int i) { return values_[i].value_or(Scalar()); });
      return evaluate(node.op, operands, dtype_of(b), node.dtype);
    }
    const int known = values_[a] ? a : b;
    const bool absorbs = ((node.op == Op::mul || node.op == Op::bit_and) && is(known, 0)) ||
                         (node.op == Op::bit_or && node.dtype == bool_ && is(known, 1)) ||
                         (node.op == Op::div && is(a, 0) && !is_by_column(b)) ||
                         (node.op == Op::add && is_infinite(known)) ||
                         (node.op == Op::sub && is_infinite(a) && !is_by_column(b));
    return absorbs ? values_[known] : std::nullopt;
  }

  Known chosen(int condition, int a, int b) const {
    if (values_[condition]) return values_[is(condition, 0) ? b : a];
    return values_[a] == values_[b] || (is(a, 0) && is(b, 0)) ? values_[a] : std::nullopt;
  }

  const Graph& graph_;
  const Draft& draft_;
  const Shape& columns_;
  std::vector<Known> values_;
};

/// Conditions on a row's total or its like guard against rare values, and seldom hide anything.
bool tests_a_statistic(const Value& mask) {
  constexpr int most_nodes = 64;
  int seen = 0;
  const auto edges = [&](const Node& node) {
    const bool passes_on = node.kind() == Kind::elementwise || only_strides(node.op);
    return passes_on && ++seen < most_nodes ? all_operands(node) : std::span<const Value>();
  };
  return std::ranges::any_of(
      topological_order(std::span(&mask, 1), edges), [](const Value& source) {
        const Node& node = Node::of(source);
        return is_floating(node.dtype) &&
               (node.kind() == Kind::reduction || node.op == Op::result || is_product(node.op));
      });
}

/// The pieces that may be masks: conditions, terms and factors that wait for none of the real work.
std::vector<Mask> candidates(const Graph& graph, const Draft& draft, const Shape& columns,
                             const Dim& extent, const std::vector<bool>& follows_product) {
  constexpr std::size_t most = 32;
  std::vector<Mask> masks;
  for (int i = 0; i < std::ssize(columns) && masks.size() < most; ++i) {
    const Piece& piece = draft.pieces[i];
    const Node& node = graph[piece.node];
    Dim elements = extent;
    for (std::size_t axis = 0; axis < piece.placement.size(); ++axis) {
      if (piece.placement[axis] != 0) elements = elements * draft.axes.extents[axis];
    }
    if (columns[i] == 0 || follows_product[i] || elements != element_count(node.shape) ||
        (piece.is_computed && (only_strides(node.op) || node.op == Op::constant)) ||
        tests_a_statistic(graph.value(piece.node)))
      continue;
    if (node.dtype == bool_) masks.insert(masks.end(), {{i, {0}}, {i, {1}}});
    // Without a product of its own, a region reads its scores as an operand, and they are no mask.
    if (!is_floating(node.dtype) || piece.is_computed || graph[draft.seed].op != Op::matmul)
      continue;
    masks.push_back({i, scalar_of(-HUGE_VAL, node.dtype)});
    if (draft.axes.has_rows(piece.placement)) masks.push_back({i, scalar_of(0, node.dtype)});
  }
  return masks;
}

}  // namespace

void find_masks(const Graph& graph, Draft& draft, const Dim& stride, const Dim& extent) {
  std::vector<Piece>& pieces = draft.pieces;
  const auto seed = std::ranges::find(pieces, draft.seed, &Piece::node);
  if (seed == pieces.end()) return;
  const auto columns =
      place_columns(graph, pieces, static_cast<int>(seed - pieces.begin()), stride, extent);
  if (!columns) return;
  std::vector<bool> follows_product(pieces.size());
  bool stores_columns = false;
  for (auto i = std::ssize(pieces) - 1; i >= 0; --i) {
    const Piece& piece = pieces[i];
    const Node& node = graph[piece.node];
    const bool is_work =
        node.op == Op::matmul || (node.kind() == Kind::reduction && is_floating(node.dtype));
    follows_product[i] =
        &piece == &*seed || (piece.is_computed && is_work) ||
        std::ranges::any_of(piece.operands, [&](int operand) { return follows_product[operand]; });
    stores_columns =
        stores_columns || (piece.is_result && !draft.is_partial(piece) && (*columns)[i] != 0);
  }
  for (const Mask& mask : candidates(graph, draft, *columns, extent, follows_product)) {
    if (!stores_columns && HiddenValues(graph, draft, *columns, mask).add_nothing())
      draft.masks.push_back(mask);
    if (graph[pieces[mask.piece].node].dtype == bool_)
      draft.unskipped = stores_columns ? "whole rows are needed afterwards"
                                       : "no condition is sure to hide a column from every result";
  }
  if (draft.masks.empty()) return;
  draft.unskipped.clear();
  draft.axes.extents.push_back(extent);
  for (std::size_t i = 0; i < pieces.size(); ++i) pieces[i].placement.push_back((*columns)[i]);
}

}  // namespace fusewright::detail
