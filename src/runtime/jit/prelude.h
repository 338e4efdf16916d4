#pragma once

// Work that depends only on weights is done once, and again when one of them changes.

#include "runtime/jit/compilation.h"
#include "runtime/tensor/executable.h"

namespace fusewright::detail {

/// A graph in two parts. The first takes the weights. The second takes all of the graph's inputs,
/// and then the results of the first.
struct Halves {
  std::vector<int> weights;
  Trace before;
  Trace rest;
};

/// How much of the work on an input is worth keeping.
enum class Keep : std::uint8_t { nothing, conversions, everything };

/// The graph must be simplified, and own its outputs. `keep` has an item for each input.
Halves split_off_prelude(const Graph& graph, std::vector<Keep> keep, const Target& target);

/// Compiles a function with such work taken out of each call. Nothing if it has none.
Binder load_with_prelude(const Compilation& function);

}  // namespace fusewright::detail
