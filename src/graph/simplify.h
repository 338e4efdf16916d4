#pragma once

#include "graph/graph.h"

namespace fusewright::detail {

/// Removes markers and dead code, folds constants and merges common subexpressions. Every rewrite
/// keeps the bits of the result, except that a small constant power becomes multiplications.
///
/// Each output of the result is a computation or a concat that no other output shares, perhaps
/// reshaped, so that it can be written to memory of its own.
Graph simplify(const Graph& graph);

}  // namespace fusewright::detail
