// The table of names that graph files and language bindings share.

#include <fusewright/autodiff.h>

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
    {"hardsigmoid", hardsigmoid}, {"hardswish", hardswish},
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
});
// clang-format on

}  // namespace

std::vector<Entry> make_table() {
  const Attribute none;
  const std::int64_t one = 1;
  const std::array<Declared, 3> reduction{{"x", {"axis", none}, {"keepdims", false}}};
  std::vector<Entry> table{
      entry("full", full, {{"shape", "fill_value", {"dtype", none}}}),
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
