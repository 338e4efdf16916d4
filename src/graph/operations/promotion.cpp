#include "graph/operations/promotion.h"

#include <algorithm>
#include <optional>

#include "graph/passes/default_float.h"
#include "graph/scalar.h"
#include "graph/shape.h"
#include "process/fail.h"

namespace fusewright::detail {
namespace {

int category(DType dtype) {
  if (dtype == bool_) return 0;
  return is_floating(dtype) ? 2 : 1;
}

DType common_dtype(DType a, DType b) {
  const auto [low, high] = std::minmax(a, b);
  if (low == u8 && high == i8) return i16;
  if (low == f16 && high == bf16) return f32;
  return high;
}

std::optional<Shape> try_broadcast(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return try_broadcast(b, a);
  Shape result = a;
  for (std::size_t axis = 0; axis < b.size(); ++axis) {
    Dim& size = result[a.size() - b.size() + axis];
    if (size == 1) {
      size = b[axis];
    } else if (b[axis] != 1 && b[axis] != size) {
      return std::nullopt;
    }
  }
  return result;
}

bool survives(const Node& constant, DType dtype) {
  return convert(convert(constant.constant(), constant.dtype, dtype), dtype, constant.dtype) ==
         constant.constant();
}

// The usual slip is to line shapes up from the left.
std::string broadcast_hint(const Shape& a, const Shape& b) {
  const bool second_is_shorter = b.size() < a.size();
  Shape shorter = second_is_shorter ? b : a;
  const Shape& longer = second_is_shorter ? a : b;
  std::vector<std::string_view> subscripts(shorter.size(), ":");
  subscripts.resize(longer.size(), "None");
  shorter.resize(longer.size(), 1);
  if (!try_broadcast(shorter, longer)) return "";
  return fmt::format("; index the {} with [{}]", second_is_shorter ? "second" : "first",
                     fmt::join(subscripts, ", "));
}

}  // namespace

Promoted promote(std::span<const Value> values) {
  DType tensors = bool_;
  DType numbers = bool_;
  DType adapting = bool_;
  bool weak = true;
  for (const Value& value : values) {
    const Node& node = Node::of(value);
    DType& for_arrays = node.adapts ? adapting : tensors;
    DType& common = node.weak ? numbers : for_arrays;
    common = common_dtype(common, node.dtype);
    weak = weak && node.weak;
  }
  if (weak) return {numbers, true};
  if (!is_floating(tensors)) tensors = common_dtype(tensors, adapting);
  return {category(numbers) > category(tensors) ? stored_dtype({numbers, true}) : tensors, false};
}

Promoted floating(Promoted type) {
  if (is_floating(type.dtype)) return type;
  return {type.weak ? f64 : default_float(), type.weak};
}

Promoted keeping_numbers(std::span<const Value> values, Promoted type) {
  const auto may_change = [&](const Value& value) {
    const Node& node = Node::of(value);
    if (!node.weak || node.op != Op::constant) return node.weak;
    return !survives(node, type.dtype);
  };
  if ((!is_half(type.dtype) && !is_integer(type.dtype)) || std::ranges::none_of(values, may_change))
    return type;
  return {is_half(type.dtype) ? f32 : i64, type.weak};
}

DType stored_dtype(Promoted type) {
  return type.weak && type.dtype == f64 ? default_float() : type.dtype;
}

Value convert_to(const Value& x, Promoted type) {
  const Node& node = Node::of(x);
  if (node.dtype == type.dtype && node.weak == type.weak) return x;
  Node result{.op = Op::cast, .dtype = type.dtype, .shape = node.shape, .weak = type.weak};
  if (node.op == Op::constant && node.weak && !is_floating(node.dtype) &&
      (type.dtype != f32 || survives(node, f32))) {
    result.op = Op::constant;
    result.payload = convert(node.constant(), node.dtype, type.dtype);
  } else {
    // A constant keeps its cast, through which it can be differentiated, or left unrounded.
    result.operands = {x};
  }
  return Node::make(std::move(result));
}

Value strengthened(const Value& x) {
  return convert_to(x, {stored_dtype({x.dtype(), Node::of(x).weak})});
}

Value filled_as(const Value& x, const Shape& shape, const Value& fill) {
  return expand_to(convert_to(fill, {x.dtype()}), shape);
}

Shape broadcast_shapes(std::string_view operation, std::span<const Value> values) {
  Shape shape;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const Value& b = values[i];
    for (const Value& a : values.first(i)) {
      if (try_broadcast(a.shape(), b.shape())) continue;
      fail("{}: cannot broadcast {} with {}{}", operation, type_of(a), type_of(b),
           broadcast_hint(a.shape(), b.shape()));
    }
    shape = try_broadcast(shape, b.shape()).value_or(shape);
  }
  check_shape(operation, shape);
  return shape;
}

Value reshape_to(const Value& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  return Node::make({.op = Op::reshape, .dtype = x.dtype(), .shape = shape, .operands = {x}});
}

Value expand_to(const Value& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  Shape padded = x.shape();
  padded.insert(padded.begin(), shape.size() - padded.size(), 1);
  if (padded == shape) return reshape_to(x, shape);
  return Node::make({.op = Op::broadcast,
                     .dtype = x.dtype(),
                     .shape = shape,
                     .operands = {reshape_to(x, padded)}});
}

}  // namespace fusewright::detail
