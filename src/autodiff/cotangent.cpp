#include "autodiff/cotangent.h"

#include <fusewright/ops.h>

#include "graph/promotion.h"

namespace fusewright::detail {

Value settle(const Cotangent& cotangent) {
  return cotangent.mask.defined() && !cotangent.settled ? where(cotangent.mask, cotangent.value, 0)
                                                        : cotangent.value;
}

Cotangent restrict_to(const Cotangent& cotangent, const Value& condition) {
  return {cotangent.value, cotangent.mask.defined() ? cotangent.mask & condition : condition};
}

Cotangent accumulate(const Cotangent& a, const Cotangent& b) {
  if (!a.value.defined()) return b;
  if (!a.mask.defined() || !b.mask.defined()) return {settle(a) + settle(b)};
  if (is_same(a.mask, b.mask)) return {a.value + b.value, a.mask, a.settled && b.settled};
  return {settle(a) + settle(b), a.mask | b.mask, true};
}

Cotangent sum_to(const Cotangent& cotangent, const Shape& shape) {
  const Shape& wide = cotangent.value.shape();
  if (wide == shape) return cotangent;
  const auto added = std::ssize(wide) - std::ssize(shape);
  std::vector<int> axes;
  for (int axis = 0; axis < std::ssize(wide); ++axis) {
    if (axis < added || shape[axis - added] != wide[axis]) axes.push_back(axis);
  }
  const auto restore = [&](const Value& kept) {
    return added == 0 ? kept : reshape_to(kept, shape);
  };
  return {restore(sum(settle(cotangent), axes, keepdims)),
          cotangent.mask.defined() ? restore(any(cotangent.mask, axes, keepdims)) : Value(), true};
}

}  // namespace fusewright::detail
