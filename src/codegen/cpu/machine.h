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

/// Whether its code may hold instructions of the set that LLVM calls `feature`, which must be one
/// of its architecture's.
bool may_use(const Cpu& cpu, std::string_view feature);

}  // namespace fusewright::detail::cpu
