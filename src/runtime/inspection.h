#pragma once

#include <fusewright/device.h>
#include <fusewright/inspect.h>
#include <fusewright/options.h>

#include "fuser/plan.h"
#include "graph/random_keys.h"
#include "runtime/tensor_data.h"
#include "runtime/tracing.h"

namespace fusewright::detail {

/// A trace with all that decides how it would be compiled.
struct Inspection {
  Recording recording;
  /// Those of the arguments.
  std::vector<Layout> layouts;
  JitOptions options;
  Device device = Device::cpu();
  /// Results that are written over arguments.
  std::vector<Update> overwrites = {};

  /// Those of the arguments, and then of the captured variables.
  std::vector<Layout> input_layouts() const {
    std::vector<Layout> all = layouts;
    for (const Variable& variable : recording.captured) all.push_back(layout_of(variable.tensor()));
    return all;
  }

  Plan plan(const Target& target, bool updates_in_place = true) const {
    const Graph graph(with_key_input(recording.trace));
    std::vector<Layout> all = input_layouts();
    all.resize(graph.input_count());
    std::vector<Update> updates = recording.updates(layouts.size());
    updates.insert(updates.begin(), overwrites.begin(), overwrites.end());
    if (!updates_in_place) updates.clear();
    return make_plan(graph, all, target, options.fuse, updates);
  }
};

Explanation explain(const Inspection& inspection);
std::string dump(const Inspection& inspection, const DumpOptions& what);

}  // namespace fusewright::detail
