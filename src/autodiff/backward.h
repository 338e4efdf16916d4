#pragma once

#include "graph/graph.h"

namespace fusewright::detail {

/// A function as two halves that run apart.
struct SplitTrace {
  /// The same inputs and outputs, and then as further outputs the intermediates that are saved.
  Trace forward;
  /// From the saved inputs, the saved intermediates and one cotangent for each output, to the
  /// gradients.
  Trace backward;
  /// The positions of the forward inputs that are saved.
  std::vector<int> saved_inputs;
};

/// For each node of a graph, whether it is a product that should not be saved.
using RepeatedProducts = std::function<std::vector<bool>(const Graph&)>;

/// Differentiates with respect to the first `argument_count` inputs; those that are not
/// floating-point get zeros. Saves what moves the fewest bytes, and recomputes the rest.
SplitTrace split_for_backward(const Trace& trace, std::size_t argument_count,
                              const RepeatedProducts& repeated);

}  // namespace fusewright::detail
