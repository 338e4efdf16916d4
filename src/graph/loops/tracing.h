#pragma once

#include <fusewright/detail/loops.h>

#include "graph/loops/open_loop.h"

namespace fusewright::detail {

/// Counts the loops and branches that this thread is tracing, while it lives.
class StepScope {
 public:
  StepScope();
  StepScope(const StepScope&) = delete;
  StepScope& operator=(const StepScope&) = delete;
  ~StepScope();

  static int depth();
};

/// Traces one step on the stand-ins for the state, and returns the next state. It also gives the
/// loop its items, its stacks and its condition.
using StepTracer = std::function<Values(OpenLoop&, const Values& state)>;

/// The last state, and the stacks. The step is traced again until each number in the state, and
/// each array with no dtype, has the type that the step gives it.
StepResults trace_loop(std::string_view operation, const Stepping& stepping,
                       const NamedValues& start, const StepTracer& trace_step);

/// One bool, from a value of one element.
Value truth_of(std::string_view operation, const Value& condition);

/// What errors call one of the values.
std::string name_among(const NamedValues& values, std::size_t position, std::string_view whole);

/// The results of a loop, from loops within a loop. Their derivative saves the state only between
/// the inner ones. Nothing if the steps are too few, or their count stays named.
std::optional<Values> in_square_root_memory(const Value& loop);

/// A number of steps, or an error that calls it `what`.
Dim checked_count(std::string_view operation, std::string_view what, const Dim& count);

}  // namespace fusewright::detail
