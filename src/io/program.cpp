#include <fusewright/autodiff.h>

#include <algorithm>
#include <set>

#include "graph/fail.h"
#include "graph/instantiate.h"
#include "graph/print.h"
#include "io/files.h"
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

std::vector<Value> call_on(const Recording& recording, const std::vector<TensorSpec>& declared,
                           const std::vector<Value>& given) {
  if (given.size() != declared.size())
    fail("the program takes {} inputs ({}) but was given {}", declared.size(), names_of(declared),
         given.size());
  std::vector<Value> inputs = given;
  inputs.insert(inputs.end(), recording.captured.begin(), recording.captured.end());
  return instantiate(recording.trace, inputs, bind_sizes(declared, given));
}

Inspection inspection_of(const ProgramData& program) {
  const Recording& recording = program.recording;
  Inspection inspection{recording.trace, program.inputs.size(),
                        row_major_layouts(recording.trace.inputs), program.options};
  for (std::size_t i = 0; i < recording.captured.size(); ++i) {
    inspection.layouts[program.inputs.size() + i] = layout_of(recording.captured[i]);
  }
  return inspection;
}

}  // namespace

Program ProgramData::make(Recording recording, const JitOptions& options) {
  auto data = std::make_shared<ProgramData>(ProgramData{std::move(recording), options});
  const Trace& trace = data->recording.trace;
  for (const Value& input :
       std::span(trace.inputs).first(trace.inputs.size() - data->recording.captured.size())) {
    data->inputs.push_back({Node::of(input).name(), input.dtype(), input.shape()});
  }
  for (std::size_t i = 0; i < trace.outputs.size(); ++i) {
    data->outputs.push_back(
        {trace.output_names[i], trace.outputs[i].dtype(), trace.outputs[i].shape()});
  }
  check_names("input", data->inputs);
  check_names("output", data->outputs);
  data->function = jit(
      [self = data.get()](const std::vector<Value>& inputs) {
        return call_on(self->recording, self->inputs, inputs);
      },
      options);
  return Program(std::move(data));
}

const std::vector<TensorSpec>& Program::inputs() const { return data_->inputs; }

const std::vector<TensorSpec>& Program::outputs() const { return data_->outputs; }

std::vector<Tensor> Program::run(const std::vector<Tensor>& inputs) const {
  return data_->function(inputs);
}

NamedTensors Program::run_named(const NamedTensors& inputs) const {
  std::vector<Tensor> ordered(data_->inputs.size());
  for (const auto& [name, tensor] : inputs) ordered[position_of(data_->inputs, name)] = tensor;
  for (std::size_t i = 0; i < ordered.size(); ++i) {
    if (!ordered[i].defined()) fail("the input '{}' is missing", data_->inputs[i].name);
  }
  const std::vector<Tensor> results = run(ordered);
  NamedTensors named;
  for (std::size_t i = 0; i < results.size(); ++i) named[data_->outputs[i].name] = results[i];
  return named;
}

void Program::compile(Device device) const { data_->function.compile(data_->inputs, device); }

std::vector<Value> Program::operator()(const std::vector<Value>& inputs) const {
  return call_on(data_->recording, data_->inputs, inputs);
}

Program Program::with_options(const JitOptions& options) const {
  return ProgramData::make(data_->recording, options);
}

Program Program::with_sizes(const SizeBindings& sizes) const {
  std::set<std::string> known;
  Recording recording = data_->recording;
  for (Value& input : recording.trace.inputs) {
    for (const Dim& dim : input.shape())
      std::ranges::copy(dim.names(), std::inserter(known, known.end()));
    const std::string& name = Node::of(input).name();
    check_shape("input " + name, substitute(input.shape(), sizes));
    input = make_input(name, input.dtype(), substitute(input.shape(), sizes));
  }
  for (const auto& [name, size] : sizes) {
    if (!known.contains(name))
      fail("there is no size named '{}'{}{}", name,
           known.empty() ? "" : "; the names are: ", fmt::join(known, ", "));
  }
  recording.trace.outputs = instantiate(data_->recording.trace, recording.trace.inputs, sizes);
  return ProgramData::make(std::move(recording), data_->options);
}

Program Program::with_gradients(const std::vector<std::string>& input_names) const {
  Recording recording = data_->recording;
  Trace& trace = recording.trace;
  if (trace.outputs.empty()) fail("the program has no output to differentiate");
  std::vector<Value> inputs;
  for (const std::string& name : input_names) {
    inputs.push_back(trace.inputs[position_of(data_->inputs, name)]);
    if (!is_floating(inputs.back().dtype()))
      fail("the input '{}' is {}, which has no gradient", name, type_of(inputs.back()));
    trace.output_names.push_back("grad_" + name);
  }
  std::ranges::copy(gradients(trace.outputs.front(), inputs), std::back_inserter(trace.outputs));
  return ProgramData::make(std::move(recording), data_->options);
}

Explanation Program::explain(Device device) const {
  Inspection inspection = inspection_of(*data_);
  inspection.device = device;
  return detail::explain(inspection);
}

std::string Program::dump(const DumpOptions& what) const {
  return detail::dump(inspection_of(*data_), what);
}

void Program::save(const std::filesystem::path& path) const {
  if (path.extension() != ".fw")
    fail("{}: a program is saved as a graph file, whose name must end in .fw", path.string());
  if (!data_->recording.captured.empty())
    fail("{}: a graph file cannot hold the tensors that this program captured; make them inputs",
         path.string());
  write_atomically(path, {dump(Emit::graph)});
}

Program detail::trace(const std::function<std::vector<Value>(std::vector<Value>)>& f,
                      const std::vector<TensorSpec>& inputs,
                      const std::vector<std::string>& output_names) {
  Flat<Value> arguments;
  for (const TensorSpec& spec : inputs) {
    check_shape("input " + spec.name, spec.shape);
    arguments.leaves.push_back(make_input(spec.name, spec.dtype, spec.shape));
  }
  Recording recording = record(
      [&](Flat<Value> given) { return Flat<Value>{f(std::move(given.leaves)), {}}; }, arguments);
  if (!output_names.empty()) {
    const std::size_t count = recording.trace.outputs.size();
    if (output_names.size() != count)
      fail("trace: {} names were given for {} outputs", output_names.size(), count);
    recording.trace.output_names = output_names;
  }
  return ProgramData::make(std::move(recording));
}

}  // namespace fusewright
