// Makes a program of a model: finds what is unsupported, makes variables of its tensors, and
// translates its nodes in turn.

#include "io/onnx/import.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "graph/names.h"
#include "graph/scalar.h"
#include "io/onnx/operator.h"
#include "io/recipe.h"

namespace fusewright {
namespace detail::onnx {
namespace {

constexpr int oldest_opset = 7;
/// Shapes and lists of axes are no longer than this, and are spelt out in the graph.
constexpr std::int64_t longest_literal = 16;

/// The tensor that a node holds as an attribute. It is undefined if that is of another kind.
Tensor tensor_in(const ModelNode& node) {
  if (node.type == "ConstantOfShape" && !node.settings.contains("value")) return Tensor::zeros({});
  for (const auto& [name, setting] : node.settings) {
    if (!name.starts_with("value")) continue;
    if (const auto* tensor = std::get_if<Tensor>(&setting)) return *tensor;
    if (const auto* integer = std::get_if<std::int64_t>(&setting))
      return Tensor::full({}, *integer, i64);
    if (const auto* real = std::get_if<double>(&setting)) return Tensor::full({}, *real);
    if (const auto* integers = std::get_if<Integers>(&setting)) return Tensor::from(*integers);
    if (const auto* reals = std::get_if<std::vector<double>>(&setting))
      return Tensor::from(*reals).to(f32);
  }
  return {};
}

bool holds_tensor(const ModelNode& node) {
  return node.type == "Constant" || node.type == "ConstantOfShape";
}

/// The names of the file's tensors that are one number other than zero.
std::set<std::string> switched_on_names(const Model& model) {
  std::set<std::string> names;
  const auto note = [&](const std::string& name, const Tensor& tensor) {
    if (tensor.defined() && tensor.size() == 1 && tensor.item<bool>()) names.insert(name);
  };
  for (const auto& [name, tensor] : model.initialisers) note(name, tensor);
  for_each_node(model, [&](const ModelNode& node) {
    if (node.type == "Constant" && node.outputs.size() == 1)
      note(node.outputs.front(), tensor_in(node));
  });
  return names;
}

/// Whether an input says how an operator works, and is not what it works on.
bool is_setting(const ModelNode& node, std::size_t input) {
  return (input > 0 && (node.type == "Resize" || node.type == "Upsample")) ||
         (input == 1 && node.type == "OneHot");
}

/// A line for each kind of problem, which names its first owner and counts the rest.
std::string summary_of(const std::vector<Problem>& problems, const std::string& source) {
  const auto kind_of = [](const Problem& problem) {
    return std::pair(problem.owner.substr(0, problem.owner.find(" '")), problem.reason);
  };
  std::map<std::pair<std::string, std::string>, int> counts;
  for (const Problem& problem : problems) ++counts[kind_of(problem)];
  std::vector<std::string> lines;
  for (const Problem& problem : problems) {
    const int count = std::exchange(counts[kind_of(problem)], 0);
    if (count == 0) continue;
    lines.push_back(fmt::format("{}: {}{}: {}", source, problem.owner,
                                count > 1 ? fmt::format(" and {} more", count - 1) : "",
                                problem.reason));
  }
  return fmt::to_string(fmt::join(lines, "\n"));
}

void refuse_the_unsupported(const Model& model) {
  std::vector<Problem> problems = model.problems;
  const std::set<std::string> switched_on = switched_on_names(model);
  for_each_node(model, [&](const ModelNode& node) {
    if (find_operator(node.type) == nullptr)
      return problems.push_back({node.label, "the operator is not supported"});
    for (const char* name : {"to", "dtype", "output_dtype"}) {
      const auto found = node.settings.find(name);
      const auto* code =
          found == node.settings.end() ? nullptr : std::get_if<std::int64_t>(&found->second);
      if (code != nullptr && !dtype_for(*code)) problems.push_back(refusal_of(*code, node.label));
    }
    if (node.type == "Dropout" && node.inputs.size() == 3 && switched_on.contains(node.inputs[2]) &&
        (node.inputs[1].empty() || switched_on.contains(node.inputs[1])))
      problems.push_back({node.label, "training mode is not supported"});
    if (holds_tensor(node) && !node.settings.contains("value") && !tensor_in(node).defined())
      problems.push_back({node.label, "sparse and string values are not supported"});
  });
  if (!problems.empty()) fail("{}", summary_of(problems, model.source));
  if (model.opset < oldest_opset && !model.nodes.empty())
    fail("{}: opset {} is older than {}; convert it with onnx.version_converter", model.source,
         model.opset, oldest_opset);
}

/// The names that some operator takes as statistics or as a setting, and which are not trained.
std::set<std::string> untrained_names(const Model& model) {
  std::set<std::string> names;
  for_each_node(model, [&](const ModelNode& node) {
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (is_setting(node, i) || (node.type == "BatchNormalization" && i >= 3))
        names.insert(node.inputs[i]);
    }
  });
  return names;
}

bool is_uniform(const Tensor& tensor) {
  const auto* bytes = static_cast<const char*>(tensor.data());
  const std::int64_t width = size_of(tensor.dtype());
  return tensor.size() == 0 || std::memcmp(bytes, bytes + width, tensor.nbytes() - width) == 0;
}

Value spelt_out(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  const auto element = [&](std::int64_t position, const Shape& shape) {
    if (position >= tensor.size()) return full(shape, 0, dtype);
    const Scalar number =
        load_scalar(static_cast<const char*>(tensor.data()) + position * size_of(dtype), dtype);
    return full(shape, is_floating(dtype) ? Value(number.real()) : Value(number.bits), dtype);
  };
  const Shape shape(tensor.shape().begin(), tensor.shape().end());
  if (is_uniform(tensor)) return element(0, shape);
  std::vector<Value> elements;
  elements.reserve(tensor.size());
  for (std::int64_t position = 0; position < tensor.size(); ++position)
    elements.push_back(element(position, {1}));
  return reshape(concat(elements), shape);
}

Value converted(const Value& x, const Retyping& retype) {
  if (retype(x.dtype()) == x.dtype()) return x;
  const double largest = retype.within_range(std::numeric_limits<double>::max(), x.dtype());
  return cast(where(isinf(x), x, clip(x, -largest, largest)), retype(x.dtype()));
}

class Importer {
 public:
  explicit Importer(Model model) : model_(std::move(model)) {
    refuse_the_unsupported(model_);
    const std::set<std::string> untrained = untrained_names(model_);
    for (const auto& [name, tensor] : std::exchange(model_.initialisers, {}))
      add_constant(name, tensor,
                   is_floating(tensor.dtype()) && tensor.ndim() > 0 && !untrained.contains(name));
    for (const TensorSpec& input : model_.inputs) names_.reserve(input.name);
    for_each_node(model_, [&](const ModelNode& node) {
      for (const std::string& name : node.outputs) names_.reserve(name);
      for (const std::string& name : node.inputs) names_.reserve(name);
    });
    for_each_node(model_, [&](ModelNode& node) {
      if (!holds_tensor(node)) return;
      node.inputs.push_back(names_.numbered("constant"));
      if (!tensor_in(node).defined())
        fail("{}: {}: its value is not a tensor", model_.source, node.label);
      add_constant(node.inputs.back(), tensor_in(node), false);
      node.settings.clear();
    });
    for (const auto& [name, tensor] : literals_) exact_.insert(name);
    for_each_node(model_, [&](const ModelNode& node) {
      if (is_exact(node)) exact_.insert(node.outputs.begin(), node.outputs.end());
    });
  }

