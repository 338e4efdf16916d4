#include "ops/composite.h"

#include <cmath>

#include "graph/operations/promotion.h"
#include "graph/scalar.h"

namespace fusewright::detail {

Value widened(const Value& x) {
  const Promoted type = floating(promote({&x, 1}));
  return convert_to(x, is_half(type.dtype) ? Promoted{f32} : type);
}

Value narrowed(const Value& result, const std::vector<Value>& arguments) {
  return convert_to(result, floating(promote(arguments)));
}

Value diagonal_numbers(const Shape& shape) {
  return iota({shape.back()}) - iota({shape.end()[-2], 1});
}

Value softmax_or_zeros(const Value& x) {
  const Value wide = widened(x);
  const Value largest = stop_gradient(max(wide, -1, keepdims));
  // Only the row's own values are guarded, so a hidden element is plainly 0 and can be skipped.
  const Value is_blind = largest == -HUGE_VAL;
  const Value terms = exp(wide - where(is_blind, 0, largest));
  return narrowed(terms * (1 / where(is_blind, 1, sum(terms, -1, keepdims))), {x});
}

Value unary(Call call, const Value& x, const Formula& formula, const Formula& slope) {
  if (slope) {
    call.elementwise = true;
    call.rule = [slope](const std::vector<Value>& inputs, const Value& /*output*/, const Value& g) {
      return std::vector{widened(g) * slope(widened(inputs.front()))};
    };
  }
  return mark(std::move(call), {x}, narrowed(formula(widened(x)), {x}));
}

}  // namespace fusewright::detail

fusewright::Value fusewright::at_least_f32(const Value& x) {
  return detail::mark({"at_least_f32"}, {x}, detail::widened(x));
}
