// Finds out what a processor can do, and makes LLVM's code generators for it.

#include "codegen/cpu/machine.h"

#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include <map>
#include <mutex>

#include "codegen/cpu/objects/llvm_versions.h"
#include "process/exit.h"
#include "process/fail.h"
#include "process/fork.h"

namespace fusewright::detail::cpu {
namespace {

struct Registry {
  std::string triple = llvm::sys::getProcessTriple();
  std::mutex mutex;
  /// By name, and for exported code by triple.
  std::map<std::pair<std::string, std::string>, Cpu> cpus;
  std::multimap<const Cpu*, std::unique_ptr<llvm::TargetMachine>> idle;

  Registry() {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
  }
};

const llvm::Target& llvm_target(const std::string& triple) {
  std::string error;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(TripleSince<22>(triple), error);
  if (target == nullptr) fail("LLVM cannot generate code for {}: {}", triple, error);
  return *target;
}

std::unique_ptr<llvm::MCSubtargetInfo> subtarget_of(const Cpu& cpu) {
  return std::unique_ptr<llvm::MCSubtargetInfo>(
      llvm_target(cpu.triple)
          .createMCSubtargetInfo(TripleSince<22>(cpu.triple), cpu.name, cpu.features));
}

Registry& registry() {
  // Never destroyed, so that kernels can be compiled during static destruction.
  static auto* const instance = new Registry;
  return *instance;
}

constexpr bool is_exported_for(std::string_view target) {
  return target == "X86" || target == "AArch64";
}

/// Naming no others keeps them out of a library that has LLVM linked in.
void add_export_targets() {
#define LLVM_TARGET(name)                 \
  if constexpr (is_exported_for(#name)) { \
    LLVMInitialize##name##TargetInfo();   \
    LLVMInitialize##name##Target();       \
    LLVMInitialize##name##TargetMC();     \
  }
#include <llvm/Config/Targets.def>
#define LLVM_ASM_PRINTER(name) \
  if constexpr (is_exported_for(#name)) LLVMInitialize##name##AsmPrinter();
#include <llvm/Config/AsmPrinters.def>
#define LLVM_ASM_PARSER(name) \
  if constexpr (is_exported_for(#name)) LLVMInitialize##name##AsmParser();
#include <llvm/Config/AsmParsers.def>
}

Cpu describe(const std::string& name, const std::string& triple) {
  const llvm::StringMap<bool> host = host_features();
  Cpu cpu{.name = name, .features = "", .triple = triple};
  cpu.is_x86 = llvm::Triple(triple).isX86();
  if (name == "native") {
    cpu.name = llvm::sys::getHostCPUName().str();
    for (const auto& feature : host)
      cpu.features += fmt::format("{}{},", feature.second ? '+' : '-', feature.first().str());
  } else if (!subtarget_of({.name = "", .features = "", .triple = triple})
                  ->isCPUStringValid(name)) {
    fail("unknown CPU '{}'; use LLVM's name for a CPU of {} architecture, such as {}", name,
         triple == registry().triple ? "this machine's" : "the target's",
         cpu.is_x86 ? "x86-64-v3" : "cortex-a76");
  }
  const auto subtarget = subtarget_of(cpu);
  const auto has = [&](const std::string& feature) {
    return subtarget->checkFeatures("+" + feature);
  };
  if (cpu.is_x86 && !has("64bit")) fail("the CPU '{}' cannot run 64-bit code", name);
  cpu.has_fma = !cpu.is_x86 || has("fma");
  cpu.converts_f16 = !cpu.is_x86 || has("f16c");
  if (cpu.is_x86 && has("avx2") && has("fma"))
    cpu.vector_bits = has("avx512bw") && has("avx512dq") && has("avx512vl") ? 512 : 256;
  for (const auto& feature : host) {
    if (name != "native" && !feature.second && triple == registry().triple &&
        has(feature.first().str()))
      cpu.runs_here = false;
  }
  return cpu;
}

}  // namespace

bool may_use(const Cpu& cpu, std::string_view feature) {
  return !is_too_new(feature) && subtarget_of(cpu)->checkFeatures(fmt::format("+{}", feature));
}

const Cpu& cpu_named(const std::string& name) {
  if (name.empty()) return cpu_named(chosen_name(name));
  const ForkGuard guard;
  Registry& known = registry();
  const SharedStateLock lock(known.mutex);
  if (!known.cpus.contains({name, ""})) known.cpus[{name, ""}] = describe(name, known.triple);
  return known.cpus.at({name, ""});
}

const Cpu& standalone_cpu(const std::string& name, const std::string& system) {
  const ForkGuard guard;
  Registry& known = registry();
  const llvm::Triple triple(llvm::Triple::normalize(system.empty() ? known.triple : system));
  const bool is_x86 = triple.getArch() == llvm::Triple::x86_64;
  if ((!is_x86 && triple.getArch() != llvm::Triple::aarch64) || !triple.isOSLinux() ||
      triple.isX32() || triple.getEnvironment() == llvm::Triple::GNUILP32)
    fail("the target must be x86_64-linux-gnu or aarch64-linux-gnu, not '{}'", system);
  if (name == "native" && triple.getArch() != llvm::Triple(known.triple).getArch())
    fail("the CPU 'native' is this machine's, which is not {}", system);
  const std::string baseline = is_x86 ? "x86-64" : "generic";
  const std::pair key(!name.empty() ? name : (system.empty() ? "native" : baseline), triple.str());
  const SharedStateLock lock(known.mutex);
  if (known.cpus.contains(key)) return known.cpus.at(key);
  add_export_targets();
  Cpu cpu = describe(key.first, key.second);
  cpu.stands_alone = true;
  return known.cpus[key] = std::move(cpu);
}

std::shared_ptr<llvm::TargetMachine> borrow_machine(const Cpu& cpu) {
  if (is_exiting()) fail("LLVM is unavailable: the process is exiting");
  Registry& known = registry();
  const auto give_back = [&known, &cpu](llvm::TargetMachine* machine) {
    const SharedStateLock lock(known.mutex);
    known.idle.emplace(&cpu, machine);
  };
  const ForkGuard guard;
  std::unique_lock lock(known.mutex);
  auto idle = known.idle.extract(&cpu);
  lock.unlock();
  if (idle) return {idle.mapped().release(), give_back};
  llvm::TargetOptions options;
  // A multiply and an add from two nodes must never become one FMA.
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return {llvm_target(cpu.triple)
              .createTargetMachine(TripleSince<21>(cpu.triple), cpu.name, cpu.features, options,
                                   llvm::Reloc::PIC_, llvm::CodeModel::Small, light_optimisation),
          give_back};
}

}  // namespace fusewright::detail::cpu
