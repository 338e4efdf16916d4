// The reference interpreter. It is written to be plainly right, not fast.

#include <algorithm>
#include <cmath>

#include "graph/evaluate.h"
#include "graph/float_mode.h"
#include "runtime/executable.h"
#include "runtime/tensor_data.h"

namespace fusewright::detail {
namespace {

/// Row-major.
using Elements = std::vector<Scalar>;

Elements read(const Argument& argument) {
  if (argument.tensor == nullptr) return {argument.number.value};
  const Tensor host = argument.tensor->to(Device::cpu());
  const TensorData& tensor = TensorData::of(host);
  const std::int64_t bytes = size_of(tensor.dtype);
  Elements elements;
  elements.reserve(host.size());
  for_each_offset(tensor.shape, tensor.strides, 0, [&](std::int64_t offset) {
    elements.push_back(load_scalar(tensor.data + offset * bytes, tensor.dtype));
  });
  return elements;
}

void write(const Elements& elements, const Tensor& output) {
  const DType dtype = output.dtype();
  const Tensor host = Tensor::empty(output.shape(), dtype);
  auto* bytes = static_cast<std::byte*>(host.mutable_data());
  for (const Scalar element : elements) {
    store_scalar(bytes, element, dtype);
    bytes += size_of(dtype);
  }
  output.copy_from(host);
}

/// Calls `visit(i, j)` for each element i of `narrow`, and its place j in `wide` along `stride`.
template <typename Visit>
void for_each_in_slice(const Shape& narrow, const Shape& wide, const Stride& stride, Visit visit) {
  Sizes strides = values_of(row_major_strides(wide));
  const std::int64_t first = stride.start.value() * strides[stride.axis];
  strides[stride.axis] *= stride.step;
  std::int64_t next = 0;
  for_each_offset(values_of(narrow), strides, first,
                  [&](std::int64_t offset) { visit(next++, offset); });
}

/// Calls `visit(i, j)` for each element i of `wide`, and the element j of `narrow` that broadcasts
/// to it.
template <typename Visit>
void for_each_in_broadcast(const Shape& wide, const Shape& narrow, Visit visit) {
  Sizes strides = values_of(row_major_strides(narrow));
  for (std::size_t axis = 0; axis < narrow.size(); ++axis) {
    if (narrow[axis] == 1) strides[axis] = 0;
  }
  std::int64_t next = 0;
  for_each_offset(values_of(wide), strides, 0, [&](std::int64_t offset) { visit(next++, offset); });
}

void reduce(const Node& node, const Elements& operand, Elements& result) {
  const Shape& wide = node.operands.front().shape();
  Shape kept = wide;
  for (const int axis : node.axes()) kept[axis] = 1;
  if (!is_floating(node.dtype)) {
    const Op op = node.op == Op::any ? Op::bit_or : Op::add;
    for_each_in_broadcast(wide, kept, [&](auto i, auto j) {
      result[j] = evaluate(op, std::array{result[j], operand[i]}, node.dtype, node.dtype);
    });
    return;
  }
  std::vector<long double> totals(result.size());
  for_each_in_broadcast(wide, kept, [&](auto i, auto j) { totals[j] += operand[i].real(); });
  std::ranges::transform(totals, result.begin(), [&](long double total) {
    return scalar_of(static_cast<double>(total), node.dtype);
  });
}

Elements compute(const Node& node, const std::vector<const Elements*>& operands) {
  if (node.op == Op::size) return {Scalar{node.size().value()}};
  Elements result(element_count(node.shape).value(),
                  node.op == Op::constant ? node.constant() : Scalar());
  if (node.op == Op::constant) return result;
  const Elements& x = *operands.front();
  const Shape& from = node.operands.front().shape();
  if (node.op == Op::call || node.op == Op::reshape) {
    result = x;
  } else if (node.op == Op::broadcast) {
    for_each_in_broadcast(node.shape, from, [&](auto i, auto j) { result[i] = x[j]; });
  } else if (node.op == Op::slice) {
    for_each_in_slice(node.shape, from, node.stride(), [&](auto i, auto j) { result[i] = x[j]; });
  } else if (node.op == Op::unslice) {
    for_each_in_slice(from, node.shape, node.stride(), [&](auto i, auto j) { result[j] = x[i]; });
  } else if (node.kind() == Kind::reduction) {
    reduce(node, x, result);
  } else {
    const DType operand_dtype = node.operands.back().dtype();
    Elements arguments(operands.size());
    for (std::size_t i = 0; i < result.size(); ++i) {
      for (std::size_t k = 0; k < operands.size(); ++k) arguments[k] = (*operands[k])[i];
      result[i] = evaluate(node.op, arguments, operand_dtype, node.dtype);
    }
  }
  return result;
}

class Interpreter final : public Executable {
 public:
  explicit Interpreter(Graph graph) : graph_(std::move(graph)), last_use_(graph_.size()) {
    for (int node = 0; node < graph_.size(); ++node) {
      for (const int operand : graph_.operands(node)) last_use_[operand] = node;
    }
    for (const int output : graph_.outputs()) last_use_[output] = graph_.size();
  }

  void run(std::span<const Argument> inputs, std::span<const Tensor> outputs) const override {
    const DefaultFloatMode mode;
    std::vector<Elements> values(graph_.size());
    for (int node = 0; node < graph_.size(); ++node) {
      std::vector<const Elements*> operands;
      for (const int operand : graph_.operands(node)) operands.push_back(&values[operand]);
      values[node] =
          node < graph_.input_count() ? read(inputs[node]) : compute(graph_[node], operands);
      for (const int operand : graph_.operands(node)) {
        if (last_use_[operand] == node) values[operand] = Elements();
      }
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) write(values[graph_.outputs()[i]], outputs[i]);
  }

 private:
  Graph graph_;
  std::vector<int> last_use_;
};

}  // namespace

std::unique_ptr<Executable> make_interpreter(Graph graph) {
  return std::make_unique<Interpreter>(std::move(graph));
}

}  // namespace fusewright::detail
