#pragma once

#include "graph/graph.h"

namespace fusewright::detail {

/// A backward pass that runs apart from its forward one, and recomputes all that it needs of it.
struct BackwardTrace {
  /// From the saved inputs, and then one cotangent for each forward output, to the gradients.
  Trace trace;
  /// The positions of the forward inputs that it reads.
  std::vector<int> saved;
};

/// Differentiates with respect to the first `argument_count` inputs. Those that are not
/// floating-point get zeros.
BackwardTrace backward_of(const Trace& forward, std::size_t argument_count);

}  // namespace fusewright::detail
