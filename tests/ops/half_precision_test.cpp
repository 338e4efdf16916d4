// The reference interpreter expands the same composites, so f64 is the judge here.

#include <fmt/format.h>

#include <algorithm>

#include "support/engines.h"

namespace fusewright::tests {
namespace {

ON_EVERY_ENGINE(HalfPrecision);

TEST_P(HalfPrecision, KeepsAttentionScoresThatItCannotHold) {
  // The longer one is a library's product.
  for (const std::int64_t length : {2, 32}) {
    const Tensor q = filled({length, 64}, 32, f16);
    EXPECT_THAT(evaluate("scaled_dot_product_attention(q, q, q)", {{"q", q}}), is_identical_to(q));
  }
}

TEST_P(HalfPrecision, AddsABiasBeforeItRounds) {
  for (const std::int64_t size : {1, 32}) {
    const NamedTensors inputs{{"x", filled({size, size}, 256.0 / static_cast<double>(size), f16)},
                              {"w", filled({size, size}, 256, f16)},
                              {"b", filled({size}, -1024, f16)}};
    for (const std::string expression : {"linear(x, w, b)", "conv1d(x[None], w[..., None], b)[0]",
                                         "conv_transpose1d(x[None], w[..., None], b)[0]"})
      EXPECT_THAT(evaluate(expression, inputs), is_identical_to(filled({size, size}, 64512, f16)))
          << expression;
  }
}

TEST_P(HalfPrecision, AddsOverlappingWindowsBeforeItRounds) {
  const NamedTensors inputs{{"x", tensor({300, -300}, {1, 1, 2}, f16)},
                            {"w", tensor({300, 300}, {1, 1, 2}, f16)}};
  EXPECT_THAT(evaluate("conv_transpose1d(x, w)", inputs), has_values({inf, 0, -inf}));
}

TEST_P(HalfPrecision, TruncatesTheExactQuotient) {
  EXPECT_THAT(evaluate("trunc_divide(x, 1.001)", {{"x", tensor({200}, bf16)}}), has_values({199}));
}

TEST_P(HalfPrecision, GivesASureClassItsSmallGradient) {
  EXPECT_THAT(
      evaluate("grad(cross_entropy(x, arange(1)), x)", {{"x", tensor({9, 0}, {1, 2}, f16)}}),
      is_near({-1.2339e-4, 1.2339e-4}, 2e-3));
}

TEST_P(HalfPrecision, DifferentiatesAScanWhosePartsOverflow) {
  EXPECT_THAT(evaluate("grad(cumprod(x)[3], x)[2:3]", {{"x", tensor({300, 300, 1e-3, 1e-3}, f16)}}),
              is_near({90}, 2e-3));
  EXPECT_THAT(
      evaluate("grad(linear_recurrence(a, b)[3], a)[1:2]",
               {{"a", tensor({0, 1e-3, 300, 300}, f16)}, {"b", tensor({1e-3, 0, 0, 0}, f16)}}),
      is_near({90}, 2e-3));
}

/// For the operations that need more than arrays of one shape. `x`, `y` and `z` are [4, 6].
const std::map<std::string, std::string> special_calls{
    {"adaptive_avg_pool1d", "x, 4"},
    {"adaptive_avg_pool2d", "x[None], 3"},
    {"adaptive_avg_pool3d", "x[None, None], [1, 3, 4]"},
    {"avg_pool1d", "x, 3, 2, 1, count_include_pad=False"},
    {"avg_pool2d", "x[None], 3, 1"},
    {"avg_pool3d", "x[None, None], [1, 2, 2]"},
    {"batch_norm", "x, y[0], z[0]"},
    {"batch_norm_inference", "x, y[0], abs(y[1]), z[0], z[1]"},
    {"conv", "x[None], y[..., None][:, :4], z[0, :4]"},
    {"conv1d", "x[None], y[:, None, :2], z[0, :4], groups=4"},
    {"conv2d", "x[None, None], y[None, None, :2, :2], z[0, :1]"},
    {"conv3d", "x[None, None, None], y[None, None, None, :1, :2], z[0, :1]"},
    {"conv_input_gradient", "y[None, None, 0, :2], x[:, None], [4, 1, 7]"},
    {"conv_transpose", "x[:, None], y[None, None, 0, :2], z[0, :1]"},
    {"conv_transpose1d", "x[:, None], y[None, None, 0, :3], z[0, :1], 2"},
    {"conv_transpose2d", "x[None, None], y[None, None, :2, :2], z[0, :1]"},
    {"conv_transpose3d", "x[None, None, None], y[None, None, None, :1, :2], z[0, :1]"},
    {"conv_weight_gradient", "x[:, None], y[:, None, :5], [1, 1, 2]"},
    {"cross_entropy", "x, arange(4), label_smoothing=0.1"},
    {"cross", "x[:, :3], y[:, 3:]"},
    {"einsum", "'ij,kj->ik', [x, y]"},
    {"interp", "x, sort(y[0]), z[0]"},
    {"linalg.cholesky", "diag(abs(x[0]))"},
    {"linalg.det", "tril(x[:, :4])"},
    {"linalg.inv", "triu(x[:2, :2])"},
    {"linalg.solve", "diag(x[:, 0]), y"},
    {"linalg.solve_triangular", "diag(x[:, 0]), y"},
    {"linalg.slogdet", "tril(x[:, :4])"},
    {"linspace", "x[0], y[0], 5"},
    {"searchsorted", "sort(x[0]), y"},
    {"group_norm", "x, 2, y[0], z[0]"},
    {"layer_norm", "x, y[0], z[0]"},
    {"linear", "x, y, z[0, :4]"},
    {"matmul", "x, transpose(y)"},
    {"nll_loss", "x, arange(4)"},
    {"rms_norm", "x, y[0]"},
    {"scaled_dot_product_attention", "x, y, z, y[:, :4]"},
    {"scatter_add", "x, iota([4, 6]) // 3, y"}};

/// These only move elements, or take no floats, or draw numbers.
bool does_no_arithmetic(const std::string& name) {
  const std::vector<std::string> starts{
      "arange",  "at_least_f32", "bitwise",   "broadcast_to", "cast",
      "concat",  "dropout",      "embedding", "expand_dims",  "full",
      "gather",  "invert",       "iota",      "max_pool",     "one_hot",
      "pad",     "rand",         "reshape",   "slice",        "sliding_windows",
      "split",   "stack",        "swapaxes",  "take",         "topk",
      "unslice", "wrap_index",   "eye",       "moveaxis",     "repeat",
      "roll",    "tile"};
  return name == "scatter" || name == "zeros" || name == "ones" ||
         std::ranges::any_of(starts,
                             [&](const std::string& start) { return name.starts_with(start); });
}

std::vector<std::string> calls_of_all_operations() {
  std::vector<std::string> calls;
  for (const Operation& operation : operations()) {
    if (does_no_arithmetic(operation.name)) continue;
    const auto special = special_calls.find(operation.name);
    const auto arity = std::ranges::count_if(operation.parameters, &Parameter::is_value);
    calls.push_back(fmt::format("{}({}){}", operation.name,
                                special != special_calls.end()
                                    ? special->second
                                    : std::string("x, y, z").substr(0, 3 * arity - 2),
                                operation.returns_list ? "[1]" : ""));
  }
  return calls;
}

Program program_of(const std::vector<std::string>& calls, DType dtype) {
  std::string text =
      fmt::format("input x: {0}[4, 6]\ninput y: {0}[4, 6]\ninput z: {0}[4, 6]\n", name_of(dtype));
  for (std::size_t i = 0; i < calls.size(); ++i)
    text += fmt::format("r{0} = {1}\noutput r{0}\n", i, calls[i]);
  return parse_graph(text);
}

TEST(EveryOperation, InHalfPrecisionIsItsF64ValueRoundedOnce) {
  const std::vector<std::string> calls = calls_of_all_operations();
  EXPECT_GT(calls.size(), 130);
  const Program exact = program_of(calls, f64).with_options({.reference = true});
  // In f16, squares overflow and underflow, sums overflow, and differences cancel.
  const std::vector<std::pair<double, double>> ranges{{-3, 3},    {0.01, 0.99},  {-300, 300},
                                                      {250, 260}, {-1e-3, 1e-3}, {30000, 60000}};
  for (const DType dtype : {f16, bf16}) {
    const Program narrow = program_of(calls, dtype);
    const double unit = dtype == f16 ? 0x1p-10 : 0x1p-7;
    for (const auto& [low, high] : ranges) {
      std::vector<Tensor> inputs;
      std::vector<Tensor> wide;
      for (const unsigned seed : {1, 2, 3})
        wide.push_back(inputs.emplace_back(random_tensor({4, 6}, dtype, low, high, seed)).to(f64));
      const std::vector<Tensor> found = narrow.run(inputs);
      const std::vector<Tensor> expected = exact.run(wide);
      for (std::size_t i = 0; i < calls.size(); ++i) {
        const bool is_float = expected[i].dtype() == f64;
        // The absolute part is f16's least step, and about f32's for terms near 1.
        EXPECT_THAT(found[i],
                    is_near(is_float ? expected[i].to(dtype) : expected[i], unit, 0x1p-23))
            << calls[i] << " in " << name_of(dtype) << " from " << low << " to " << high;
      }
    }
  }
}

TEST(EveryOperation, KeepsF32WhereF64IsTheDefaultFloat) {
  const std::vector<std::string> calls = calls_of_all_operations();
  const Program plain = program_of(calls, f32);
  const Program changed = plain.with_options({.default_float = f64});
  for (std::size_t i = 0; i < calls.size(); ++i)
    EXPECT_EQ(changed.outputs()[i].dtype, plain.outputs()[i].dtype) << calls[i];
}

}  // namespace
}  // namespace fusewright::tests
