#pragma once

#include <fusewright/program.h>

#include "commands.h"

namespace fusewright::tools {

/// A program and its inputs, as the flags describe them.
struct Job {
  /// With every size that the flags bind.
  Program program;
  JitOptions options;
  Device device = Device::cpu();
  NamedTensors given = {};
};

Job load_job(const Flags& flags);

/// Gives each size that is still named a default, and says so on stderr.
void fix_sizes(Job& job, const Flags& flags);

/// Says on stderr if `auto` has fallen back to the CPU.
void announce_device(const Job& job, const Flags& flags);

/// The given inputs, and seeded random ones for the rest, with floats from `low` to 2.
std::vector<Tensor> complete_inputs(const Job& job, double low = 0.1);

}  // namespace fusewright::tools
