#pragma once

#include <fusewright/detail/tree.h>
#include <fusewright/variable.h>

#include "graph/graph.h"
#include "graph/size_watch.h"

namespace fusewright::detail {

/// A traced function. Its inputs are the arguments and then the captured variables. Its outputs are
/// the results and then the new values of those that it updates.
struct Recording {
  Trace trace;
  std::vector<Variable> captured = {};
  /// How the results are arranged.
  Lengths output_lengths = {};
  /// Positions among `captured`.
  std::vector<int> updated = {};
  /// The trace is stale unless all of these hold.
  std::vector<std::function<bool()>> guards = {};

  /// What a program needs of its named sizes.
  std::vector<SizeCondition> requirements = {};

  std::size_t result_count() const { return trace.outputs.size() - updated.size(); }
  bool is_current() const;
  std::vector<Update> updates(std::size_t argument_count) const;
  /// Without the updates.
  Trace results_only() const;
  /// With other results, and the same updates. `results` must have the same inputs.
  Recording with_results(Trace results) const;
};

/// Calls `function` on `inputs`. While it runs, tensors and variables that this thread uses as
/// values are captured.
Recording record(const FlatFunction<Value>& function, const Flat<Value>& inputs);

/// Throws for a weight that a graph file only declares.
void require_values(const Variable& variable);

/// True while this thread is inside `record`.
bool is_tracing();
/// Adds a guard to this thread's recording, if there is one.
void depend_on(std::function<bool()> guard);

}  // namespace fusewright::detail
