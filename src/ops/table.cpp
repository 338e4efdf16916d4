// The table of names that graph files and language bindings share.

#include <fusewright/autodiff.h>
#include <fusewright/linalg.h>

#include "ops/entry.h"

namespace fusewright::detail {
namespace {

using Unary = Value (*)(const Value&);
using Binary = Value (*)(const Value&, const Value&);

// clang-format off
constexpr auto unary_operations = std::to_array<std::pair<const char*, Unary>>({
    {"zeros_like", zeros_like}, {"ones_like", ones_like}, {"copy", copy},
    {"stop_gradient", stop_gradient}, {"negative", negative}, {"abs", abs}, {"absolute", absolute},
    {"sign", sign}, {"square", square}, {"reciprocal", reciprocal}, {"floor", floor},
    {"ceil", ceil}, {"round", round}, {"rint", rint}, {"trunc", trunc},
    {"logical_not", logical_not}, {"bitwise_not", bitwise_not}, {"invert", invert},
    {"isnan", isnan}, {"isinf", isinf}, {"isfinite", isfinite}, {"sqrt", sqrt}, {"rsqrt", rsqrt},
    {"exp", exp}, {"exp2", exp2}, {"expm1", expm1}, {"log", log}, {"log2", log2}, {"log10", log10},
    {"log1p", log1p}, {"sin", sin}, {"cos", cos}, {"tan", tan}, {"asin", asin}, {"acos", acos},
    {"atan", atan}, {"arcsin", arcsin}, {"arccos", arccos}, {"arctan", arctan}, {"sinh", sinh},
    {"cosh", cosh}, {"tanh", tanh}, {"asinh", asinh}, {"acosh", acosh}, {"atanh", atanh},
    {"arcsinh", arcsinh}, {"arccosh", arccosh}, {"arctanh", arctanh}, {"erf", erf}, {"erfc", erfc},
    {"relu", relu}, {"relu6", relu6}, {"sigmoid", sigmoid}, {"logsigmoid", logsigmoid},
    {"silu", silu}, {"mish", mish}, {"selu", selu}, {"softplus", softplus}, {"softsign", softsign},
    {"at_least_f32", at_least_f32}, {"hardsigmoid", hardsigmoid}, {"hardswish", hardswish},
    {"erfinv", erfinv}, {"lgamma", lgamma}, {"digamma", digamma},
});

constexpr auto binary_operations = std::to_array<std::pair<const char*, Binary>>({
    {"add", add}, {"subtract", subtract}, {"multiply", multiply}, {"divide", divide},
    {"floor_divide", floor_divide}, {"remainder", remainder}, {"mod", mod},
    {"trunc_divide", trunc_divide}, {"fmod", fmod}, {"pow", pow}, {"power", power},
    {"maximum", maximum}, {"minimum", minimum}, {"copysign", copysign}, {"equal", equal},
    {"not_equal", not_equal}, {"less", less}, {"less_equal", less_equal}, {"greater", greater},
    {"greater_equal", greater_equal}, {"logical_and", logical_and}, {"logical_or", logical_or},
    {"logical_xor", logical_xor}, {"bitwise_and", bitwise_and}, {"bitwise_or", bitwise_or},
    {"bitwise_xor", bitwise_xor}, {"atan2", atan2}, {"arctan2", arctan2}, {"logaddexp", logaddexp},
    {"hypot", hypot},
});
// clang-format on

Value solve_triangular_by(const Value& a, const Value& b, Transposition trans, bool lower,
                          bool unit_diagonal) {
  return linalg::solve_triangular(a, b, trans.is_on, lower, unit_diagonal);
}

Value tensordot_by(const Value& a, const Value& b, const AxisPairs& axes) {
  return axes.count ? tensordot(a, b, *axes.count) : tensordot(a, b, axes.first, axes.second);
}

}  // namespace

std::vector<Entry> make_table() {
  const Attribute none;
  const std::int64_t zero = 0;
  const std::int64_t one = 1;
  const Declared first_axis{"axis", zero};
  const Declared last_axis{"axis", -one};
  const Declared weight{"weight", none};
  const Declared bias{"bias", none};
  const Declared eps{"eps", 1e-5};
  const Declared key{"key", none};
  const Declared averaged{"reduction", std::string("mean")};
  const Declared ignore_index{"ignore_index", -100 * one};
  const std::array<Declared, 3> reduction{{"x", {"axis", none}, {"keepdims", false}}};
  const std::array<Declared, 4> spread{{"x", {"axis", none}, {"keepdims", false}, {"ddof", 0.0}}};
  const std::array<Declared, 3> scan{{"x", {"axis", none}, {"reverse", false}}};
  const std::array<Declared, 3> ordering{{"x", last_axis, {"descending", false}}};
  const std::array<Declared, 3> loss{{"x", "target", averaged}};
  const Declared stride{"stride", one};
  const Declared padding{"padding", zero};
  const Declared dilation{"dilation", one};
  const Declared groups{"groups", one};
  const std::array<Declared, 7> convolution{
      {"x", "weight", bias, stride, padding, dilation, groups}};
  const std::array<Declared, 8> transposed{
      {"x", "weight", bias, stride, padding, {"output_padding", zero}, groups, dilation}};
  const std::array<Declared, 6> largest{
      {"x", "size", {"stride", none}, padding, dilation, {"ceil_mode", false}}};
  const std::array<Declared, 6> average{
      {"x", "size", {"stride", none}, padding, {"ceil_mode", false}, {"count_include_pad", true}}};
  const std::array<Declared, 2> adaptive{{{"x"}, {"output_size"}}};
  std::vector<Entry> table{
      entry("full", full, {{"shape", "fill_value", {"dtype", none}}}),
      entry("zeros", zeros, {{"shape", {"dtype", none}}}),
      entry("ones", ones, {{"shape", {"dtype", none}}}),
      entry("eye",
            static_cast<Value (*)(const Dim&, const std::optional<Dim>&, std::int64_t,
                                  std::optional<DType>)>(eye),
            {{"n", {"m", none}, {"k", zero}, {"dtype", none}}}),
      entry("linspace", linspace,
            {{"start", "stop", {"num", 50 * one}, {"endpoint", true}, {"dtype", none}}}),
      entry("cast", cast, {{"x", "dtype"}}),
      entry("where", where, {{"condition", "a", "b"}}),
      entry("clip", clip, {{"x", {"min", none}, {"max", none}}}),
      entry("leaky_relu", leaky_relu, {{"x", {"negative_slope", 0.01}}}),
      entry("elu", elu, {{"x", {"alpha", 1.0}}}),
      entry("hardtanh", hardtanh, {{"x", {"min_val", -1.0}, {"max_val", 1.0}}}),
      entry("gelu", gelu, {{"x", {"approximate", std::string("none")}}}),
      entry("sum", sum, reduction),
      entry("mean", mean, reduction),
      entry("any", any, reduction),
      entry("all", all, reduction),
      entry("prod", prod, reduction),
      entry("max", max, reduction),
      entry("min", min, reduction),
      entry("argmax", argmax, reduction),
      entry("argmin", argmin, reduction),
      entry("logsumexp", logsumexp, reduction),
      entry("var", var, spread),
      entry("std", std, spread),
      entry("norm", norm, {{"x", {"axis", none}, {"keepdims", false}, {"ord", 2.0}}}),
      entry("cumsum", cumsum, scan),
      entry("cumprod", cumprod, scan),
      entry("linear_recurrence", linear_recurrence, {{"a", "b", last_axis, {"reverse", false}}}),
      entry("sort", sort, ordering),
      entry("argsort", argsort, ordering),
      entry("topk", topk, {{"x", "k", last_axis, {"largest", true}}}),
      entry("searchsorted", searchsorted, {{"a", "v", {"side", std::string("left")}}}),
      entry("interp", interp, {{"x", "xp", "fp", {"left", none}, {"right", none}}}),
      entry("diff", diff, {{"x", {"n", one}, last_axis}}),
      entry("iota", iota, {{"shape", first_axis, {"dtype", i64}}}),
      entry("arange", arange, {{"start", {"stop", none}, {"step", one}, {"dtype", i64}}}),
      entry("wrap_index", wrap_index,
            {{"index", "size", {"operation", std::string("wrap_index")}, {"from_end", true}}}),
      entry("take", take, {{"x", "index", {"axis", none}}}),
      entry("take_along_axis", take_along_axis, {{"x", "index", last_axis}}),
      entry("gather", gather, {{"x", "index", first_axis}}),
      entry("embedding", embedding, {{{"index"}, {"weight"}}}),
      entry("one_hot", one_hot, {{"index", "num_classes", {"dtype", i64}}}),
      entry("scatter", scatter, {{"x", "index", "updates", first_axis}}),
      entry("scatter_add", scatter_add, {{"x", "index", "updates", first_axis}}),
      entry("random_key", random_key, {}),
      entry("random_bits", random_bits, {{{"key"}, {"position"}}}),
      entry("rand", rand, {{"shape", {"dtype", f32}, key}}),
      entry("randn", randn, {{"shape", {"dtype", f32}, key}}),
      entry("dropout", dropout, {{"x", {"p", 0.5}, key}}),
      entry("softmax", softmax, {{"x", last_axis}}),
      entry("log_softmax", log_softmax, {{"x", last_axis}}),
      entry("standardize", standardize, {{"x", last_axis, eps}}),
      entry("layer_norm", layer_norm, {{"x", weight, bias, eps}}),
      entry("rms_norm", rms_norm, {{"x", weight, {"eps", 1e-6}}}),
      entry("batch_norm", batch_norm, {{"x", weight, bias, eps}}),
      entry("batch_norm_inference", batch_norm_inference,
            {{"x", "running_mean", "running_var", weight, bias, eps}}),
      entry("group_norm", group_norm, {{"x", "num_groups", weight, bias, eps}}),
      entry("cross_entropy", cross_entropy,
            {{"logits", "target", averaged, ignore_index, {"label_smoothing", 0.0}}}),
      entry("nll_loss", nll_loss, {{"log_probabilities", "target", averaged, ignore_index}}),
      entry("binary_cross_entropy", binary_cross_entropy, loss),
      entry("binary_cross_entropy_with_logits", binary_cross_entropy_with_logits, loss),
      entry("kl_div", kl_div, loss),
      entry("mse_loss", mse_loss, loss),
      entry("l1_loss", l1_loss, loss),
      entry("huber_loss", huber_loss, {{"x", "target", averaged, {"delta", 1.0}}}),
      entry("smooth_l1_loss", smooth_l1_loss, {{"x", "target", averaged, {"beta", 1.0}}}),
      entry("matmul", matmul, {{{"a"}, {"b"}}}),
      entry("einsum", static_cast<Value (*)(const std::string&, const std::vector<Value>&)>(einsum),
            {{{"subscripts"}, {"operands"}}}),
      entry("tensordot", tensordot_by, {{"a", "b", {"axes", 2 * one}}}),
      entry("outer", outer, {{{"a"}, {"b"}}}),
      entry("cross", cross, {{"a", "b", last_axis}}),
      entry("linalg.solve", linalg::solve, {{{"a"}, {"b"}}}),
      entry("linalg.solve_triangular", solve_triangular_by,
            {{"a", "b", {"trans", false}, {"lower", false}, {"unit_diagonal", false}}}),
      entry("linalg.cholesky", linalg::cholesky, {{"a", {"upper", false}}}),
      entry("linalg.inv", linalg::inv, {"a"}),
      entry("linalg.det", linalg::det, {"a"}),
      entry("linalg.slogdet", linalg::slogdet, {"a"}),
      entry("linalg.trace", linalg::trace, {{"x", {"offset", zero}}}),
      entry("linear", linear, {{"x", "weight", bias}}),
      entry(
          "scaled_dot_product_attention", scaled_dot_product_attention,
          {{"query", "key", "value", {"attn_mask", none}, {"is_causal", false}, {"scale", none}}}),
      entry("conv_input_gradient", conv_input_gradient,
            {{"weight", "cotangent", "shape", stride, padding, dilation, groups}}),
      entry("conv_weight_gradient", conv_weight_gradient,
            {{"x", "cotangent", "shape", stride, padding, dilation, groups}}),
      entry("sliding_windows", sliding_windows, {{"x", "axis", "size", {"step", one}, dilation}}),
      entry("conv", conv, convolution),
      entry("conv1d", conv1d, convolution),
      entry("conv2d", conv2d, convolution),
      entry("conv3d", conv3d, convolution),
      entry("conv_transpose", conv_transpose, transposed),
      entry("conv_transpose1d", conv_transpose1d, transposed),
      entry("conv_transpose2d", conv_transpose2d, transposed),
      entry("conv_transpose3d", conv_transpose3d, transposed),
      entry("max_pool1d", max_pool1d, largest),
      entry("max_pool2d", max_pool2d, largest),
      entry("max_pool3d", max_pool3d, largest),
      entry("avg_pool1d", avg_pool1d, average),
      entry("avg_pool2d", avg_pool2d, average),
      entry("avg_pool3d", avg_pool3d, average),
      entry("adaptive_avg_pool1d", adaptive_avg_pool1d, adaptive),
      entry("adaptive_avg_pool2d", adaptive_avg_pool2d, adaptive),
      entry("adaptive_avg_pool3d", adaptive_avg_pool3d, adaptive),
      entry("reshape", reshape, {{"x", "shape"}}),
      entry("flatten", fusewright::flatten, {{"x", {"start_axis", zero}, {"end_axis", -one}}}),
      entry("transpose", transpose, {{"x", {"axes", none}}}),
      entry("swapaxes", swapaxes, {{"x", "axis1", "axis2"}}),
      entry("flip", flip, {{"x", {"axis", none}}}),
      entry("moveaxis", moveaxis, {{"x", "source", "destination"}}),
      entry("roll", roll, {{"x", "shift", {"axis", none}}}),
      entry("repeat",
            static_cast<Value (*)(const Value&, const Shape&, std::optional<Axis>)>(repeat),
            {{"x", "repeats", {"axis", none}}}),
      entry("tile", tile, {{{"x"}, {"reps"}}}),
      entry("diagonal", diagonal, {{"x", {"offset", zero}, {"axis1", zero}, {"axis2", one}}}),
      entry("diag", diag, {{"x", {"k", zero}}}),
      entry("tril", tril, {{"x", {"k", zero}}}),
      entry("triu", triu, {{"x", {"k", zero}}}),
      entry("concat", concat, {{"xs", first_axis}}),
      entry("concatenate", concatenate, {{"xs", first_axis}}),
      entry("stack", stack, {{"xs", first_axis}}),
      entry("split", split, {{"x", "sections", first_axis}}),
      entry("pad", pad,
            {{"x", "pad_width", {"mode", std::string("constant")}, {"constant_values", none}}}),
      entry("broadcast_to", broadcast_to, {{"x", "shape"}}),
      entry("expand_dims", expand_dims, {{"x", "axis"}}),
      entry("squeeze", squeeze, {{"x", {"axis", none}}}),
      entry("slice", slice, {{"x", "axis", {"start", none}, {"stop", none}, {"step", one}}}),
      entry("unslice", unslice, {{"x", "axis", "size", "start", {"step", one}}}),
  };
  for (const auto& [name, function] : unary_operations)
    table.push_back(entry(name, function, {"x"}));
  for (const auto& [name, function] : binary_operations)
    table.push_back(entry(name, function, {"a", "b"}));
  return table;
}

}  // namespace fusewright::detail
