#pragma once

#include <fusewright/detail/tree.h>
#include <fusewright/tensor.h>

#include "graph/graph.h"

namespace fusewright::detail {

/// A traced function. Its inputs are the arguments and then the captured tensors.
struct Recording {
  Trace trace;
  std::vector<Tensor> captured;
  /// How the outputs are arranged.
  Lengths output_lengths;
};

/// Calls `function` on `inputs`. While it runs, tensors that this thread uses as values are
/// captured.
Recording record(const FlatFunction<Value>& function, const Flat<Value>& inputs);

/// True while this thread is inside `record`.
bool is_tracing();

}  // namespace fusewright::detail
