// Stands in for the CPU compiler in a build without LLVM, which runs on the reference interpreter.

#include "codegen/cpu/compiler.h"
#include "codegen/cpu/objects/archive.h"
#include "process/fail.h"

namespace fusewright::detail::cpu {
namespace {

[[noreturn]] void refuse() {
  fail("this build has no LLVM, so it generates no CPU code; configure with -DFUSEWRIGHT_LLVM=ON");
}

}  // namespace

const Cpu& cpu_named(const std::string& /*name*/) {
  static const auto* const interpreter = new Cpu{"reference interpreter", ""};
  return *interpreter;
}

const Cpu& standalone_cpu(const std::string& /*name*/, const std::string& /*system*/) { refuse(); }
std::string archived_phase(std::size_t /*kernel*/, std::size_t /*phase*/) { refuse(); }
host::Word lacks_instructions(host::Script& /*script*/, const Cpu& /*cpu*/) { refuse(); }
std::string make_archive(const std::string& /*name*/, const host::Script& /*script*/,
                         const std::vector<const Kernel*>& /*kernels*/,
                         std::string_view /*constants*/, const Cpu& /*cpu*/) {
  refuse();
}

bool can_compile() { return false; }
std::string compile(const Kernel& /*kernel*/, const Cpu& /*cpu*/) { refuse(); }
Code load(const Kernel& /*kernel*/, std::string_view /*image*/, const Cpu& /*cpu*/) { refuse(); }
std::string compiler_ids() { return ""; }
std::string print_llvm(const Kernel& /*kernel*/, const Cpu& /*cpu*/) { refuse(); }
std::string print_assembly(const Kernel& /*kernel*/, const Cpu& /*cpu*/) { refuse(); }
std::map<std::string, std::string> library_versions() { return {}; }

}  // namespace fusewright::detail::cpu
