#pragma once

#include <cstdlib>
#include <string>

#include "kernel/target.h"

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
  std::string triple = {};
  /// Its code is exported, and may call only the C library.
  bool stands_alone = false;
};

/// With no library for products.
inline Target target_for(const Cpu& cpu, int threads) {
  return {.generates_products = true,
          .vector_bits = cpu.vector_bits,
          .vector_registers = cpu.is_x86 && cpu.vector_bits < 512 ? 16 : 32,
          .threads = threads};
}

/// An empty name means `FUSEWRIGHT_CPU`, or else this machine's processor.
inline std::string chosen_name(const std::string& name) {
  const char* chosen = name.empty() ? std::getenv("FUSEWRIGHT_CPU") : name.c_str();
  return chosen != nullptr && *chosen != '\0' ? chosen : "native";
}

/// Takes such a name, and throws for an unknown one.
const Cpu& cpu_named(const std::string& name);
/// The same for exported code. An empty `system` is this machine's. For another one, an empty name
/// means all of its processors.
const Cpu& standalone_cpu(const std::string& name, const std::string& system);

}  // namespace fusewright::detail::cpu
