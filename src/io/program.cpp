#include <fusewright/autodiff.h>

#include <algorithm>
#include <set>

#include "graph/fail.h"
#include "graph/float_mode.h"
#include "graph/instantiate.h"
#include "graph/names.h"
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

/// Checks the identifiers, and puts any aliases in their places.
void publish_names(std::string_view role, const Trace& trace, std::vector<TensorSpec>& specs) {
  std::set<std::string> seen;
  for (TensorSpec& spec : specs) {
    if (!is_identifier(spec.name) || is_reserved_word(spec.name))
      fail("'{}' cannot name an {}; use letters, digits and _", spec.name, role);
    spec.name = trace.public_name(spec.name);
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

std::vector<Value> call_on(const ProgramData& program, const std::vector<Value>& given,
                           const Recipe::Contents& contents = {}) {
  depend_on(
      [precision = program.precision, now = *program.precision] { return *precision == now; });
  const auto& [recording, declared, results] = program.current();
  if (given.size() != declared.size())
    fail("the program takes {} inputs ({}) but was given {}", declared.size(), names_of(declared),
         given.size());
  const SizeBindings sizes = bind_sizes(declared, given);
  if (program.origin) {
    const Recipe recipe = program.current_recipe();
    return recipe.build(given, contents ? contents : recipe.no_contents(), {});
  }
  std::vector<Value> inputs = given;
  inputs.insert(inputs.end(), recording.captured.begin(), recording.captured.end());
  check_requirements(recording, sizes);
  std::vector<Value> outputs = instantiate(recording.trace, inputs, sizes);
  for (std::size_t i = 0; i < recording.updated.size(); ++i)
    assign(recording.captured[recording.updated[i]], outputs[results.size() + i]);
  outputs.resize(results.size());
  return outputs;
}

TypedGraph with_expected_shapes(TypedGraph graph, const Origin* origin) {
  for (std::size_t i = 0;
       origin != nullptr && !origin->obstacle.empty() && i < graph.outputs.size(); ++i)
    graph.outputs[i].shape = origin->recipe.outputs[i].shape;
  return graph;
}

/// Among the inputs of the program's trace, which go on with its state.
std::size_t differentiable_position(const ProgramData& program, const std::string& name) {
  const TypedGraph& graph = program.current();
  const auto state = std::ranges::find_if(program.state, [&](const StateDeclaration& entry) {
    return std::ranges::count(entry.keys, name) > 0;
  });
  const bool is_state = state != program.state.end() &&
                        std::ranges::count(graph.inputs, name, &TensorSpec::name) == 0;
  if (!is_state && !program.state.empty() &&
      std::ranges::count(graph.inputs, name, &TensorSpec::name) == 0)
    fail("there is no input or weight '{}'; the inputs are {}, and the first of {} weights is '{}'",
         name, names_of(graph.inputs), program.state.size(), program.state.front().keys.front());
  const std::size_t position = is_state ? graph.inputs.size() + (state - program.state.begin())
                                        : position_of(graph.inputs, name);
  const Value& input = graph.recording.trace.inputs[position];
  if (!is_floating(input.dtype()))
    fail("the input '{}' is {}, which has no gradient", name, type_of(input));
  return position;
}

Recipe with_gradients_at(Recipe recipe, const std::vector<std::size_t>& positions) {
  recipe.build = [positions, build = recipe.build, state = recipe.state](
                     const std::vector<Value>& inputs, const auto&... more) {
    std::vector<Value> wanted;
    wanted.reserve(positions.size());
    for (const std::size_t position : positions)
      wanted.push_back(position < inputs.size() ? inputs[position]
                                                : state[position - inputs.size()].variable.value());
    std::vector<Value> outputs = build(inputs, more...);
    std::ranges::copy(gradients(outputs.front(), wanted), std::back_inserter(outputs));
    return outputs;
  };
  return recipe;
}

Inspection inspection_of(const ProgramData& program, Device device) {
  const TypedGraph& graph = program.built();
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
  publish_names("input", trace, graph.inputs);
  publish_names("output", trace, graph.outputs);
  return graph;
}

DType TypedGraph::precision() const {
  const std::vector<Value>& all = recording.trace.inputs;
  const auto found =
      std::ranges::find_if(all, [](const Value& input) { return is_floating(input.dtype()); });
  return found == all.end() ? f32 : found->dtype();
}

Program ProgramData::make(Recording recording, std::vector<StateDeclaration> state,
                          const JitOptions& options, std::shared_ptr<DType> precision,
                          const std::shared_ptr<const Origin>& origin) {
  const std::shared_ptr<ProgramData> data(
      new ProgramData{with_expected_shapes(TypedGraph::of(std::move(recording)), origin.get()),
                      std::move(state), options, origin});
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
    retyped.emplace(
        dtypes,
        with_expected_shapes(of(read_graph(text(original), "<program>",
                                           {original.precision(), *precision, recording.captured}))
                                 .original,
                             origin.get()));
  return retyped.at(dtypes);
}

const TypedGraph& ProgramData::built() const {
  if (!has_graph())
    fail("the program can run, but has no one graph to compile ahead, show or save: {}",
         origin->obstacle);
  return current();
}

Recipe ProgramData::current_recipe() const {
  Recipe recipe{current().inputs, current().outputs, origin->recipe.state, {}};
  recipe.build = [build = origin->recipe.build,
                  earlier = Retyping{original.precision(), *precision}](
                     const std::vector<Value>& inputs, const Recipe::Contents& contents,
                     const Retyping& later) {
    return build(inputs, contents, {earlier.from, later(earlier.to)});
  };
  return recipe;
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
  if (data_->has_graph()) return data_->function(inputs);
  const auto trace = [self = data_.get()](const std::vector<Value>& given,
                                          const Recipe::Contents& contents) {
    return call_on(*self, given, contents);
  };
  return data_->runner.run(inputs, data_->origin->recipe, trace, data_->options);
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

void Program::compile(Device device) const {
  data_->function.compile(data_->built().inputs, device);
}

std::vector<Value> Program::operator()(const std::vector<Value>& inputs) const {
  return call_on(*data_, inputs);
}

Program Program::with_options(const JitOptions& options) const {
  return ProgramData::make(data_->original.recording, data_->state, options, data_->precision,
                           data_->origin);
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
  if (data_->origin) {
    Recipe recipe = data_->current_recipe();
    for (auto* specs : {&recipe.inputs, &recipe.outputs}) {
      for (TensorSpec& spec : *specs) spec.shape = substitute(spec.shape, sizes);
    }
    return make_program(recipe, data_->options);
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
  UniqueNames names;
  std::vector<std::size_t> positions;
  std::vector<Value> wanted;
  std::vector<TensorSpec> outputs = graph.outputs;
  std::set<std::string> asked;
  for (const std::string& name : input_names) {
    const Value& input = wanted.emplace_back(
        trace.inputs[positions.emplace_back(differentiable_position(*data_, name))]);
    // Only different names that come out alike, such as "a.b" and "a_b", are told apart.
    const std::string plain = identifier_for("grad_" + name);
    trace.output_names.push_back(asked.insert(name).second ? names.take(plain) : plain);
    outputs.push_back({trace.output_names.back(), input.dtype(), input.shape()});
  }
  if (data_->origin) {
    Recipe recipe = with_gradients_at(data_->current_recipe(), positions);
    recipe.outputs = outputs;
    return make_program(recipe, data_->options);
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
  const Graph checked(data_->built().recording.trace);
  return data_->text(data_->current());
}

}  // namespace fusewright
