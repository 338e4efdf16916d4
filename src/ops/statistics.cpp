// Reductions that are built from the primitive ones.

#include <fusewright/autodiff.h>

#include <cmath>

#include "graph/operations/axes.h"
#include "graph/operations/promotion.h"
#include "graph/shape.h"
#include "graph/size_watch.h"
#include "ops/composite.h"

namespace fusewright {

using namespace detail;

namespace {

/// A floating-point reduction. Half precision is computed in f32 and rounded once.
Value statistic(Call call, const Value& x, const Axes& axis, bool keep_axes,
                const Formula& formula) {
  resolve_axes(call.name, axis, x);
  call.attributes.merge(reduction_attributes(axis, keep_axes));
  const Value strong = strengthened(x);
  return mark(std::move(call), {x}, narrowed(formula(widened(strong)), {strong}));
}

Value count_of(const Value& x, const Axes& axis) {
  return Value(reduced_count(x, resolve_axes("", axis, x)));
}

/// The derivative at zero is 0, which `where` keeps from becoming infinite.
Value root(const Value& x, double degree) {
  return where(x == 0, 0, degree == 2 ? sqrt(x) : pow(x, 1 / degree));
}

Value position_of(std::string_view name, decltype(max) extreme, const Value& x, const Axes& axis,
                  bool keep_axes) {
  const std::vector<int> axes = resolve_axes(name, axis, x);
  const Dim count = reduced_count(x, axes);
  SizeWatch::require({count - 1}, [&] {
    return fmt::format("{}: {} has no elements along the axes [{}]", name, type_of(x),
                       fmt::join(axes, ", "));
  });
  Shape reduced(x.ndim(), 1);
  for (const int along : axes) reduced[along] = x.shape()[along];
  const Value positions = reshape(iota({count}, 0, index_dtype_for(count)), reduced);
  const Value is_extreme = (x == extreme(x, axis, true)) | isnan(x);
  return mark({name, reduction_attributes(axis, keep_axes)}, {x},
              cast(min(where(is_extreme, positions, Value(count)), axis, keep_axes), i64));
}

}  // namespace

Deviations detail::deviations_of(const Value& x, const Axes& axis) {
  const Value rough = x - mean(x, axis, keepdims);
  // The mean's rounding error, which the pass for the squares finds too. It makes equal values
  // exact.
  const Value error = stop_gradient(mean(rough, axis, keepdims));
  const Value squares = sum(square(rough), axis, keepdims);
  const Value excess = square(error) * count_of(x, axis);
  return {rough - error, squares - stop_gradient(where(excess < squares, excess,
                                                       where(isfinite(squares), squares, 0)))};
}

Value mean(const Value& x, const Axes& axis, bool keepdims) {
  return statistic({"mean"}, x, axis, keepdims,
                   [&](const Value& v) { return sum(v, axis, keepdims) / count_of(v, axis); });
}

Value all(const Value& x, const Axes& axis, bool keepdims) {
  resolve_axes("all", axis, x);
  return mark({"all", reduction_attributes(axis, keepdims)}, {x}, !any(!x, axis, keepdims));
}

Value argmax(const Value& x, const Axes& axis, bool keepdims) {
  return position_of("argmax", max, x, axis, keepdims);
}

Value argmin(const Value& x, const Axes& axis, bool keepdims) {
  return position_of("argmin", min, x, axis, keepdims);
}

Value logsumexp(const Value& x, const Axes& axis, bool keepdims) {
  return statistic({"logsumexp"}, x, axis, keepdims, [&](const Value& v) {
    const Value largest = stop_gradient(max(v, axis, true));
    const Value shift = where(isinf(largest), 0, largest);
    const Value total = sum(exp(v - shift), axis, true);
    // A row of minus infinities has the gradient 0, and this way every other needs no mask.
    const Value is_empty = total == 0;
    const Value result = log(total + is_empty) + stop_gradient(where(is_empty, -HUGE_VAL, shift));
    return keepdims ? result : squeeze(result, resolve_axes("", axis, v));
  });
}

Value var(const Value& x, const Axes& axis, bool keepdims, double ddof) {
  return statistic({"var", {{"ddof", ddof}}}, x, axis, keepdims, [&](const Value& v) {
    const Value result = deviations_of(v, axis).squares / maximum(count_of(v, axis) - ddof, 0);
    return keepdims ? result : squeeze(result, resolve_axes("", axis, v));
  });
}

Value std(const Value& x, const Axes& axis, bool keepdims, double ddof) {
  return statistic({"std", {{"ddof", ddof}}}, x, axis, keepdims,
                   [&](const Value& v) { return root(var(v, axis, keepdims, ddof), 2); });
}

Value norm(const Value& x, const Axes& axis, bool keepdims, double ord) {
  return statistic({"norm", {{"ord", ord}}}, x, axis, keepdims, [&](const Value& v) {
    if (ord == 0) return convert_to(sum(v != 0, axis, keepdims), {v.dtype()});
    if (ord == 1) return sum(abs(v), axis, keepdims);
    if (std::isinf(ord))
      return ord > 0 ? relu(max(abs(v), axis, keepdims)) : min(abs(v), axis, keepdims);
    return root(sum(ord == 2 ? square(v) : pow(abs(v), ord), axis, keepdims), ord);
  });
}

}  // namespace fusewright
