#include <fusewright/detail/compiled.h>

#include "graph/fail.h"
#include "graph/float_mode.h"
#include "runtime/deferred_backward.h"
#include "runtime/environment.h"

namespace fusewright::detail {

struct FunctionState {
  struct Entry {
    Entry(Recording recording, std::span<const Argument> arguments, const JitOptions& options)
        : forward(std::move(recording), arguments, options) {}

    Specialisation forward;
    std::mutex mutex;
    std::shared_ptr<DeferredBackward> backward;
  };

  FlatFunction<Value> traced;
  JitOptions options;
  SignatureCache<Entry> entries = {};

  Entry& find(const Arguments& arguments) {
    // It would run once, now, and leave the outer function with a stale result that has no
    // gradient.
    if (is_tracing())
      fail(
          "a compiled function was called on tensors inside a trace; pass at least one Value, such "
          "as fw::Value(tensor), or call it before the trace");
    return entries.find(arguments, [&] {
      return std::make_unique<Entry>(trace(arguments), arguments.leaves, options);
    });
  }

  Recording trace(const Arguments& arguments) const {
    Flat<Value> inputs{{}, {arguments.lengths.begin(), arguments.lengths.end()}};
    for (const Argument& argument : arguments.leaves) {
      const std::string name = fmt::format("in{}", inputs.leaves.size());
      const Tensor* tensor = argument.tensor;
      inputs.leaves.push_back(tensor != nullptr
                                  ? make_input(name, tensor->dtype(), to_shape(tensor->shape()))
                                  : make_input(name, argument.number.dtype, {}, true));
    }
    log_event(fmt::format("tracing a function of {} arguments", inputs.leaves.size()));
    const DefaultFloatMode mode;
    return record(traced, inputs);
  }
};

Compiled::Compiled(FlatFunction<Value> traced, const JitOptions& options)
    : state_(new FunctionState{std::move(traced), options}) {}

FunctionState& Compiled::state() const {
  if (!state_) fail("a Function is called before anything was assigned to it; make one with jit");
  return *state_;
}

Flat<Tensor> Compiled::call(const Arguments& arguments) const {
  const Specialisation& forward = state().find(arguments).forward;
  return {forward.run(arguments.leaves), forward.recording().output_lengths};
}

Flat<Value> Compiled::inline_call(Flat<Value> arguments) const {
  return state().traced(std::move(arguments));
}

void Compiled::call_into(std::span<const Tensor> outputs, const Arguments& arguments) const {
  state().find(arguments).forward.run_into(outputs, arguments.leaves);
}

std::pair<Flat<Tensor>, FlatBackward> Compiled::vjp(const Arguments& arguments) const {
  FunctionState::Entry& entry = state().find(arguments);
  {
    const std::scoped_lock lock(entry.mutex);
    if (!entry.backward)
      entry.backward = std::make_shared<DeferredBackward>(entry.forward.recording(),
                                                          entry.forward.device(), state_->options);
  }
  return {call(arguments), entry.backward->save(arguments.leaves)};
}

Explanation Compiled::explain(const Arguments& arguments) const {
  return detail::explain(state().find(arguments).forward.inspection());
}

std::string Compiled::dump(const DumpOptions& what, const Arguments& arguments) const {
  return detail::dump(state().find(arguments).forward.inspection(), what);
}

}  // namespace fusewright::detail
