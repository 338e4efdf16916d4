// The named operations that are one reduction primitive.

#include <fusewright/ops.h>

#include "graph/axes.h"
#include "graph/promotion.h"
#include "graph/shape.h"

namespace fusewright {
namespace {

using namespace detail;

Value reduce(Op op, const Value& x, DType dtype, const Axes& axis, bool keep_axes) {
  const std::string_view name = primitive(op).operation;
  const std::vector<int> axes = resolve_axes(name, axis, x);
  Value result = Node::make({.op = op,
                             .dtype = dtype,
                             .shape = without_axes(x.shape(), axes),
                             .operands = {convert_to(x, {dtype})},
                             .payload = axes});
  if (keep_axes) {
    Shape shape = x.shape();
    for (const int reduced : axes) shape[reduced] = 1;
    result = reshape_to(result, shape);
  }
  return mark({name, reduction_attributes(axis, keep_axes)}, {x}, result);
}

}  // namespace

Value sum(const Value& x, const Axes& axis, bool keepdims) {
  return reduce(Op::sum, x, is_floating(x.dtype()) ? strengthened(x).dtype() : i64, axis, keepdims);
}

Value any(const Value& x, const Axes& axis, bool keepdims) {
  return reduce(Op::any, x, bool_, axis, keepdims);
}

}  // namespace fusewright
