#pragma once

#include <memory>

#include "codegen/cpu/target.h"

namespace llvm {
class TargetMachine;
}

namespace fusewright::detail::cpu {

/// LLVM's code generator for `cpu`, for the caller's use alone. They are slow to make, so it goes
/// back to a pool when the handle is dropped.
std::shared_ptr<llvm::TargetMachine> borrow_machine(const Cpu& cpu);

}  // namespace fusewright::detail::cpu