  static Program program_for(Model model) {
    const auto self = std::make_shared<const Importer>(std::move(model));
    return make_program({self->model_.inputs, self->model_.outputs, self->state_,
                         std::bind_front(&Importer::build, self)});
  }

  std::vector<Value> build(const std::vector<Value>& inputs, const Recipe::Contents& contents,
                           const Retyping& retype) const {
    const NodeBudget budget;
    std::unordered_map<std::string, Value> values;
    std::unordered_map<const Node*, std::function<Tensor()>> sources;
    for (int i = 0; i < std::ssize(inputs); ++i)
      sources[&Node::of(inputs[i])] = std::bind_front(contents, i);
    for (const Member& member : state_)
      sources[&Node::of(values[member.name] = member.variable)] = [&] {
        return member.variable.tensor();
      };
    const auto contents_of = [&](const Value& input) {
      if (!sources.contains(&Node::of(input)))
        fail(
            "a size or an axis depends on the state of a loop, or on an argument of the enclosing "
            "function");
      return sources.at(&Node::of(input))();
    };
    Context context{model_.opset, Folder(contents_of), {}};
    const auto value_of = [&](const std::string& name, bool is_data) {
      Value& value = values[name];
      if (!value.defined() && !name.empty()) value = spelt_out(literals_.at(name));
      return is_data && value.defined() && exact_.contains(name) ? converted(value, retype) : value;
    };
    context.run = [&](const Model& graph, const std::vector<Value>& given) {
      if (given.size() != graph.inputs.size() - graph.captured)
        fail("its graph takes {} inputs, not {}", graph.inputs.size() - graph.captured,
             given.size());
      for (std::size_t i = 0; i < given.size(); ++i) values[graph.inputs[i].name] = given[i];
      for (const ModelNode& node : graph.nodes) {
        const bool keeps_dtypes = is_exact(node);
        context.retype = keeps_dtypes ? Retyping() : retype;
        std::vector<Value> operands(node.inputs.size() - node.captured);
        for (std::size_t i = 0; i < operands.size(); ++i)
          operands[i] = value_of(node.inputs[i], !keeps_dtypes && !is_setting(node, i));
        const std::vector<Value> results =
            translate(node, std::move(operands), context, &graph == &model_);
        for (std::size_t i = 0; i < node.outputs.size(); ++i) {
          if (node.outputs[i].empty()) continue;
          if (i >= results.size()) fail("{}: {}: has too many outputs", model_.source, node.label);
          values[node.outputs[i]] = results[i];
        }
      }
      return mapped(graph.outputs,
                    [&](const TensorSpec& output) { return value_of(output.name, true); });
    };
    return context.run(model_, inputs);
  }

