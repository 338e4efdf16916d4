#pragma once

#include <string>

#include "graph/graph.h"

namespace fusewright::detail {

/// The trace as a graph file. Throws if it holds a user's `custom_vjp`, which text cannot express.
std::string print_graph(const Trace& trace);

/// True for the words that graph files keep for themselves, such as `inf` and `None`.
bool is_reserved_word(std::string_view name);

}  // namespace fusewright::detail
