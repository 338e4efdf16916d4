#include <fusewright/autodiff.h>

#include <algorithm>
#include <set>

#include "graph/fail.h"
#include "graph/float_mode.h"
#include "graph/instantiate.h"
#include "graph/print.h"
#include "io/program_data.h"
#include "runtime/inspection.h"
#include "runtime/tensor_data.h"

namespace fusewright {

using namespace detail;

namespace {

std::string names_of(const std::vector<TensorSpec>& specs) {
  std::vector<std::string> names(specs.size());
  std::ranges::transform(specs, names.begin(), &TensorSpec::name);
  return names.empty() ? "none" : fmt::format("{}", fmt::join(names, ", "));
}

std::size_t position_of(const std::vector<TensorSpec>& inputs, const std::string& name) {
  const auto found = std::ranges::find(inputs, name, &TensorSpec::name);
  if (found == inputs.end())
    fail("there is no input '{}'; the inputs are: {}", name, names_of(inputs));
  return found - inputs.begin();
}

void check_names(std::string_view role, const std::vector<TensorSpec>& specs) {
  std::set<std::string_view> seen;
  for (const TensorSpec& spec : specs) {
    if (!is_identifier(spec.name) || is_reserved_word(spec.name))
      fail("'{}' cannot name an {}; use letters, digits and _", spec.name, role);
    if (!seen.insert(spec.name).second) fail("two {}s are named '{}'", role, spec.name);
  }
}

/// Returns them in terms of the sizes that are still named.
std::vector<SizeCondition> check_requirements(const Recording& recording,
                                              const SizeBindings& sizes) {
  std::vector<SizeCondition> rest;
  for (const SizeCondition& requirement : recording.requirements) {
    const SizeCondition& bound = rest.emplace_back(requirement.with_sizes(sizes));
    SizeWatch::require(bound, [&] { return bound.failure; });
  }
  return rest;
}

std::vector<Value> call_on(const ProgramData& program, const std::vector<Value>& given) {
  depend_on(
      [precision = program.precision, now = *program.precision] { return *precision == now; });
  const auto& [recording, declared, results] = program.current();
  if (given.size() != declared.size())
    fail("the program takes {} inputs ({}) but was given {}", declared.size(), names_of(declared),
         given.size());
  std::vector<Value> inputs = given;
  inputs.insert(inputs.end(), recording.captured.begin(), recording.captured.end());
  const SizeBindings sizes = bind_sizes(declared, given);
  check_requirements(recording, sizes);
  std::vector<Value> outputs = instantiate(recording.trace, inputs, sizes);
  for (std::size_t i = 0; i < recording.updated.size(); ++i)
    assign(recording.captured[recording.updated[i]], outputs[results.size() + i]);
  outputs.resize(results.size());
  return outputs;
}

Inspection inspection_of(const ProgramData& program, Device device) {
  const TypedGraph& graph = program.current();
  std::vector<Layout> layouts = row_major_layouts(graph.recording.trace.inputs);
  layouts.resize(graph.inputs.size());
  return {graph.recording, std::move(layouts), program.options, device};
}

}  // namespace

TypedGraph TypedGraph::of(Recording recording) {
  TypedGraph graph{std::move(recording)};
  const Trace& trace = graph.recording.trace;
  for (const Value& input :
       std::span(trace.inputs).first(trace.inputs.size() - graph.recording.captured.size()))
    graph.inputs.push_back({Node::of(input).name(), input.dtype(), input.shape()});
  for (std::size_t i = 0; i < graph.recording.result_count(); ++i)
    graph.outputs.push_back(
        {trace.output_names[i], trace.outputs[i].dtype(), trace.outputs[i].shape()});
  check_names("input", graph.inputs);
  check_names("output", graph.outputs);
  return graph;
}

DType TypedGraph::precision() const {
  const std::vector<Value>& all = recording.trace.inputs;
  const auto found =
      std::ranges::find_if(all, [](const Value& input) { return is_floating(input.dtype()); });
  return found == all.end() ? f32 : found->dtype();
}

Program ProgramData::make(Recording recording, std::vector<StateDeclaration> state,
                          const JitOptions& options, std::shared_ptr<DType> precision) {
  const std::shared_ptr<ProgramData> data(
      new ProgramData{TypedGraph::of(std::move(recording)), std::move(state), options});
  if (precision) data->precision = std::move(precision);
  data->function =
      jit([self = data.get()](const std::vector<Value>& inputs) { return call_on(*self, inputs); },
          options);
  return Program(data);
}

const TypedGraph& ProgramData::current() const {
  const Recording& recording = original.recording;
  std::vector<DType> dtypes{*precision};
  bool is_original = *precision == original.precision();
  for (std::size_t i = 0; i < recording.captured.size(); ++i) {
    const Tensor& tensor = recording.captured[i].tensor();
    const Value& declared = recording.trace.inputs[original.inputs.size() + i];
    if (to_shape(tensor.shape()) != declared.shape())
      fail("the program was traced with '{}' as {}, but it is now {}", state[i].keys.front(),
           type_of(declared), type_of(tensor));
    dtypes.push_back(tensor.dtype());
    is_original = is_original && tensor.dtype() == declared.dtype();
  }
  if (is_original) return original;
  // The text holds calls and no implicit casts, so reading it again promotes everything afresh.
  const std::scoped_lock lock(mutex);
  if (!retyped.contains(dtypes))
    retyped.emplace(dtypes, of(read_graph(text(original), "<program>",
                                          {original.precision(), *precision, recording.captured}))
                                .original);
  return retyped.at(dtypes);
}

Members ProgramData::members() const {
  Members list;
  for (std::size_t i = 0; i < state.size(); ++i) {
    for (const std::string& key : state[i].keys)
      list.emplace_back(key, original.recording.captured[i]).kind =
          state[i].is_parameter ? Member::Kind::parameter : Member::Kind::buffer;
  }
  return list;
}

Members Program::members() { return data_->members(); }

void Program::check_mode(bool training) const {
  if (training) return;
  const Recording& recording = data_->original.recording;
  const auto drops = [](const Value& value) {
    return Node::of(value).op == Op::call && Node::of(value).call().name == "dropout";
  };
  if (!recording.updated.empty() ||
      std::ranges::any_of(topological_order(recording.trace.outputs, all_operands), drops))
    fail(
        "eval: this program has dropout or updates, and keeps the mode that it was traced in; call "
        "eval() on the module before trace");
}

void Program::converted_to(DType dtype) { *data_->precision = dtype; }

const std::vector<TensorSpec>& Program::inputs() const { return data_->current().inputs; }

const std::vector<TensorSpec>& Program::outputs() const { return data_->current().outputs; }

std::vector<Tensor> Program::run(const std::vector<Tensor>& inputs) const {
  return data_->function(inputs);
}

NamedTensors Program::run_named(const NamedTensors& inputs) const {
  const TypedGraph& graph = data_->current();
  std::vector<Tensor> ordered(graph.inputs.size());
  for (const auto& [name, tensor] : inputs) ordered[position_of(graph.inputs, name)] = tensor;
  for (std::size_t i = 0; i < ordered.size(); ++i) {
    if (!ordered[i].defined()) fail("the input '{}' is missing", graph.inputs[i].name);
  }
  const std::vector<Tensor> results = run(ordered);
  NamedTensors named;
  for (std::size_t i = 0; i < results.size(); ++i) named[graph.outputs[i].name] = results[i];
  return named;
}

void Program::compile(Device device) const { data_->function.compile(inputs(), device); }

std::vector<Value> Program::operator()(const std::vector<Value>& inputs) const {
  return call_on(*data_, inputs);
}

Program Program::with_options(const JitOptions& options) const {
  return ProgramData::make(data_->original.recording, data_->state, options, data_->precision);
}

Program Program::with_sizes(const SizeBindings& sizes) const {
  std::set<std::string> known;
  for (const TensorSpec& spec : inputs()) {
    for (const Dim& dim : spec.shape)
      std::ranges::copy(dim.names(), std::inserter(known, known.end()));
  }
  for (const auto& [name, size] : sizes) {
    if (!known.contains(name))
      fail("there is no size named '{}'{}{}", name,
           known.empty() ? "" : "; the names are: ", fmt::join(known, ", "));
  }
  Recording recording = data_->current().recording;
  recording.requirements = check_requirements(recording, sizes);
  recording.trace = detail::with_sizes(recording.trace, sizes);
  return ProgramData::make(std::move(recording), data_->state, data_->options);
}

Program Program::with_gradients(const std::vector<std::string>& input_names) const {
  const TypedGraph& graph = data_->current();
  Trace trace = graph.recording.results_only();
  if (trace.outputs.empty()) fail("the program has no output to differentiate");
  std::vector<Value> wanted;
  for (const std::string& name : input_names) {
    const auto state = std::ranges::find_if(data_->state, [&](const StateDeclaration& entry) {
      return std::ranges::count(entry.keys, name) > 0;
    });
    const bool is_state = state != data_->state.end() &&
                          std::ranges::count(graph.inputs, name, &TensorSpec::name) == 0;
    const Value& input = wanted.emplace_back(
        trace.inputs[is_state ? graph.inputs.size() + (state - data_->state.begin())
                              : position_of(graph.inputs, name)]);
    if (!is_floating(input.dtype()))
      fail("the input '{}' is {}, which has no gradient", name, type_of(input));
    trace.output_names.push_back(identifier_for("grad_" + name));
  }
  std::ranges::copy(gradients(trace.outputs.front(), wanted), std::back_inserter(trace.outputs));
  return ProgramData::make(graph.recording.with_results(std::move(trace)), data_->state,
                           data_->options);
}

Explanation Program::explain(Device device) const {
  return detail::explain(inspection_of(*data_, device));
}

std::string Program::dump(const DumpOptions& what) const {
  if (what.emit != Emit::graph) return detail::dump(inspection_of(*data_, Device::cpu()), what);
  const DefaultFloatMode mode;
  // This refuses a value of another trace.
  const Graph checked(data_->current().recording.trace);
  return data_->text(data_->current());
}

}  // namespace fusewright
