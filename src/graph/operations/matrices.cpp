#include "graph/operations/matrices.h"

#include <fusewright/ops.h>

#include "graph/operations/axes.h"
#include "graph/operations/promotion.h"
#include "graph/shape.h"

namespace fusewright::detail {

Value lu_of(const Value& a) {
  return make_node(Op::lu, with_size(a.shape(), a.ndim() - 2, a.shape().back() + 2), {a});
}

Value cholesky_of(const Value& a) { return make_node(Op::cholesky, a.shape(), {a}); }

Value substituted(const Value& triangle, const Value& b, bool is_upper) {
  Shape shape = broadcast_shapes(
      "substitute", std::vector{full(with_size(triangle.shape(), triangle.ndim() - 1, 1), 0), b});
  const int rank = static_cast<int>(shape.size());
  Shape own = triangle.shape();
  own.insert(own.begin(), rank - own.size(), 1);
  // All that shares a triangle becomes more columns.
  std::vector<int> sharing;
  for (int axis = 0; axis < rank - 2; ++axis) {
    if (own[axis] == 1) sharing.push_back(axis);
  }
  const Value kept = reshape_to(triangle, without_axes(own, sharing));
  sharing.push_back(rank - 1);
  const Value columns = merged_last(expand_to(b, shape), sharing);
  const Value solved = make_node(Op::substitute, columns.shape(), {kept, columns},
                                 Along{columns.ndim() - 2, is_upper});
  const std::vector<int> order = axes_moved_last(rank, sharing);
  return transpose(reshape_to(solved, mapped(order, [&](int axis) { return shape[axis]; })),
                   inverse_of(order));
}

}  // namespace fusewright::detail
