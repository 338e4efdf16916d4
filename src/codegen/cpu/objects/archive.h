#pragma once

#include <map>

#include "codegen/cpu/target.h"
#include "codegen/host/script.h"
#include "kernel/kernel.h"

namespace fusewright::detail::cpu {

/// The global that holds an archive's constants.
inline constexpr const char* constants_name = "constants.";
/// That of a word which the script may change. It starts as 0.
inline constexpr const char* memo_name = "memo.";

/// The global for a phase of the kernel that has this position in an archive.
std::string archived_phase(std::size_t kernel, std::size_t phase);

/// A static library of one object, which shows only the script's public routines. Their other names
/// must have a dot, so as not to clash with those. The script runs on any processor of the
/// architecture, and may call the C library.
std::string make_archive(const std::string& name, const host::Script& script,
                         const std::vector<const Kernel*>& kernels, std::string_view constants,
                         const Cpu& cpu);

/// Adds code that finds whether the processor lacks an instruction set that kernels may use.
host::Word lacks_instructions(host::Script& script, const Cpu& cpu);

}  // namespace fusewright::detail::cpu
