#include <fusewright/detail/loops.h>

#include "io/onnx/operator.h"
#include "ops/composite.h"

namespace fusewright::detail::onnx {
namespace {

/// From [batch, tokens, heads * width] to [batch, heads, tokens, width].
Value by_head(const Value& x, const Dim& heads) {
  const Shape& shape = x.shape();
  if (x.ndim() != 3) fail("{} must have the axes batch, tokens and features", type_of(x));
  return swapaxes(reshape(x, {shape[0], shape[1], heads, share_of(shape[2], heads)}), 1, 2);
}

Value joined_heads(const Value& x) { return flatten(swapaxes(x, 1, 2), 2); }

/// Repeats each head, for the neighbours that share it.
Value with_heads(const Value& x, const Dim& heads) {
  const Value once = expand_dims(x, 2);
  return flatten(broadcast_to(once, with_size(once.shape(), 2, share_of(heads, x.shape()[1]))), 1,
                 2);
}

/// Zero or the mask's own value where a query may look, and -inf elsewhere. Nothing if all may.
Value attention_bias(const Use& use, const Value& scores) {
  const Shape plane = sizes_between(scores, 2, 4);
  Value bias;
  const auto allow = [&](const Value& allowed) {
    bias = where(allowed, bias.defined() ? bias : cast(0, scores.dtype()), -infinity);
  };
  if (use.has(3)) {
    PadWidths widths(use.with_axes(3, 1).ndim());
    widths.back().second = plane[1] - use[3].shape().back();
    if (use[3].dtype() == bool_) {
      allow(pad(use[3], widths));
    } else {
      bias = pad(cast(use[3], scores.dtype()), widths, "constant", -infinity);
    }
  }
  Value past(use.has(4) ? use[4].shape()[2] : 0);
  if (use.has(6)) {
    allow(iota(plane, 1) < along(use[6], 0, 4));
    if (!use.has(4)) past = along(use[6], 0, 4) - Value(plane[0]);
  }
  const Value age = iota(plane, 0) + past - iota(plane, 1);
  if (use.flag("is_causal")) allow(age >= 0);
  if (use.integer("left_window_size", -1) >= 0) allow(age <= use.integer("left_window_size"));
  if (use.integer("right_window_size", -1) >= 0) allow(-age <= use.integer("right_window_size"));
  return bias;
}

Results attention(const Use& use) {
  const bool is_packed = use.with_axes(0, 3, 4).ndim() == 3;
  const auto heads_of = [&](int input, std::string_view count) {
    return is_packed ? by_head(use[input], use.integer(count)) : use.with_axes(input, 4, 4);
  };
  const auto with_past = [&](int input) {
    const Value now = heads_of(input, "kv_num_heads");
    return use.has(input + 3) ? concat({use[input + 3], now}, 2) : now;
  };
  const Value query = at_least_f32(heads_of(0, "q_num_heads"));
  const Value keys = with_past(1);
  const Value values = with_past(2);
  const Dim& heads = query.shape()[1];
  const Value scores =
      matmul(query, swapaxes(with_heads(at_least_f32(keys), heads), 2, 3)) *
      (use.has("scale") ? Value(use.real("scale", 1)) : rsqrt(Value(query.shape()[3])));
  const double cap = use.real("softcap", 0);
  const Value capped = cap > 0 ? tanh(scores / cap) * cap : scores;
  const Value bias = attention_bias(use, scores);
  const Value biased = bias.defined() ? capped + bias : capped;
  // A query that may see nothing gets zeros.
  const Value rounded = in_precision(use, "softmax_precision", biased);
  const Value weights =
      bias.defined() ? where(max(bias, -1, keepdims) == -infinity, 0, softmax_or_zeros(rounded))
                     : softmax(rounded);
  const DType dtype = use[0].dtype();
  const Value y = cast(matmul(weights, with_heads(at_least_f32(values), heads)), dtype);
  const std::array stages{scores, capped, biased, weights};
  return {is_packed ? joined_heads(y) : y, keys, values,
          cast(stages[use.axis(4, 0, "qk_matmul_output_mode")], dtype)};
}

Value rotary_embedding(const Use& use) {
  const bool is_packed = use.with_axes(0, 3, 4).ndim() == 3;
  const Value x = at_least_f32(is_packed ? by_head(use[0], use.integer("num_heads")) : use[0]);
  const Dim width =
      use.flag("rotary_embedding_dim") ? use.integer("rotary_embedding_dim") : x.shape()[3];
  const Dim half = share_of(width, 2);
  const auto table = [&](int input) {
    return expand_dims(slice(use.has(3) ? take(use[input], use[3], 0) : use[input], -1, 0, half),
                       1);
  };
  const bool interleaves = use.flag("interleaved");
  const Value a = interleaves ? slice(x, 3, 0, width, 2) : slice(x, 3, 0, half);
  const Value b = interleaves ? slice(x, 3, 1, width, 2) : slice(x, 3, half, width);
  const std::vector turned{a * table(1) - b * table(2), a * table(2) + b * table(1)};
  const Value y = concat(
      {interleaves ? flatten(stack(turned, 4), 3) : concat(turned, 3), slice(x, 3, width, {})}, 3);
  return cast(is_packed ? joined_heads(y) : y, use[0].dtype());
}

Results linear_attention(const Use& use) {
  const std::string rule = use.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  const Dim heads = use.integer(use.flag("v_num_heads") ? "v_num_heads" : "kv_num_heads");
  Value query = by_head(at_least_f32(use[0]), use.integer("q_num_heads"));
  if (use.flag("v_num_heads")) query = with_heads(query, heads);
  const Value keys = with_heads(by_head(at_least_f32(use[1]), use.integer("kv_num_heads")), heads);
  const Value values = by_head(at_least_f32(use[2]), heads);
  const Shape& shape = keys.shape();
  const Value state = use.has(3)
                          ? at_least_f32(use.with_axes(3, 4, 4))
                          : full({shape[0], heads, shape[3], values.shape()[3]}, 0, keys.dtype());
  const Value scale =
      use.real("scale", 0) != 0 ? Value(use.real("scale", 0)) : rsqrt(Value(shape[3]));
  // Each token's row keeps its axis.
  const auto by_token = [](const Value& x) { return expand_dims(transpose(x, {2, 0, 1, 3}), 3); };
  const bool is_gated = rule.starts_with("gated");
  const bool is_delta = rule.ends_with("delta");
  std::vector arrays{by_token(query), by_token(keys), by_token(values)};
  if (is_gated) arrays.push_back(by_token(by_head(at_least_f32(use[4]), heads)));
  if (is_delta) arrays.push_back(by_token(by_head(use[5], use.with_axes(5, 3).shape()[2])));
  const auto step = [&](const std::vector<Value>& now, const std::vector<Value>& rows) {
    const Value key = swapaxes(rows[1], 2, 3);
    const Value kept = is_gated ? now[0] * exp(swapaxes(rows[3], 2, 3)) : now[0];
    const Value next =
        kept + key * (is_delta ? rows.back() * (rows[2] - sum(kept * key, 2, keepdims)) : rows[2]);
    const Value output = matmul(rows[0], with_heads(next, query.shape()[1])) * scale;
    return StepResults{{next}, {squeeze(output, 2), next}};
  };
  const auto [last, stacks] = scan_over(step, {{state}}, {arrays}, {}, false);
  const DType kept = use[use.has(3) ? 3 : 0].dtype();
  return {cast(joined_heads(transpose(stacks[0], {1, 2, 0, 3})), use[0].dtype()),
          cast(last[0], kept), cast(swapaxes(stacks[1], 0, 1), kept)};
}

}  // namespace

Operators attention_operators() {
  return {{"Attention", attention},
          {"RotaryEmbedding", rotary_embedding},
          {"LinearAttention", linear_attention}};
}

}  // namespace fusewright::detail::onnx
