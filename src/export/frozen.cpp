#include "export/frozen.h"

#include <fusewright/ops.h>

#include <set>

#include "codegen/cpu/compiler.h"
#include "export/c_names.h"
#include "export/rewrites.h"
#include "graph/passes/instantiate.h"
#include "graph/passes/simplify.h"
#include "process/fail.h"
#include "runtime/execute/executor.h"
#include "runtime/jit/prelude.h"
#include "runtime/reference/reference.h"

namespace fusewright::detail {
namespace {

using Source = FrozenProgram::Source;

/// With a seed as its last input, if it draws numbers. They are those of the first call after
/// `seed`.
Trace with_seed_input(const Trace& trace) {
  Trace keyed = with_key_input(trace);
  if (keyed.inputs.size() == trace.inputs.size()) return trace;
  Values replacements = keyed.inputs;
  const Value seed = make_input("seed", i64, {}, true);
  replacements.back() = random_bits(seed, 0);
  keyed.outputs = instantiate(keyed, replacements, {});
  keyed.inputs.back() = seed;
  return keyed;
}

/// Adds the results of the prelude to `contents`, which has a place for each input.
void run_prelude(const Halves& halves, std::vector<Tensor>& contents) {
  if (halves.before.outputs.empty()) return;
  const std::vector results = mapped(halves.before.outputs, [](const Value& x) {
    return allocate_tensor(values_of(x.shape()), x.dtype(), Device::cpu());
  });
  const Binder prelude =
      cpu::can_compile()
          ? load_plan(make_plan(Graph(halves.before), row_major_layouts(halves.before.inputs),
                                cpu_backend().target({}), true),
                      Device::cpu(), {})
          : make_interpreter(halves.before);
  prelude({})->run(mapped(halves.weights, [&](int input) { return Argument(contents[input]); }),
                   results);
  contents.insert(contents.end(), results.begin(), results.end());
}

bool has_elimination(const Plan& plan) {
  const auto eliminates = [](const Step& step) {
    const auto* call = std::get_if<LibraryCall>(&step);
    return call != nullptr && call->op != Op::matmul;
  };
  return std::ranges::any_of(plan.steps, eliminates) ||
         std::ranges::any_of(plan.nested(),
                             [](const Plan* part) { return has_elimination(*part); });
}

Plan plan_without_eliminations(const Trace& trace, const Target& target, bool fuse,
                               const std::vector<Update>& updates) {
  const std::vector layouts = row_major_layouts(trace.inputs);
  // Small matrices are spelt out, and need no loop.
  Plan plan = make_plan(Graph(trace), layouts, target, fuse, updates);
  return has_elimination(plan) ? make_plan(with_eliminations_as_loops(simplify(Graph(trace))),
                                           layouts, target, fuse, updates)
                               : plan;
}

std::int64_t append_constant(std::string& constants, const Tensor& tensor) {
  const std::int64_t offset = std::ssize(constants);
  // No member of a struct is empty.
  const std::int64_t end =
      offset + round_up(std::max<std::int64_t>(tensor.nbytes(), 1), stored_alignment);
  if (tensor.size() > 0) constants.append(static_cast<const char*>(tensor.data()), tensor.nbytes());
  constants.resize(end);
  return offset;
}

/// Stores the state, and then the weights that some step reads.
void store_arrays(FrozenProgram& program, const std::vector<Tensor>& contents,
                  const std::vector<Update>& updates) {
  for (const Update& update : updates) {
    program.state_offsets.push_back(append_constant(program.constants, contents[update.input]));
    program.sources[update.input] = {Source::Area::state, program.state_offsets.back()};
  }
  program.state_bytes = std::ssize(program.constants);
  std::set<int> read;
  for (const Step& step : program.plan.steps) {
    for (const Buffer& buffer : interface_of(step).buffers) {
      if (buffer.location.area == Location::Area::input) read.insert(buffer.location.index);
    }
  }
  for (const int input : read) {
    if (program.sources[input].area == Source::Area::constants)
      program.sources[input].offset = append_constant(program.constants, contents[input]);
  }
}

void name_arguments(FrozenProgram& program, const Recording& recording) {
  const Trace& trace = recording.trace;
  CNames names(program.name);
  SizeBindings sizes;
  for (const Value& input :
       std::span(trace.inputs).first(trace.inputs.size() - recording.captured.size())) {
    program.inputs.push_back(
        {names.take(trace.public_name(Node::of(input).name())), input.dtype(), input.shape()});
    for (const Dim& size : input.shape()) {
      for (const std::string& name : size.names()) {
        if (sizes.emplace(name, Dim::named(name)).second)
          program.sizes.emplace_back(name, names.take(name));
      }
    }
  }
  for (std::size_t i = 0; i < recording.result_count(); ++i)
    program.outputs.push_back({names.take(trace.public_name(trace.output_names[i])),
                               trace.outputs[i].dtype(), trace.outputs[i].shape()});
  // A run checks each shape and each slice as it gives the sizes values.
  const SizeWatch watch;
  with_sizes(trace, sizes);
  program.requirements = watch.requirements();
  std::ranges::copy(recording.requirements, std::back_inserter(program.requirements));
}

}  // namespace

FrozenProgram freeze(const std::string& name, const Recording& recording,
                     const std::vector<std::string>& state_names, const Target& target, bool fuse) {
  const std::size_t argument_count = recording.trace.inputs.size() - recording.captured.size();
  const std::vector<Update> updates = recording.updates(argument_count);
  Trace trace = with_seed_input(without_needless_rounding(recording.trace));
  const bool takes_seed = trace.inputs.size() > recording.trace.inputs.size();
  std::vector<Tensor> contents(trace.inputs.size());
  std::vector<Keep> keep(trace.inputs.size(), Keep::nothing);
  for (std::size_t i = argument_count; const Variable& variable : recording.captured) {
    require_values(variable);
    contents[i] = variable.tensor().to(Device::cpu()).contiguous();
    keep[i++] = Keep::everything;
  }
  for (const Update& update : updates) keep[update.input] = Keep::nothing;
  if (fuse && updates.size() < recording.captured.size()) {
    Graph graph = simplify(Graph(trace));
    if (target.generates_products) graph = simplify(with_convolutions_by_rows(graph, target));
    const Halves halves = split_off_prelude(with_own_outputs(graph), keep, target);
    run_prelude(halves, contents);
    trace = halves.rest;
  }

  FrozenProgram program{name, plan_without_eliminations(trace, target, fuse, updates)};
  program.takes_seed = takes_seed;
  program.sources.resize(contents.size(), {Source::Area::constants});
  for (std::int64_t i = 0; std::cmp_less(i, argument_count); ++i)
    program.sources[i] = {.offset = i};
  if (takes_seed) program.sources[recording.trace.inputs.size()] = {Source::Area::seed};
  store_arrays(program, contents, updates);
  name_arguments(program, recording);
  CNames members(name);
  for (const int position : recording.updated) {
    const Value& variable = recording.trace.inputs[argument_count + position];
    program.state.push_back(
        {members.take(state_names[position]), variable.dtype(), variable.shape()});
  }
  return program;
}

}  // namespace fusewright::detail
