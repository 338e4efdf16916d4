#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "graph/node.h"

namespace fusewright::detail {

/// Which of a node's operands a walk follows.
using Edges = std::function<std::span<const Value>(const Node&)>;

/// The operands that a node's value depends on: of a marker's, only the expansion.
std::span<const Value> computed_from(const Node& node);
inline std::span<const Value> all_operands(const Node& node) { return node.operands; }

/// The values that `roots` reach, each after its operands.
std::vector<Value> topological_order(std::span<const Value> roots, const Edges& edges);

/// The interface of a traced function.
struct Trace {
  std::vector<Value> inputs;
  std::vector<Value> outputs;
  std::vector<std::string> output_names;
  /// What users call an input or an output, where that is not its identifier.
  std::map<std::string, std::string> aliases = {};

  std::string public_name(const std::string& identifier) const {
    const auto alias = aliases.find(identifier);
    return alias == aliases.end() ? identifier : alias->second;
  }
};

/// `out` for one output, and `out0`, `out1`... for several.
std::vector<std::string> default_output_names(std::size_t count);

/// The nodes that reach a trace's outputs, numbered in order. The inputs come first, used or not.
class Graph {
 public:
  /// Throws if an output depends on an input of another trace.
  explicit Graph(const Trace& trace);

  int size() const { return static_cast<int>(values_.size()); }
  int input_count() const { return input_count_; }
  const Node& operator[](int node) const { return Node::of(values_[node]); }
  const Value& value(int node) const { return values_[node]; }
  const std::vector<int>& operands(int node) const { return operands_[node]; }
  bool has(const std::function<bool(const Node&)>& is_wanted) const {
    return std::ranges::any_of(values_, is_wanted, Node::of);
  }
  Trace trace() const;
  const std::vector<int>& outputs() const { return outputs_; }
  const std::vector<std::string>& output_names() const { return output_names_; }

 private:
  std::vector<Value> values_;
  std::vector<std::vector<int>> operands_;
  int input_count_;
  std::vector<int> outputs_;
  std::vector<std::string> output_names_;
};

/// The node that holds an output, which may be a reshape of it.
inline int holder_of(const Graph& graph, int output) {
  return graph[output].op == Op::reshape ? graph.operands(output).front() : output;
}

/// An output that is given the very memory of an input, which is row-major.
struct Update {
  int input = 0;
  int output = 0;
  /// Nothing sees that memory if the call fails, so it may be left half written.
  bool is_private = false;

  friend auto operator<=>(const Update&, const Update&) = default;
};

/// A copy in which `replace` makes each node but the inputs, given its number and its form on the
/// new operands. `finish` makes each output from its copy.
Graph rebuilt(const Graph& graph, const std::function<Value(int, Node)>& replace,
              const std::function<Value(const Value&)>& finish = std::identity());

/// A copy in which other values, which may be built on its nodes, take the places of some.
Graph with_replacements(const Graph& graph, const std::map<const Node*, Value>& replacements);

}  // namespace fusewright::detail
