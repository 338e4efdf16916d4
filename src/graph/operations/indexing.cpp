// The named operations that make positions, and that read or write at computed ones.

#include "graph/operations/indexing.h"

#include <fusewright/ops.h>

#include "graph/operations/axes.h"
#include "graph/operations/promotion.h"
#include "graph/passes/random_keys.h"
#include "graph/scalar.h"
#include "graph/shape.h"
#include "process/fail.h"

namespace fusewright {

using namespace detail;

namespace {

/// The shape to which `x` and `index` broadcast on every axis but one, where it is `index`'s.
Shape shape_of_picks(std::string_view operation, const Value& x, const Value& index, int axis) {
  if (index.ndim() != x.ndim())
    fail("{}: the index {} must have as many axes as {}", operation, type_of(index), type_of(x));
  Shape shape = index.shape();
  for (int other = 0; other < x.ndim(); ++other) {
    const Dim& size = x.shape()[other];
    if (other == axis || size == shape[other] || size == 1) continue;
    if (shape[other] != 1)
      fail("{}: the index {} must match {} on every axis but {}", operation, type_of(index),
           type_of(x), axis);
    shape[other] = size;
  }
  check_shape(operation, shape);
  return shape;
}

Value scatter_with(Op op, const Value& x, const Value& index, const Value& updates, int axis) {
  const std::string name(primitive(op).operation);
  const int along = resolve_axis(name, axis, x);
  const Shape shape = shape_of_picks(name, x, index, along);
  if (with_size(shape, along, x.shape()[along]) != x.shape() ||
      broadcast_shapes(name, std::vector{full(shape, 0, x.dtype()), updates}) != shape) {
    fail("{}: cannot write {} at the index {} along axis {} of {}", name, type_of(updates),
         type_of(index), axis, type_of(x));
  }
  const DType dtype = promote(std::vector{x, updates}).dtype;
  if (op == Op::scatter_add && dtype == bool_)
    fail("scatter_add: is not defined for bool; cast first");
  const Promoted working{op == Op::scatter_add && is_half(dtype) ? f32 : dtype};
  const Value result = make_node(
      op, x.shape(),
      {convert_to(x, working), expand_to(wrap_index(index, x.shape()[along], name), shape),
       expand_to(convert_to(updates, working), shape)},
      Along{along});
  return mark({primitive(op).operation, {{"axis", std::int64_t{axis}}}}, {x, index, updates},
              convert_to(result, {dtype}));
}

Value as_i64(std::string_view operation, std::string_view role, const Value& x) {
  if (!is_integer(x.dtype()))
    fail("{}: the {} must be an integer, not {}", operation, role, type_of(x));
  return convert_to(x, {i64});
}

}  // namespace

Value detail::pick_along(const std::string& operation, const Value& x, const Value& index,
                         int axis) {
  const int along = resolve_axis(operation, axis, x);
  const Shape shape = shape_of_picks(operation, x, index, along);
  const Dim& size = x.shape()[along];
  return make_node(Op::gather, shape,
                   {expand_to(x, with_size(shape, along, size)),
                    expand_to(wrap_index(index, size, operation), shape)},
                   Along{along});
}

Value iota(const Shape& shape, Axis axis, DType dtype) {
  check_shape("iota", shape);
  const int along = resolve_axis("iota", axis, full(shape, 0, dtype));
  const Value positions = Node::make({.op = Op::iota, .dtype = i64, .shape = {shape[along]}});
  const Shape lined_up = with_size(Shape(shape.size(), 1), along, shape[along]);
  return mark({"iota", {{"shape", shape}, {"axis", std::int64_t{axis}}, {"dtype", dtype}}}, {},
              expand_to(reshape_to(convert_to(positions, {dtype}), lined_up), shape));
}

Value wrap_index(const Value& index, const Dim& size, const std::string& operation, bool from_end) {
  if (!is_identifier(operation))
    fail("wrap_index: '{}' cannot name an operation; use letters, digits and _", operation);
  check_shape(operation, {size});
  const Value wide = as_i64(operation, "index", index);
  if (size == 0 && element_count(index.shape()).is_constant() && element_count(index.shape()) != 0)
    fail("{}: every index of {} is out of range for an axis of size 0", operation, type_of(index));
  return mark({"wrap_index", {{"size", size}, {"operation", operation}, {"from_end", from_end}}},
              {index},
              make_node(Op::wrap_index, index.shape(), {wide}, Bound{operation, size, from_end}));
}

Value take_along_axis(const Value& x, const Value& index, Axis axis) {
  return mark({"take_along_axis", {{"axis", std::int64_t{axis}}}}, {x, index},
              pick_along("take_along_axis", x, index, axis));
}

Value scatter(const Value& x, const Value& index, const Value& updates, Axis axis) {
  return scatter_with(Op::scatter, x, index, updates, axis);
}

Value scatter_add(const Value& x, const Value& index, const Value& updates, Axis axis) {
  return scatter_with(Op::scatter_add, x, index, updates, axis);
}

Value argsort(const Value& x, Axis axis, bool descending) {
  // The fixed kernels sort the last axis of three dtypes, which hold all the others exactly.
  const int last = x.ndim() - 1;
  std::vector<int> swapped = sequence(x.ndim());
  const int along = resolve_axis("argsort", axis, x);
  std::swap(swapped[along], swapped[last]);
  DType key_dtype = x.dtype() == i32 ? i64 : x.dtype();
  if (size_of(key_dtype) < 4) key_dtype = f32;
  const Value keys = transpose(convert_to(x, {key_dtype}), swapped);
  const Value order = Node::make({Op::argsort, i64, keys.shape(), {keys}, Along{last, descending}});
  return mark({"argsort", {{"axis", std::int64_t{axis}}, {"descending", descending}}}, {x},
              transpose(order, swapped));
}

Value random_key() { return mark({"random_key"}, {}, KeyScope::draw()); }

Value random_bits(const Value& key, const Value& position) {
  const Shape shape = broadcast_shapes("random_bits", std::vector{key, position});
  return mark({"random_bits"}, {key, position},
              make_node(Op::random_bits, shape,
                        {expand_to(as_i64("random_bits", "key", key), shape),
                         expand_to(as_i64("random_bits", "position", position), shape)}));
}

}  // namespace fusewright
