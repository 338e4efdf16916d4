#pragma once

#include <fusewright/jit.h>
#include <fusewright/program.h>

#include "runtime/tracing.h"

namespace fusewright::detail {

struct ProgramData {
  /// Its trace's inputs are the declared ones, and then the captured tensors.
  Recording recording;
  JitOptions options;
  std::vector<TensorSpec> inputs = {};
  std::vector<TensorSpec> outputs = {};
  Function<std::vector<Tensor>(std::vector<Tensor>)> function = {};

  static Program make(Recording recording, const JitOptions& options = {});
};

}  // namespace fusewright::detail
