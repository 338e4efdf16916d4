#include "codegen/cpu/objects/translation.h"

#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Pass.h>
#include <llvm/PassInfo.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Scalar.h>
#include <llvm/Transforms/Utils.h>

#include "codegen/cpu/emit.h"
#include "codegen/cpu/machine.h"
#include "process/fail.h"
#include "process/spare_memory.h"

namespace fusewright::detail::cpu {
namespace {

/// LLVM's back end, less two passes. Strength reduction takes up to two thirds of its time and
/// gains nothing on loops this wide. The scheduler would pull apart the vectors that are in flight
/// side by side. LLVM's own switches for them would hold for its other users in the process too.
class BackEnd final : public llvm::legacy::PassManager {
 public:
  void add(llvm::Pass* pass) override {
    const llvm::PassInfo* info = llvm::Pass::lookupPassInfo(pass->getPassID());
    const llvm::StringRef name = info != nullptr ? info->getPassArgument() : "";
    if (name == "loop-reduce" || name == "machine-scheduler") {
      delete pass;
    } else {
      PassManager::add(pass);
    }
  }
};

}  // namespace

std::string phase_name(const std::string& kernel, std::size_t phase) {
  return fmt::format("{}_phase{}", kernel, phase);
}

Translation::Translation(const std::string& name, const Cpu& cpu)
    : machine_(borrow_machine(cpu)), module_(name, context_), builder_(module_, cpu) {
  module_.setTargetTriple(TripleSince<21>(machine_->getTargetTriple().str()));
  module_.setDataLayout(machine_->createDataLayout());
}

void Translation::add(const Kernel& kernel, const std::string& name) {
  for (std::size_t i = 0; i < kernel.phases.size(); ++i)
    emit_phase(builder_, kernel, kernel.phases[i], phase_name(name, i));
}

void Translation::tidy() {
  std::string problems;
  llvm::raw_string_ostream stream(problems);
  if (llvm::verifyModule(module_, &stream)) internal_error(problems);
  // The emitter has already vectorised, unrolled and hoisted. Other passes would only cost time.
  llvm::legacy::PassManager passes;
  passes.add(llvm::createPromoteMemoryToRegisterPass());
  passes.add(llvm::createEarlyCSEPass());
  passes.run(module_);
}

std::string Translation::ir() {
  tidy();
  std::string text;
  llvm::raw_string_ostream(text) << module_;
  return text;
}

std::string Translation::generate(llvm::CodeGenFileType type) {
  tidy();
  // About three times what the back end was measured to take.
  constexpr std::size_t bytes_per_instruction = 8 << 10;
  const MemoryClaim claim(module_.getInstructionCount() * bytes_per_instruction);
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  BackEnd passes;
  if (machine_->addPassesToEmitFile(passes, stream, nullptr, type))
    internal_error("LLVM cannot write this kind of file");
  passes.run(module_);
  return std::string(bytes);
}

}  // namespace fusewright::detail::cpu
