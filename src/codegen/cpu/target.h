#pragma once

#include <string>

namespace fusewright::detail::cpu {

/// A processor that code is generated for.
struct Cpu {
  std::string name;
  /// In LLVM's spelling, beyond those that the name implies.
  std::string features;
  int vector_bits = 128;
  bool is_x86 = false;
  bool has_fma = false;
  bool converts_f16 = false;
  /// False if this machine lacks an instruction set that the code may use.
  bool runs_here = true;
};

/// An empty name means `FUSEWRIGHT_CPU`, or else this machine's processor. Throws for an unknown
/// one.
const Cpu& cpu_named(const std::string& name);

}  // namespace fusewright::detail::cpu
