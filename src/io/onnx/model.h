#pragma once

// An ONNX file as plain data, which has been checked, and holds no Protobuf types.

#include <fusewright/dim.h>
#include <fusewright/tensor.h>

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace fusewright::detail::onnx {

struct Model;

/// `std::monostate` is a kind that no supported operator takes, such as a sparse tensor.
using Setting = std::variant<std::monostate, std::int64_t, double, std::string, Tensor,
                             std::vector<std::int64_t>, std::vector<double>,
                             std::vector<std::string>, std::shared_ptr<Model>>;

/// An integer type that has no dtype, and the wider one that holds its values.
struct WidenedType {
  /// Its number in `TensorProto.DataType`.
  int code;
  int bits;
  DType dtype;

  int lowest() const { return dtype == i8 ? -(1 << (bits - 1)) : 0; }
  int highest() const { return lowest() + (1 << bits) - 1; }
};

struct ModelNode {
  /// Its operator and its name, for messages.
  std::string label;
  /// With its domain, unless that is the default one.
  std::string type;
  /// An empty name is one that is left out.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, Setting, std::less<>> settings;
  /// The type of its quantised inputs or results, if that is such a one.
  std::optional<WidenedType> widened;
  /// So many of the last inputs are not its own, but what its subgraphs read from outside.
  std::size_t captured = 0;
};

/// Something that is well formed, but is not supported.
struct Problem {
  /// A kind and then a name in quotes, such as `input 'x'`.
  std::string owner;
  std::string reason;
};

/// A subgraph is a model too. Its initialisers are the outermost one's, no two values anywhere
/// share a name, and its inputs end with those that it reads from outside.
struct Model {
  /// Starts every message.
  std::string source;
  int opset = 0;
  /// Without the initialisers that older files list among them. Named sizes are identifiers.
  std::vector<TensorSpec> inputs;
  /// As the file declares them, which may be vaguely.
  std::vector<TensorSpec> outputs;
  std::vector<std::pair<std::string, Tensor>> initialisers;
  /// Each after those that it reads.
  std::vector<ModelNode> nodes;
  std::vector<Problem> problems;
  /// How many of the inputs a subgraph reads from outside.
  std::size_t captured = 0;
};

/// Visits the nodes in order, each after those of its subgraphs. `AnyModel` may be const.
template <typename AnyModel, typename Visit>
void for_each_node(AnyModel& model, const Visit& visit) {
  for (auto& node : model.nodes) {
    for (const auto& [name, setting] : node.settings) {
      if (const auto* graph = std::get_if<std::shared_ptr<Model>>(&setting))
        for_each_node<AnyModel>(**graph, visit);
    }
    visit(node);
  }
}

Model read_model(const std::filesystem::path& path);
/// A model from memory has no folder, and so no external data.
Model read_model(std::string_view bytes, const std::string& source);

/// Orders the nodes, and drops the nodes and initialisers that no output needs. Throws for a cycle,
/// and for a name that is defined twice or never.
void sort_nodes(Model& model);

/// By its number in `TensorProto.DataType`.
std::optional<DType> dtype_for(std::int64_t code);
std::string dtype_name(std::int64_t code);
Problem refusal_of(std::int64_t dtype_code, const std::string& owner);
/// In quotes, shortened, and with nothing that a terminal would act on.
std::string in_quotes(std::string_view name);

}  // namespace fusewright::detail::onnx
