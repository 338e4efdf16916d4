#include "runtime/reference/reference.h"

#include <algorithm>
#include <cmath>

#include "graph/evaluate.h"
#include "graph/index_fault.h"
#include "runtime/tensor/tensor_data.h"

namespace fusewright::detail {
namespace {

Sizes strides_of(const Shape& shape) { return values_of(row_major_strides(shape)); }

/// The offset of each element of `shape`, in row-major order.
Sizes offsets(const Shape& shape, const Sizes& strides, std::int64_t first = 0) {
  Sizes list;
  for_each_offset(values_of(shape), strides, first,
                  [&](std::int64_t offset) { list.push_back(offset); });
  return list;
}

/// For each element of `wide`, the element of `narrow` that broadcasts to it.
Sizes broadcast_sources(const Shape& wide, const Shape& narrow) {
  Sizes strides = strides_of(narrow);
  for (std::size_t axis = 0; axis < narrow.size(); ++axis) {
    if (narrow[axis] == 1) strides[axis] = 0;
  }
  return offsets(wide, strides);
}

/// For each index, the element of the array that it picks.
Sizes picked_elements(const Node& node, const Elements& indices) {
  Sizes strides = strides_of(node.operands[0].shape());
  const std::int64_t step = std::exchange(strides[node.along().axis], 0);
  Sizes picked = offsets(node.operands[1].shape(), strides);
  for (std::size_t i = 0; i < picked.size(); ++i) picked[i] += step * indices[i].bits;
  return picked;
}

/// For each element of a view of one array, the element that it shows.
Sizes view_sources(const Node& node, const Elements& last_operand) {
  const Shape& from = node.operands.front().shape();
  if (node.op == Op::broadcast) return broadcast_sources(node.shape, from);
  if (node.op == Op::gather) return picked_elements(node, last_operand);
  Sizes strides = strides_of(from);
  if (node.op == Op::transpose) {
    Sizes moved = mapped(node.axes(), [&](int axis) { return strides[axis]; });
    return offsets(node.shape, moved);
  }
  if (node.op == Op::windows) {
    const auto [axis, size, step, dilation] = node.window();
    strides.insert(strides.begin() + axis, strides[axis] * step);
    strides[axis + 1] *= dilation;
    return offsets(node.shape, strides);
  }
  const auto& [axis, start, step] = node.stride();
  const std::int64_t first = start.value() * strides[axis];
  strides[axis] *= step;
  return offsets(node.shape, strides, first);
}

/// The offsets of each line of `shape` along an axis.
std::vector<Sizes> lines_of(const Shape& shape, int axis) {
  const Sizes strides = strides_of(shape);
  return mapped(offsets(with_size(shape, axis, 1), strides),
                [&](std::int64_t first) { return offsets({shape[axis]}, {strides[axis]}, first); });
}

/// A reduction or a scan so far. Sums and products of floats are not rounded on the way.
class Total {
 public:
  Total(Op op, DType dtype)
      : combiner_(combiner_of(op)),
        dtype_(dtype),
        is_wide_(is_floating(dtype) && (combiner_ == Op::add || combiner_ == Op::mul)),
        exact_(identity_of(combiner_, dtype)),
        wide_(combiner_ == Op::mul ? 1 : 0) {}

  void scale(Scalar factor) { wide_ *= factor.real(); }
  void join(Scalar term) {
    if (is_wide_) {
      wide_ = combiner_ == Op::mul ? wide_ * term.real() : wide_ + term.real();
    } else {
      exact_ = evaluate(combiner_, std::array{exact_, term}, dtype_, dtype_);
    }
  }
  Scalar result() const {
    return is_wide_ ? scalar_of(static_cast<double>(wide_), dtype_) : exact_;
  }

