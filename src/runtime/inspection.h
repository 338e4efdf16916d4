#pragma once

#include <fusewright/device.h>
#include <fusewright/inspect.h>
#include <fusewright/options.h>

#include "fuser/plan.h"

namespace fusewright::detail {

/// A trace with all that decides how it would be compiled.
struct Inspection {
  Trace trace;
  /// The inputs after these are captured tensors.
  std::size_t argument_count = 0;
  std::vector<Layout> layouts;
  JitOptions options;
  Device device = Device::cpu();
};

Explanation explain(const Inspection& inspection);
std::string dump(const Inspection& inspection, const DumpOptions& what);

}  // namespace fusewright::detail
