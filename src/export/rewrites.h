#pragma once

// What takes the place of the libraries that an export lacks. Both take a simplified graph.

#include "graph/graph.h"
#include "kernel/target.h"

namespace fusewright::detail {

/// With loops in place of factorisations and substitutions.
Graph with_eliminations_as_loops(const Graph& graph);

/// With one product for each row of a convolution's weight. Those share windows that span only the
/// columns, so a 3 by 3 weight copies its image three times and not nine. It comes before the
/// prelude, which rearranges the weight.
Graph with_convolutions_by_rows(const Graph& graph, const Target& target);

}  // namespace fusewright::detail
