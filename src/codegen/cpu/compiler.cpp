// Turns a kernel into an object file, and links that into the process with ORC.

#include "codegen/cpu/compiler.h"

#include <llvm/Config/llvm-config.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/Transforms/Scalar.h>

#include <atomic>

#include "codegen/build_id.h"
#include "codegen/cpu/library.h"
#include "codegen/cpu/objects/translation.h"
#include "process/fail.h"
#include "process/fork.h"

namespace fusewright::detail::cpu {
namespace {

void check(llvm::Error error) {
  if (error) fail("LLVM could not load a kernel: {}", llvm::toString(std::move(error)));
}

template <typename T>
T checked(llvm::Expected<T> expected) {
  check(expected.takeError());
  return std::forward<T>(*expected);
}

llvm::orc::LLJIT& linker() {
  // Never destroyed, so that kernels keep working during static destruction.
  static llvm::orc::LLJIT* const instance =
      checked(llvm::orc::LLJITBuilder().setPlatformSetUp(llvm::orc::setUpInactivePlatform).create())
          .release();
  return *instance;
}

}  // namespace

bool can_compile() { return true; }

std::string compile(const Kernel& kernel, const Cpu& cpu) {
  Translation translation(kernel, cpu);
  return fmt::format("{}\n{}", fmt::join(translation.imports(), " "),
                     translation.generate(object_file));
}

Code load(const Kernel& kernel, std::string_view image, const Cpu& cpu) {
  if (!cpu.runs_here) fail("this machine cannot run code for the CPU '{}'", cpu.name);
  const auto [imports, object] = llvm::StringRef(image).split('\n');
  // A library of its own lets each kernel be unloaded alone.
  static std::atomic<std::uint64_t> libraries{0};
  llvm::orc::LLJIT& jit = linker();
  auto& library = checked<llvm::orc::JITDylib&>(jit.createJITDylib(std::to_string(libraries++)));
  Code code{{}, std::shared_ptr<void>(&library, [](llvm::orc::JITDylib* unused) {
              const ForkGuard guard;
              llvm::consumeError(linker().getExecutionSession().removeJITDylib(*unused));
              linker().getExecutionSession().getSymbolStringPool()->clearDeadEntries();
            })};
  llvm::orc::SymbolMap symbols;
  llvm::SmallVector<llvm::StringRef> names;
  imports.split(names, ' ', -1, false);
  for (const llvm::StringRef name : names) {
    const SymbolAddress<llvm::orc::ExecutorAddr> address(
        reinterpret_cast<std::uintptr_t>(address_of(name.str())));
    symbols[jit.mangleAndIntern(name)] = {address, llvm::JITSymbolFlags::Callable};
  }
  if (!symbols.empty()) check(library.define(llvm::orc::absoluteSymbols(std::move(symbols))));
  check(jit.addObjectFile(library, llvm::MemoryBuffer::getMemBufferCopy(object)));
  for (std::size_t i = 0; i < kernel.phases.size(); ++i) {
    code.phases.push_back(
        checked(jit.lookup(library, phase_name(kernel.name, i))).toPtr<PhaseFunction>());
  }
  return code;
}

std::string compiler_ids() {
  static const auto* const ids = new std::string(
      build_id_of(reinterpret_cast<const void*>(&llvm::createEarlyCSEPass)) + " " + sleef_id());
  return *ids;
}

std::string print_llvm(const Kernel& kernel, const Cpu& cpu) {
  return Translation(kernel, cpu).ir();
}

std::string print_assembly(const Kernel& kernel, const Cpu& cpu) {
  return Translation(kernel, cpu).generate(assembly_file);
}

std::map<std::string, std::string> library_versions() {
  return {{"LLVM", LLVM_VERSION_STRING}, {"SLEEF", sleef_version()}};
}

}  // namespace fusewright::detail::cpu
