#pragma once

// Chooses the form of each loop, and moves out of its steps what is better done for all at once.

#include "graph/loops/open_loop.h"
#include "kernel/target.h"

namespace fusewright::detail {

/// Puts inside kernels the loops of a simplified graph whose rows are independent. The others will
/// run around kernels, and say why.
Graph place_loops(Graph graph, const Target& target, bool fuse);

/// A graph in which one loop is part of a kernel, or why it cannot be. The kernel also takes in the
/// loops whose stacks it reads, and the elementwise work between them.
std::variant<Graph, std::string> into_kernel(const Graph& graph, int loop, const Target& target);

// Each of these gives a loop's results anew, or nothing if it finds nothing to change.

/// Does the products that need only a step's items ahead of the loop, as one large product each.
std::optional<Values> with_products_ahead(const Value& loop, const Target& target);

/// Does after the loop the long sums and the products that no later step needs.
std::optional<Values> with_sums_afterward(const Value& loop, const Target& target);

/// Has each row keep its own part of the totals that sum over all rows.
std::optional<Values> with_totals_by_row(const Value& loop);

/// Adds a few elements to an array where they lie, and not by way of an array of zeros.
Graph with_sparse_totals(const Graph& graph);

}  // namespace fusewright::detail
