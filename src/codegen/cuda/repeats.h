#pragma once

#include "codegen/cuda/blocks.h"

namespace fusewright::detail::cuda {

/// The loops that one thread takes for its row, with the state in registers.
void emit_repeats(Writer& writer, BlockEmitter& blocks, const Kernel& kernel, const Phase& phase);

}  // namespace fusewright::detail::cuda
