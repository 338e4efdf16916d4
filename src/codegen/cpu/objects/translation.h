#pragma once

#include <llvm/IR/Module.h>

#include "codegen/cpu/builder.h"
#include "codegen/cpu/objects/llvm_versions.h"
#include "kernel/kernel.h"
#include "process/fork.h"

namespace llvm {
class TargetMachine;
}

namespace fusewright::detail::cpu {

std::string phase_name(const std::string& kernel, std::size_t phase);

/// One LLVM module, on its way to an object file.
class Translation {
 public:
  Translation(const std::string& name, const Cpu& cpu);
  /// Of just this kernel.
  Translation(const Kernel& kernel, const Cpu& cpu) : Translation(kernel.name, cpu) {
    add(kernel, kernel.name);
  }

  void add(const Kernel& kernel, const std::string& name);
  llvm::Module& module() { return module_; }
  const std::set<std::string>& imports() const { return builder_.imports(); }

  std::string ir();
  std::string generate(llvm::CodeGenFileType type);

 private:
  void tidy();

  ForkGuard guard_;
  std::shared_ptr<llvm::TargetMachine> machine_;
  llvm::LLVMContext context_;
  llvm::Module module_;
  Builder builder_;
};

}  // namespace fusewright::detail::cpu
