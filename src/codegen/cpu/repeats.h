#pragma once

#include "codegen/cpu/blocks.h"

namespace fusewright::detail::cpu {

/// The tasks of a phase that has repeats. Each is a worker.
void emit_repeats(Builder& builder, const Kernel& kernel, const Phase& phase, const Range& tasks);

}  // namespace fusewright::detail::cpu
