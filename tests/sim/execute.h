#pragma once

#include "control.h"
#include "memory.h"
#include "ptx.h"

namespace simulator {

struct Launch {
  const Module* module = nullptr;
  const Function* kernel = nullptr;
  int device = 0;
  std::uint32_t blocks = 0;
  std::uint32_t threads = 0;
  /// The module's whole parameter space, with the kernel's filled in.
  std::vector<std::uint8_t> parameters;
};

/// Runs a kernel to its end. Throws `Fault` at the first thing that is wrong.
void execute(const Launch& launch, Memory& memory, Counters& counters);

}  // namespace simulator
