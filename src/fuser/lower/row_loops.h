#pragma once

// Lowers loops whose rows are independent. A row's small arrays become single values.

#include "fuser/lower/lower.h"
#include "graph/loops/loop.h"

namespace fusewright::detail {

/// The most terms of a reduction or a product that a row works out by itself.
inline constexpr std::int64_t most_row_terms = 32;

/// Of each result of a reduction or a matrix product.
inline Dim terms_of(const Node& node) {
  const Shape& from = node.operands.front().shape();
  return node.op == Op::matmul
             ? from.back()
             : element_count(mapped(node.axes(), [&](int axis) { return from[axis]; }));
}

/// An array as [before, rows, after]. One that all rows share has only `before`.
struct RowSplit {
  std::int64_t before = 1;
  std::int64_t after = 1;
  bool has_rows = false;

  std::int64_t count() const { return before * after; }
};

/// Nothing if a row's part of the array would be too large.
std::optional<RowSplit> split_by_rows(const Shape& shape, const Dim& rows, bool rows_come_last);

/// Why the body of such a `loop` node cannot be one kernel. Empty if it can.
std::string obstacle_to_kernel(const Loop& loop);

Lowered lower_row_loops(const Graph& graph, int loop, const Layouts& layouts);

}  // namespace fusewright::detail
