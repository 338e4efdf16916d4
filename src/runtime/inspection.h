#pragma once

#include <fusewright/device.h>
#include <fusewright/inspect.h>
#include <fusewright/options.h>

#include "fuser/plan.h"
#include "graph/random_keys.h"

namespace fusewright::detail {

/// A trace with all that decides how it would be compiled.
struct Inspection {
  Trace trace;
  /// The inputs after these are captured tensors.
  std::size_t argument_count = 0;
  std::vector<Layout> layouts;
  JitOptions options;
  Device device = Device::cpu();

  Plan plan(const Target& target) const {
    const Graph graph(with_key_input(trace));
    std::vector<Layout> all = layouts;
    all.resize(graph.input_count());
    return make_plan(graph, all, target, options.fuse);
  }
};

Explanation explain(const Inspection& inspection);
std::string dump(const Inspection& inspection, const DumpOptions& what);

}  // namespace fusewright::detail
