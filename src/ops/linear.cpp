// Composites of matrix products.

#include <limits>

#include "graph/operations/promotion.h"
#include "graph/scalar.h"
#include "ops/composite.h"
#include "process/fail.h"

namespace fusewright {

using namespace detail;

namespace {

/// Half precision gives f32.
Value unrounded_product(const Value& a, const Value& b) {
  return is_half(promote(std::vector{a, b}).dtype) ? matmul(widened(a), widened(b)) : matmul(a, b);
}

}  // namespace

Value linear(const Value& x, const Value& weight, const Value& bias) {
  if (weight.ndim() != 2 || x.ndim() == 0 || x.shape().back() != weight.shape()[1])
    fail("linear: the weight {} must be a matrix with a column for each of the last axis of {}",
         type_of(weight), type_of(x));
  if (bias.defined() && bias.shape() != Shape{weight.shape()[0]})
    fail("linear: the bias must have shape [{}], but is {}", weight.shape()[0].str(),
         type_of(bias));
  if (!bias.defined()) return mark({"linear"}, {x, weight, bias}, matmul(x, transpose(weight)));
  const Value sum = unrounded_product(x, transpose(weight)) + bias;
  return mark({"linear"}, {x, weight, bias},
              convert_to(sum, promote(std::vector{x, weight, bias})));
}

Value scaled_dot_product_attention(const Value& query, const Value& key, const Value& value,
                                   const Value& attn_mask, bool is_causal,
                                   std::optional<double> scale) {
  Call call{"scaled_dot_product_attention", {{"is_causal", is_causal}}};
  if (query.ndim() < 2 || key.ndim() < 2 || value.ndim() < 2 ||
      query.shape().back() != key.shape().back() ||
      key.shape().end()[-2] != value.shape().end()[-2])
    fail("{}: {}, {} and {} must have the shapes [..., L, E], [..., S, E] and [..., S, V]",
         call.name, type_of(query), type_of(key), type_of(value));
  if (scale) call.attributes["scale"] = *scale;
  constexpr double hidden = -std::numeric_limits<double>::infinity();
  Value scores = widened(unrounded_product(query, swapaxes(key, -1, -2))) *
                 (scale ? Value(*scale) : rsqrt(Value(query.shape().back())));
  const Shape plane(scores.shape().end() - 2, scores.shape().end());
  if (is_causal) scores = where(iota(plane, 0) >= iota(plane, 1), scores, hidden);
  if (attn_mask.defined())
    scores = attn_mask.dtype() == bool_ ? where(attn_mask, scores, hidden) : scores + attn_mask;
  // A query that may see nothing gets zeros.
  const Value weights = attn_mask.defined() ? softmax_or_zeros(scores) : softmax(scores);
  const Value rounded = narrowed(weights, {query, key});
  const Promoted type = promote(std::vector{rounded, value});
  const Value mixed = matmul(convert_to(weights, {type.dtype == f64 ? f64 : f32}), value);
  return mark(call, {query, key, value, attn_mask}, convert_to(mixed, type));
}

}  // namespace fusewright
