#pragma once

// Passes over the loops of a simplified graph. What they return is simplified too.

#include "graph/graph.h"

namespace fusewright::detail {

/// Simplifies the bodies, drops the state and the stacks that nothing needs, and spells out single
/// steps that gain nothing as loops. Two loops that compute the same state become one.
Graph tidy_loops(Graph graph);

/// Merges one such pair, if there is any.
std::optional<Graph> merge_twin_loops(const Graph& graph);

/// Chooses what each step saves, where a later loop would compute it again from the saved state.
Graph cut_between_loops(Graph graph);

}  // namespace fusewright::detail
