#pragma once

#include "fuser/target.h"
#include "graph/graph.h"

namespace fusewright::detail {

/// Leaves only the products that the target's library will compute, in the form of a `LibraryCall`.
/// Other convolutions become windows and a `matmul`, and other matrix products become sums.
Graph expand_products(const Graph& graph, const Target& target);

}  // namespace fusewright::detail
