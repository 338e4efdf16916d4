// Turns Protobuf's messages into a `Model`.

#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "graph/names.h"
#include "graph/shape.h"
#include "io/files.h"
#include "io/onnx/operators/widened.h"
#include "io/onnx/proto_tensor.h"
#include "io/program_data.h"
#include "process/fail.h"

namespace fusewright::detail::onnx {
namespace {

bool is_default_domain(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

/// Protobuf would read that much, and then fail with no reason.
void check_length(std::uintmax_t bytes, const std::string& source) {
  if (!std::in_range<int>(bytes))
    fail("{}: is longer than the limit of 2 GiB; save its weights as external data", source);
}

class ModelReader {
 public:
  ModelReader(std::string source, std::filesystem::path path) : path_(std::move(path)) {
    model_.source = std::move(source);
  }

  Model read(std::istream& stream) {
    refuse_lfs_pointer(stream, model_.source);
    ::onnx::ModelProto proto;
    // The opsets come after the graph, so a file that ends between two fields lacks them.
    if (!proto.ParseFromIstream(&stream) || !proto.has_graph() || proto.opset_import().empty())
      fail("{}: is cut off, or is not an ONNX model", model_.source);
    for (const auto& opset : proto.opset_import()) {
      if (is_default_domain(opset.domain()))
        model_.opset =
            static_cast<int>(std::clamp<std::int64_t>(opset.version(), model_.opset, 1 << 20));
    }
    read_graph(*proto.mutable_graph(), model_);
    sort_nodes(model_);
    follow_widened(model_, std::move(widened_));
    for (const auto& [name, tensor] : model_.initialisers) {
      if (!tensor.defined()) model_.problems.push_back(unsupported_.at(name));
    }
    std::set<std::string> types;
    for_each_node(model_, [&](const ModelNode& node) { types.insert(node.type); });
    for (const auto& function : proto.functions()) {
      if (is_default_domain(function.domain()) && types.contains(function.name()))
        model_.problems.push_back(
            {"function " + in_quotes(function.name()), "local functions are not supported"});
    }
    return std::move(model_);
  }

 private:
  /// Gives each value of a subgraph a name that no other has.
  void open_scope(const ::onnx::GraphProto& graph) {
    std::map<std::string, std::string>& scope = scopes_.emplace_back();
    const auto add = [&](const std::string& name) {
      if (!name.empty() && !scope.contains(name)) scope[name] = value_names_.take(name);
    };
    for (const auto& tensor : graph.initializer()) add(tensor.name());
    for (const auto& sparse : graph.sparse_initializer()) add(sparse.values().name());
    for (const auto& input : graph.input()) add(input.name());
    for (const auto& node : graph.node()) std::ranges::for_each(node.output(), add);
  }

  std::string resolved(const std::string& name) const {
    for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
      if (scope->contains(name)) return scope->at(name);
    }
    return name;
  }

  std::shared_ptr<Model> read_subgraph(::onnx::GraphProto& graph) {
    auto inner = std::make_shared<Model>();
    inner->source = model_.source;
    read_graph(graph, *inner);
    std::set<std::string> known{""};
    for (const TensorSpec& input : inner->inputs) known.insert(input.name);
    for (const ModelNode& node : inner->nodes)
      known.insert(node.outputs.begin(), node.outputs.end());
    const auto capture = [&](const std::string& name) {
      if (!known.insert(name).second) return;
      inner->inputs.push_back({name, f32, {}});
      ++inner->captured;
    };
    for (const ModelNode& node : inner->nodes) std::ranges::for_each(node.inputs, capture);
    for (const TensorSpec& output : inner->outputs) capture(output.name);
    sort_nodes(*inner);
    follow_widened(*inner, widened_);
    model_.problems.insert(model_.problems.end(), inner->problems.begin(), inner->problems.end());
    return inner;
  }

  void read_graph(::onnx::GraphProto& graph, Model& model) {
    open_scope(graph);
    std::set<std::string> initialised;
    for (auto& tensor : *graph.mutable_initializer()) {
      const std::string name = resolved(*initialised.insert(checked_name(tensor.name())).first);
      const std::string owner = "initialiser " + in_quotes(name);
      const bool is_supported = dtype_for(tensor.data_type()) || widened_type(tensor.data_type());
      if (!is_supported) unsupported_[name] = refusal_of(tensor.data_type(), owner);
      model_.initialisers.emplace_back(name,
                                       is_supported ? read_tensor(tensor, name, owner) : Tensor());
    }
    for (const auto& sparse : graph.sparse_initializer()) {
      const std::string name = resolved(*initialised.insert(sparse.values().name()).first);
      unsupported_[name] = {"initialiser " + in_quotes(name), "sparse tensors are not supported"};
      model_.initialisers.emplace_back(name, Tensor());
    }
    for (const auto& input : graph.input()) {
      if (!initialised.contains(input.name())) model.inputs.push_back(read_spec(input, true));
    }
    for (const auto& output : graph.output()) model.outputs.push_back(read_spec(output, false));
    if (model.outputs.empty()) fail("{}: the graph has no outputs", model_.source);
    for (auto& node : *graph.mutable_node()) model.nodes.push_back(read_node(node));
    scopes_.pop_back();
  }

  /// Names reach JSON and Python.
  std::string checked_name(const std::string& name) const {
    try {
      nlohmann::json(name).dump();
    } catch (const nlohmann::json::exception&) {
      fail("{}: the name {} is not UTF-8", model_.source, in_quotes(name));
    }
    if (name.empty()) fail("{}: an input, an output or an initialiser has no name", model_.source);
    return name;
  }

  bool check_dtype(std::int64_t code, const std::string& owner) {
    if (!dtype_for(code)) model_.problems.push_back(refusal_of(code, owner));
    return dtype_for(code).has_value();
  }

  /// `name` is that of the value which gets its elements.
  Tensor read_tensor(::onnx::TensorProto& proto, const std::string& name,
                     const std::string& owner) {
    const std::optional<WidenedType> type = widened_type(proto.data_type());
    if (type && !name.empty()) widened_.emplace(name, *type);
    try {
      return type || check_dtype(proto.data_type(), owner) ? take_tensor(proto, path_) : Tensor();
    } catch (const std::runtime_error& error) {
      fail("{}: {}: {}", model_.source, owner, error.what());
    }
  }

  Dim read_size(const ::onnx::TensorShapeProto::Dimension& size) {
    if (size.has_dim_value() && size.dim_value() >= 0) return size.dim_value();
    const std::string& given = size.dim_param();
    if (const auto known = sizes_.find(given); known != sizes_.end()) return known->second;
    const bool is_anonymous = given.empty() || given == "?";
    std::string wanted = is_anonymous ? "N" : identifier_for(given, "size_");
    if (dtype_named(wanted)) wanted.insert(0, "size_");
    const Dim named = Dim::named(size_names_.take(wanted));
    return is_anonymous ? named : sizes_[given] = named;
  }

  TensorSpec read_spec(const ::onnx::ValueInfoProto& value, bool is_input) {
    TensorSpec spec{resolved(checked_name(value.name())), f32, {}};
    const std::string owner = (is_input ? "input " : "output ") + in_quotes(spec.name);
    const auto& type = value.type().tensor_type();
    // A subgraph's types follow from what it is given.
    const bool is_inner = scopes_.size() > 1;
    if ((!is_input || is_inner) && value.type().value_case() == ::onnx::TypeProto::VALUE_NOT_SET)
      return spec;
    if (!value.type().has_tensor_type()) {
      model_.problems.push_back(
          {owner, "sequences, optionals, maps and sparse tensors are not supported"});
      return spec;
    }
    if (is_inner) return spec;
    // `follow_widened` refuses such an output, whether or not it is declared.
    if (is_input || (type.elem_type() != 0 && !widened_type(type.elem_type())))
      check_dtype(type.elem_type(), owner);
    if (is_input && !type.has_shape())
      model_.problems.push_back({owner, "does not declare how many axes it has"});
    spec.dtype = dtype_for(type.elem_type()).value_or(f32);
    for (const auto& size : type.shape().dim()) spec.shape.push_back(read_size(size));
    check_shape(model_.source + ": " + owner, spec.shape);
    return spec;
  }

  Setting read_setting(::onnx::AttributeProto& attribute, const ModelNode& node) {
    using Proto = ::onnx::AttributeProto;
    const std::string output = node.outputs.empty() ? "" : node.outputs.front();
    // clang-format off
    switch (attribute.type()) {
      case Proto::INT: return attribute.i();
      case Proto::FLOAT: return double{attribute.f()};
      case Proto::STRING: return attribute.s();
      case Proto::TENSOR: return read_tensor(*attribute.mutable_t(), output, node.label);
      case Proto::GRAPH: return read_subgraph(*attribute.mutable_g());
      case Proto::INTS: return std::vector<std::int64_t>(attribute.ints().begin(), attribute.ints().end());
      case Proto::FLOATS: return std::vector<double>(attribute.floats().begin(), attribute.floats().end());
      case Proto::STRINGS: return std::vector(attribute.strings().begin(), attribute.strings().end());
      default: return {};
    }
    // clang-format on
  }

  ModelNode read_node(::onnx::NodeProto& proto) {
    ModelNode node;
    node.type = is_default_domain(proto.domain()) ? proto.op_type()
                                                  : proto.domain() + "." + proto.op_type();
    for (const std::string& name : proto.input()) node.inputs.push_back(resolved(name));
    for (const std::string& name : proto.output()) node.outputs.push_back(resolved(name));
    const std::string type = in_quotes(node.type);
    node.label =
        fmt::format("{} {}", type.substr(1, type.size() - 2),
                    in_quotes(proto.name().empty() && !node.outputs.empty() ? node.outputs.front()
                                                                            : proto.name()));
    for (auto& attribute : *proto.mutable_attribute())
      node.settings[attribute.name()] = read_setting(attribute, node);
    for (const auto& [name, setting] : node.settings) {
      const auto* graph = std::get_if<std::shared_ptr<Model>>(&setting);
      if (graph == nullptr) continue;
      for (const TensorSpec& input : std::span((*graph)->inputs).last((*graph)->captured))
        node.inputs.push_back(input.name);
      node.captured += (*graph)->captured;
    }
    return node;
  }

  std::filesystem::path path_;
  Model model_;
  /// Why each initialiser that has no tensor is refused, if an output needs it.
  std::map<std::string, Problem> unsupported_;
  std::map<std::string, WidenedType> widened_;
  std::map<std::string, Dim> sizes_;
  UniqueNames size_names_;
  UniqueNames value_names_;
  /// From the outermost graph to the one being read.
  std::vector<std::map<std::string, std::string>> scopes_;
};

}  // namespace

Model read_model(const std::filesystem::path& path) {
  std::ifstream file = open_for_reading(path);
  std::error_code has_no_length;
  if (const std::uintmax_t bytes = std::filesystem::file_size(path, has_no_length); !has_no_length)
    check_length(bytes, path.string());
  return ModelReader(path.string(), path).read(file);
}

Model read_model(std::string_view bytes, const std::string& source) {
  check_length(bytes.size(), source);
  std::istringstream stream{std::string(bytes)};
  return ModelReader(source, {}).read(stream);
}

}  // namespace fusewright::detail::onnx
