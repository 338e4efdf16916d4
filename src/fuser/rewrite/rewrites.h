#pragma once

// Each rewrite takes a simplified graph. `make_plan` applies them in this order.

#include "graph/shape.h"
#include "kernel/library_call.h"
#include "kernel/target.h"

namespace fusewright::detail {

/// Nothing if the graph has no node for the rewrite to change.
using Rewritten = std::optional<Graph>;

/// Reshapes the scatters that update an input, so that they can be done where it lies and touch no
/// more of it than their indices pick.
Rewritten make_updates_sparse(const Graph& graph, const std::vector<Update>& updates);

/// Turns each cumulative sum or product of few long rows into one of many short rows, each of which
/// starts from the total of those before it. One block of a GPU would otherwise walk a whole row.
Rewritten split_long_scans(const Graph& graph);

/// Replaces the small masks that follow from positions alone, and are the same everywhere, with
/// constants. A Jacobian's basis leaves those once its elements have been mixed.
Rewritten fold_uniform_masks(const Graph& graph);

/// Spells out work on the small arrays of each row, such as 3-vectors and 6 by 6 matrices, as
/// elementwise work on their elements. Slices, stacks and products then end no kernel, lanes lie
/// across the rows, and an element that is known to be masked costs nothing.
Rewritten spell_out_small_arrays(const Graph& graph);

/// Turns the sum of a batch of matrix products into one deeper product.
Rewritten deepen_summed_products(const Graph& graph);

/// Converts the half-precision operands of the products that oneDNN will compute.
Rewritten widen_products(const Graph& graph, const Target& target);

/// Gives oneDNN's convolutions the layout that they want, and keeps what follows them in it, so
/// that nothing is transposed between two of them.
Rewritten move_channels(const Graph& graph, const Target& target);

/// Leaves only the products that the target's library will compute. Other convolutions become
/// windows and a `matmul`, and other matrix products become sums.
Rewritten expand_products(const Graph& graph, const Target& target);

/// Does arithmetic on positions in i32, where it is sure to fit and is only compared or converted.
Rewritten narrow_positions(const Graph& graph);

/// Sorts the updates of scatters by their indices, where a GPU would otherwise have few threads
/// that each take many. The sort is stable, so the updates of one element form a run that is still
/// in order, and each run can have a thread of its own.
Rewritten sort_scatters(const Graph& graph);

/// Spells out the stores that a graph needs. A concat that is an output, or whose pieces are costly
/// or many, becomes an `assemble` of one `place` for each piece. The others stay views. A sort gets
/// a `copy` of its keys, and a product one of each operand that its library cannot read. `layouts`
/// are those of the inputs, and of any other arrays that are not row-major.
Graph expose_stores(const Graph& graph, const Layouts& layouts, const Target& target);

// What the rewrites share.

inline bool widens_half(const Node& node) {
  return node.op == Op::cast && node.dtype == f32 && is_half(node.operands.front().dtype());
}
bool goes_to_onednn(const Node& node, const Target& target);
/// A scatter's index without its repeats along the axes other than `axis`.
Value distinct_part(const Value& index, int axis);

}  // namespace fusewright::detail