 private:
  Op combiner_;
  DType dtype_;
  bool is_wide_;
  Scalar exact_;
  long double wide_;
};

void reduce(const Node& node, const Elements& x, Elements& result) {
  const Shape& wide = node.operands.front().shape();
  Shape kept = wide;
  for (const int axis : node.axes()) kept[axis] = 1;
  std::vector<Total> totals(result.size(), Total(node.op, node.dtype));
  auto next = x.begin();
  for (const std::int64_t target : broadcast_sources(wide, kept)) totals[target].join(*next++);
  std::ranges::transform(totals, result.begin(), &Total::result);
}

void scan(const Node& node, const Elements& factors, const Elements& terms, Elements& result) {
  for (Sizes& line : lines_of(node.shape, node.along().axis)) {
    if (node.along().reversed) std::ranges::reverse(line);
    Total total(node.op, node.dtype);
    for (const std::int64_t i : line) {
      if (node.op == Op::recurrence && i != line.front()) total.scale(factors[i]);
      total.join(terms[i]);
      result[i] = total.result();
    }
  }
}

void sort(const Node& node, const Elements& keys, Elements& result) {
  const Value& operand = node.operands.front();
  const auto is_less = [&](Scalar a, Scalar b) {
    if (!is_floating(operand.dtype())) return a.bits < b.bits;
    return a.real() < b.real() || (!std::isnan(a.real()) && std::isnan(b.real()));
  };
  auto next = result.begin();
  for (const Sizes& line : lines_of(operand.shape(), operand.ndim() - 1)) {
    Sizes order = line;
    std::ranges::stable_sort(order, [&](auto a, auto b) {
      return node.along().reversed ? is_less(keys[b], keys[a]) : is_less(keys[a], keys[b]);
    });
    for (std::int64_t i = 0; i < node.shape.back().value(); ++i)
      *next++ = {order[i] - line.front()};
  }
}

void concatenate(const Node& node, const std::vector<const Elements*>& pieces, Elements& result) {
  const int axis = node.along().axis;
  const Sizes strides = strides_of(node.shape);
  std::int64_t start = 0;
  for (std::size_t piece = 0; piece < pieces.size(); ++piece) {
    const Shape& shape = node.operands[piece].shape();
    auto next = pieces[piece]->begin();
    for (const std::int64_t target : offsets(shape, strides, start * strides[axis]))
      result[target] = *next++;
    start += shape[axis].value();
  }
}

void scatter(const Node& node, const Elements& indices, const Elements& updates, Elements& result) {
  auto next = updates.begin();
  for (const std::int64_t target : picked_elements(node, indices)) {
    const Scalar update = *next++;
    result[target] = node.op == Op::scatter ? update
                                            : evaluate(Op::add, std::array{result[target], update},
                                                       node.dtype, node.dtype);
  }
}

Scalar wrapped(const Bound& bound, std::int64_t index) {
  const std::int64_t size = bound.size.value();
  if (index < (bound.from_end ? -size : 0) || index >= size)
    throw_index_error({operation_code(bound.operation), index, size});
  return {index < 0 ? index + size : index};
}

}  // namespace

Elements elements_of(const Argument& argument) {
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

Elements reference_result(const Node& node, const std::vector<const Elements*>& operands) {
  if (node.op == Op::size) return {Scalar{node.size().value()}};
  Elements result(element_count(node.shape).value(),
                  node.op == Op::constant ? node.constant() : Scalar());
  if (node.op == Op::iota)
    std::ranges::generate(result, [next = std::int64_t{0}]() mutable { return Scalar{next++}; });
  if (node.kind() == Kind::leaf || result.empty()) return result;
  const Elements& x = *operands.front();
  const Elements& last = *operands.back();
  if (node.op == Op::call || node.op == Op::reshape) return x;
  if (is_product(node.op)) return reference_product(node, x, last);
  if (is_linear_algebra(node.op)) return reference_elimination(node, x, last);
  if (node.op == Op::concat) {
    concatenate(node, operands, result);
  } else if (node.kind() == Kind::view) {
    std::ranges::transform(view_sources(node, last), result.begin(),
                           [&](std::int64_t source) { return x[source]; });
  } else if (node.kind() == Kind::reduction) {
    reduce(node, x, result);
  } else if (node.kind() == Kind::scan) {
    scan(node, x, last, result);
  } else if (node.op == Op::argsort) {
    sort(node, x, result);
  } else if (node.kind() == Kind::fixed) {
    scatter(node, *operands[1], last, result = x);
  } else if (node.op == Op::wrap_index) {
    std::ranges::transform(x, result.begin(),
                           [&](Scalar index) { return wrapped(node.bound(), index.bits); });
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

}  // namespace fusewright::detail
