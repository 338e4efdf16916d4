#include "io/program_data.h"

#include <algorithm>
#include <set>

#include "graph/passes/default_float.h"
#include "graph/passes/instantiate.h"
#include "process/fail.h"
#include "runtime/tensor/tensor_data.h"

namespace fusewright::detail {
namespace {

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

TypedGraph with_expected_shapes(TypedGraph graph, const Origin* origin) {
  for (std::size_t i = 0;
       origin != nullptr && !origin->obstacle.empty() && i < graph.outputs.size(); ++i)
    graph.outputs[i].shape = origin->recipe.outputs[i].shape;
  return graph;
}

}  // namespace

std::string names_of(const std::vector<TensorSpec>& specs) {
  const std::vector<std::string> names = mapped(specs, &TensorSpec::name);
  return names.empty() ? "none" : fmt::format("{}", fmt::join(names, ", "));
}

std::string identifier_for(std::string key, std::string_view prefix) {
  constexpr std::size_t longest = 200;
  if (key.size() > longest) key.erase(0, key.size() - longest);
  std::ranges::replace_if(
      key, [](char letter) { return !is_identifier(std::string("a") + letter); }, '_');
  return is_identifier(key) && !is_reserved_word(key) ? key : std::string(prefix) + key;
}

std::vector<SizeCondition> check_requirements(const Recording& recording,
                                              const SizeBindings& sizes) {
  std::vector<SizeCondition> rest;
  for (const SizeCondition& requirement : recording.requirements) {
    const SizeCondition& bound = rest.emplace_back(requirement.with_sizes(sizes));
    SizeWatch::require(bound, [&] { return bound.failure; });
  }
  return rest;
}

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
  data->function = Compiled(
      [self = data.get()](const Flat<Value>& inputs) {
        return Flat<Value>{self->call(inputs.leaves), {}};
      },
      options);
  return Program(data);
}

const TypedGraph& ProgramData::current() const {
  const Recording& recording = original.recording;
  const DefaultFloatScope floats(options.default_float);
  std::vector<DType> dtypes{*precision, default_float()};
  bool is_original = *precision == original.precision() && default_float() == f32;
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
  if (!retyped.contains(dtypes)) {
    // This refuses a value of another trace.
    const Graph checked(recording.trace);
    Retyping retyping{original.precision(), *precision, recording.captured};
    const std::string text =
        print_graph(recording.trace, state, recording.updated, &retyping.rules);
    const Program read = read_graph(text, "<program>", retyping);
    retyped.emplace(dtypes, with_expected_shapes(of(read).original, origin.get()));
  }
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

std::vector<Value> ProgramData::call(const std::vector<Value>& given,
                                     const Recipe::Contents& contents) const {
  depend_on([watched = precision, now = *precision] { return *watched == now; });
  const DefaultFloatScope floats(options.default_float);
  const auto& [recording, declared, results] = current();
  if (given.size() != declared.size())
    fail("the program takes {} inputs ({}) but was given {}", declared.size(), names_of(declared),
         given.size());
  // Exporters give one name to sizes that agree only in the branch that reads them.
  for (std::size_t i = 0; !has_graph() && i < given.size(); ++i)
    bind_sizes({declared[i]}, {given[i]});
  const SizeBindings sizes = has_graph() ? bind_sizes(declared, given) : SizeBindings();
  if (origin) {
    const Recipe recipe = current_recipe();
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

}  // namespace fusewright::detail
