#pragma once

#include <fusewright/detail/compiled.h>
#include <fusewright/device.h>
#include <fusewright/inspect.h>
#include <fusewright/options.h>

#include "autodiff/backward.h"
#include "fuser/plan.h"
#include "graph/passes/default_float.h"
#include "graph/passes/random_keys.h"
#include "runtime/jit/tracing.h"
#include "runtime/tensor/tensor_data.h"

namespace fusewright::detail {

/// A trace with all that decides how it would be compiled.
struct Compilation {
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

  /// The trace as it is compiled.
  Trace finished_trace() const {
    return with_key_input(without_needless_rounding(recording.trace));
  }

  /// The results and the variables that are written over inputs.
  std::vector<Update> updates() const {
    std::vector<Update> all = recording.updates(layouts.size());
    all.insert(all.begin(), overwrites.begin(), overwrites.end());
    return all;
  }

  Plan plan(const Target& target, bool updates_in_place = true) const {
    const Graph graph(finished_trace());
    std::vector<Layout> all = input_layouts();
    all.resize(graph.input_count());
    return make_plan(graph, all, target, options.fuse,
                     updates_in_place ? updates() : std::vector<Update>());
  }
};

/// Those that a backward call on this device will compute again, in blocks.
inline RepeatedProducts repeated_products(Device device, const JitOptions& options) {
  return [device, options](const Graph& graph) {
    return options.fuse && !options.reference
               ? products_worth_repeating(graph, backend_of(device).target(options))
               : std::vector<bool>(graph.size());
  };
}

/// The one that a call with these arguments would use.
Compilation compilation_of(FunctionState& function, const Arguments& arguments);

}  // namespace fusewright::detail
