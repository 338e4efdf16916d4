// Reductions that are built from the primitive ones.

#include "graph/axes.h"
#include "graph/promotion.h"
#include "ops/composite.h"

namespace fusewright {

using namespace detail;

Value mean(const Value& x, const Axes& axis, bool keepdims) {
  Dim count = 1;
  for (const int reduced : resolve_axes("mean", axis, x)) count = count * x.shape()[reduced];
  const Value strong = strengthened(x);
  return mark({"mean", reduction_attributes(axis, keepdims)}, {x},
              narrowed(sum(widened(strong), axis, keepdims) / Value(count), {strong}));
}

Value all(const Value& x, const Axes& axis, bool keepdims) {
  resolve_axes("all", axis, x);
  return mark({"all", reduction_attributes(axis, keepdims)}, {x}, !any(!x, axis, keepdims));
}

}  // namespace fusewright
