#pragma once

// Finds the elements of small values while a graph is built. ONNX computes shapes as tensors, and
// this turns them back into sizes.

#include <fusewright/tensor.h>

#include <functional>
#include <unordered_map>

#include "graph/node.h"

namespace fusewright::detail::onnx {

class Folder {
 public:
  /// `contents` gives the tensor that an input node stands for, or throws.
  explicit Folder(std::function<Tensor(const Value&)> contents) : contents_(std::move(contents)) {}

  /// Sums and products of named sizes stay general. Other arithmetic on them fixes them.
  Shape sizes(const Value& x);
  std::vector<double> numbers(const Value& x);

 private:
  /// An integer is a `Dim`, and a float a `double`.
  using Element = std::variant<Dim, double>;
  using Elements = std::vector<Element>;

  const Elements& elements(const Value& x);
  Elements compute(const Value& x) const;
  Element viewed(const Node& node, std::vector<std::int64_t> index) const;
  Elements reduced(const Node& node) const;
  const Element& at(const Value& x, const std::vector<std::int64_t>& index) const;
  static Element combine(Op op, const Elements& operands, DType from, DType to);

  std::function<Tensor(const Value&)> contents_;
  /// The value keeps its node's address from being used again.
  std::unordered_map<const Node*, std::pair<Value, Elements>> known_;
};

}  // namespace fusewright::detail::onnx
