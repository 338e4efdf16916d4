#pragma once

#include "graph/graph.h"

namespace fusewright::detail {

/// Removes markers and dead code, folds constants and merges common subexpressions. Every rewrite
/// keeps the bits of the result, except that a small constant power becomes multiplications.
Graph simplify(const Graph& graph);

/// Makes the simplest value that equals a node, whose operands are already simplified. It makes no
/// node twice.
std::function<Value(Node)> make_simplifier();

/// Copies each output that is an input, a constant, a view or another output, so that all can be
/// written to memory of their own.
Graph with_own_outputs(const Graph& graph);

}  // namespace fusewright::detail