 private:
  bool is_exact(const ModelNode& node) const {
    if (node.type == "If" || node.type == "Loop" || node.type == "Scan") return false;
    return node.type == "Shape" || node.type == "Size" ||
           std::ranges::all_of(node.inputs, [&](const std::string& name) {
             return name.empty() || exact_.contains(name);
           });
  }

  void add_constant(const std::string& name, const Tensor& tensor, bool is_trained) {
    names_.reserve(name);
    if (is_trained && tensor.size() > 0) {
      state_.emplace_back(name, nn::Parameter(tensor));
    } else if (tensor.size() > longest_literal &&
               (is_floating(tensor.dtype()) || !is_uniform(tensor))) {
      state_.emplace_back(name, nn::Buffer(tensor));
    } else {
      literals_[name] = tensor;
    }
  }

  std::vector<Value> translate(const ModelNode& node, std::vector<Value> operands, Context& context,
                               bool is_outermost) const {
    const LabelScope scope(std::make_shared<const std::string>(node.label));
    try {
      return find_operator(node.type)->translate(Use(node, std::move(operands), context)).values;
    } catch (const ContentsNeeded&) {
      throw;
    } catch (const Error& error) {
      fail("{}{}: {}", is_outermost ? model_.source + ": " : "", node.label, error.what());
    }
  }

  Model model_;
  UniqueNames names_;
  Members state_;
  std::unordered_map<std::string, Tensor> literals_;
  /// What comes of literals and shapes alone. It may decide sizes, so `to(dtype)` converts it only
  /// where it meets data.
  std::set<std::string> exact_;
};

}  // namespace

Program load(const std::filesystem::path& path) { return Importer::program_for(read_model(path)); }

}  // namespace detail::onnx

Program parse_onnx(std::string_view bytes, const std::string& source_name) {
  return detail::onnx::Importer::program_for(detail::onnx::read_model(bytes, source_name));
}

}  // namespace fusewright
