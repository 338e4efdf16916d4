#pragma once

// Makes random graph files, and checks properties of them.

#include <fmt/format.h>
#include <rapidcheck.h>
#include <rapidcheck/detail/TestListenerAdapter.h>

#include <cmath>
#include <numeric>
#include <random>

#include "graph/node.h"
#include "runtime/tensor/tensor_data.h"
#include "support/gpu.h"

namespace fusewright::tests::graphs {

/// One statement of a random graph. Each field picks from a list, modulo its length.
using Step = std::array<std::uint16_t, 4>;

struct Vocabulary {
  /// Expressions in up to three earlier values.
  std::vector<std::string> forms;
  std::vector<DType> dtypes;
};

// clang-format off
inline const std::vector<std::string> layout_forms{
    "{0} + {1}", "{0} * {1}", "{0} - {1}", "{0} + {1}", "{0} * {1}", "{0}[::-1]", "{0}[..., ::2]",
    "{0}[..., 1:]", "{0}[..., :1]", "{0}[None]", "{0}[..., 0]", "transpose({0})",
    "swapaxes({0}, -1, -2)", "flatten({0})", "reshape({0}, [-1, 2])", "reshape({0}, [3, -1])",
    "flip({0}, -1)", "pad({0}, [1, 2])", "pad({0}, 1, 'reflect')", "pad({0}, [2, 0], 'edge')",
    "concat([{0}, {1}], -1)", "concat([{0}, {1}, {0}])", "stack([{0}, {1}], -1)",
    "concat([{0}[..., 1:], {0}[..., :1]], -1)", "split({0}, 2, -1)[1]", "{0} + iota([3])[1]",
    "take({0}, cast(keep, i32) - 1, 0)", "take({0}, cast(keep, i64) - 1, -1)",
    "embedding(cast(keep, i8) - 1, {0})", "scatter({0}, argsort({0}) // 2, {1}, -1)",
    "scatter_add({0}, argsort({0}, 0) // 3, {0}, 0)", "dropout({0}, 0.5, key=3)",
    "sliding_windows({0}, -1, 3, 2)"};
inline const std::vector<std::string> exact_forms{
    "{0} / {1}", "{0} // {1}", "{0} % {1}", "-{0}", "abs({0})", "sqrt({0})", "floor({0})",
    "round({0})", "{0} * 0.3", "{0} + 1", "{0} > {1}", "{0} == {1}", "{0} & {1}", "~{0}",
    "where({0}, {1}, {2})", "where({0} < 1, {1}, {2})", "maximum({0}, {1})", "clip({0}, {1}, {2})",
    "relu({0})", "cast({0}, f16)", "cast({0}, bf16)", "cast({0}, i32)", "cast({0}, u8)",
    "cast({0}, f64)", "sum(cast({0}, i16), 0)", "sum(cast({0}, i32), -1, keepdims=True)",
    "sum(cast({0}, i8), (0, -1), keepdims=True)", "any({0} > 1, -1)", "all({0}, 0)", "sum({0} > 0)",
    "unslice({0}, 0, 140, 1, 2)", "prod(cast({0}, i8) | 1, -1)", "argmax({0}, -1)", "argmin({0})",
    // Adding zero hides which of two zeros a maximum chose.
    "max({0}, -1, keepdims=True) + 0", "min({0}, -2, keepdims=True) + 0", "max({0}) + 0",
    "{0} - (max({0}, -1, keepdims=True) + 0)", "cumsum(cast({0}, i32), -1)",
    "cumsum(cast({0}, i8), 0, reverse=True)", "cumprod(cast({0}, i16) | 1)", "sort({0})",
    "argsort({0}, 0, descending=True)", "topk({0}, 2)[1]", "take_along_axis({0} + {1}, argsort({1}))",
    "one_hot(cast({0} > 0, i32), 3)", "{0} + rand([1], key=5)", "max_pool1d({0}, 3, 2, 1) + 0",
    // Products of signs are exact in any order.
    "matmul(cast({0} > 0, f32), swapaxes(cast({1} > 0, f32), -1, -2)) + 0",
    "matmul(transpose(cast({0} > 0, f32))[..., ::-1], cast({1} < 1, f32)) + 0",
    "conv1d(cast({0} > 0, f32), cast({1}[..., :2] > 0, f32), stride=2, padding=1) + 0"};
inline const std::vector<std::string> inexact_forms{
    "exp({0})",        "log({0})", "pow({0}, {1})", "pow({0}, 1.5)", "tanh({0})",      "erf({0})",
    "sin({0} * 9999)", "cos({0})", "sigmoid({0})",  "gelu({0})",     "atan2({0}, {1})"};
inline const std::vector<std::string> smooth_forms{
    "sin({0})", "tanh({0})", "erf({0})", "sigmoid({0})", "gelu({0})", "softplus({0})",
    "{0} / (1 + {1} * {1})", "pow(2 + cos({0}), tanh({1}))", "log(2 + sin({0}))", "mean({0})",
    "mean({0}, 0)", "mean({0}, -1, keepdims=True)", "where(keep, {0}, {1})",
    "where(keep, sqrt(keep * (1 + {0} * {0})), {1})", "prod(cos({0}), -1)", "logsumexp({0}, 0)",
    "var({0}, -1, keepdims=True)", "std({0} + 9 * rand([17], f64, key=1), -1)",
    "norm(2 + sin({0}), 0)", "cumsum({0}, -1)", "cumprod(cos({0}), 0)",
    "linear_recurrence(cos({0}), {1})", "softmax({0})", "log_softmax({0}, 0)",
    "layer_norm({0}, eps=0.1)", "layer_norm({0}, {1}, {1}, eps=0.1)", "rms_norm({0}, eps=0.1)",
    "batch_norm({0}, eps=0.1)", "group_norm({0}, 1, eps=0.1)", "mse_loss({0}, {1})",
    "cross_entropy({0}, softmax({0} * 2))", "grad(sin({0}), v0)", "grad({0} * {1}, v1)",
    "matmul(sin({0}), swapaxes({1}, -1, -2))", "avg_pool1d({0}, 3, 1, 1)",
    "conv1d({0}, sin({1}[..., :2]), padding=1)", "conv_transpose1d({0}, transpose({1})[..., :2], stride=2)"};
inline const std::vector<std::string> product_forms{
    "matmul(sin({0}), swapaxes({1}, -1, -2))", "matmul(swapaxes({0}, -1, -2), cos({1}))",
    "matmul({0}[..., :5], swapaxes({1}[..., :5], -1, -2))", "matmul(softmax({0}), {1})",
    "matmul(softmax(where(keep, {0}, -inf)), swapaxes({1}[..., :6, :], -1, -2))",
    "matmul(tanh(matmul({0}[..., :4], swapaxes({1}[..., :4], -1, -2))), {1}[..., :4])",
    "matmul(where({0} > 1, sin({1}), 0), swapaxes({2}, -1, -2))", "max({0}, -2)"};
// clang-format on

inline std::vector<std::string> joined(std::initializer_list<std::vector<std::string>> lists) {
  std::vector<std::string> all;
  for (const auto& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

/// Row-major, or else with its axes in another order, reversed, with gaps, or repeating.
inline Tensor laid_out(const Sizes& shape, DType dtype, unsigned seed,
                       std::vector<Tensor>& storage) {
  std::mt19937 random(seed);
  if (random() % 2 == 0) return random_tensor(shape, dtype, -3, 3, seed);
  std::vector<std::size_t> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, random);
  Sizes strides(shape.size());
  auto offset = static_cast<std::int64_t>(random() % 2);
  std::int64_t reach = 1;
  for (const std::size_t axis : order) {
    const std::int64_t step = std::array{1, 1, 1, 1, -1, 2, 0}[random() % 7];
    strides[axis] = reach * step;
    if (step < 0) offset += reach * std::max<std::int64_t>(shape[axis] - 1, 0);
    reach *= std::max<std::int64_t>(1, shape[axis] * std::abs(step));
  }
  return view(storage.emplace_back(random_tensor({reach + 1}, dtype, -3, 3, seed)), offset, shape,
              strides);
}

/// A graph whose inputs have some of three axes. The middle one may vary.
struct Case {
  struct Input {
    DType dtype;
    /// Positions in `full`, or -1 for an axis of size 1.
    std::vector<int> axes;
    unsigned seed;
  };

  Sizes full;
  std::vector<Input> declared = {};
  std::string statements = {};
  std::string outputs = "output v0";
  std::vector<Tensor> storage = {};

  std::vector<Tensor> inputs() {
    std::vector<Tensor> tensors;
    for (const auto& [dtype, axes, seed] : declared) {
      Sizes shape;
      for (const int axis : axes) shape.push_back(axis < 0 ? 1 : full[axis]);
      tensors.push_back(laid_out(shape, dtype, seed, storage));
    }
    return tensors;
  }

  template <typename Array>
  static std::string declarations(const std::vector<Array>& arrays) {
    std::string text;
    for (int i = 0; i < std::ssize(arrays); ++i)
      text += fmt::format("input {}: {}\n", i == 0 ? "keep" : fmt::format("v{}", i - 1),
                          detail::type_of(arrays[i]));
    return text;
  }

  template <typename Array>
  Program program(const std::vector<Array>& arrays) const {
    return parse_graph(declarations(arrays) + statements + outputs);
  }
};

/// Only a user's mistake may set a graph aside.
inline bool is_refused(const std::function<void()>& action) {
  try {
    action();
    return false;
  } catch (const Error& error) {
    if (std::string_view(error.what()).find("internal error") != std::string_view::npos) throw;
    return true;
  }
}

inline bool is_valid_and_small(const std::string& text, std::int64_t most_elements) {
  Shape shape;
  return !is_refused([&] { shape = parse_graph(text).outputs().front().shape; }) &&
         detail::element_count(shape).value() <= most_elements;
}

inline Case generate(const Vocabulary& vocabulary, const Sizes& lengths,
                     std::int64_t most_elements = 30'000) {
  Case graph{
      {*rc::gen::element(1, 2, 3), *rc::gen::elementOf(lengths), *rc::gen::elementOf(lengths)}};
  const std::vector<std::vector<int>> shapes{{0, 1, 2}, {0, 1, 2}, {1, 2},     {1, 2},
                                             {2},       {1, -1},   {0, -1, 2}, {}};
  const auto seed = rc::gen::resize(100, rc::gen::inRange(0U, 1000U));
  graph.declared.push_back({bool_, {2}, *seed});
  int count = 0;
  for (; count < 3; ++count)
    graph.declared.push_back(
        {*rc::gen::elementOf(vocabulary.dtypes), *rc::gen::elementOf(shapes), *seed});
  const std::string head = Case::declarations(graph.inputs());
  for (const Step& step :
       *rc::gen::container<std::vector<Step>>(rc::gen::resize(100, rc::gen::arbitrary<Step>()))) {
    // Favouring recent values makes deep graphs.
    const auto earlier = [&](int pick) {
      return fmt::format("v{}", count - 1 - pick / 2 % (pick % 2 == 0 ? count : 3));
    };
    const std::string form = vocabulary.forms[step[0] % vocabulary.forms.size()];
    const std::string line = fmt::format(
        "v{} = {}\n", count,
        fmt::format(fmt::runtime(form), earlier(step[1]), earlier(step[2]), earlier(step[3])));
    if (!is_valid_and_small(fmt::format("{}{}{}output v{}", head, graph.statements, line, count),
                            most_elements))
      continue;
    graph.statements += line;
    if (step[3] % 3 == 0) graph.outputs += fmt::format(", v{}", count);
    ++count;
  }
  graph.statements += fmt::format("last = v{}\n", count - 1);
  graph.outputs += ", last\n";
  RC_LOG() << head << graph.statements << graph.outputs;
  for (const Tensor& input : graph.inputs())
    RC_LOG() << fmt::format("# strides [{}]\n", fmt::join(input.strides(), ", "));
  return graph;
}

inline void require(const Tensor& actual, const ::testing::Matcher<Tensor>& matcher) {
  ::testing::StringMatchResultListener why;
  if (!matcher.MatchAndExplain(actual, &why)) RC_FAIL("an output " + why.str());
}

inline void require_identical(const std::vector<Tensor>& actual,
                              const std::vector<Tensor>& expected) {
  for (std::size_t i = 0; i < actual.size(); ++i) require(actual[i], is_identical_to(expected[i]));
}

inline const Sizes any_lengths{0, 1, 2, 3, 4, 10, 16, 17, 40, 64, 67, 300};
inline const Vocabulary exact{joined({layout_forms, exact_forms}), all_dtypes};

inline JitOptions any_width() { return (*rc::gen::elementOf(vector_widths())).options; }

/// Sorting has no derivative where it meets a tie, and views make many.
inline Vocabulary smooth_vocabulary(const std::vector<std::string>& more) {
  Vocabulary smooth{joined({layout_forms, smooth_forms, more}), {f64}};
  std::erase_if(smooth.forms,
                [](const std::string& form) { return form.find("argsort") != std::string::npos; });
  return smooth;
}

/// The mean of an empty slice is NaN, and large values drown the tolerance.
inline void require_moderate(const std::vector<Tensor>& outputs, double limit) {
  for (const Tensor& output : outputs) {
    RC_PRE(std::ranges::all_of(output.to_vector<double>(),
                               [&](double value) { return std::abs(value) < limit; }));
  }
}

/// Sets aside a graph that magnifies the last bits of its inputs beyond the tolerance, as chained
/// sines of products do. Two right orders of summing then disagree.
inline void require_well_conditioned(const Program& program, std::vector<Tensor> inputs,
                                     const std::vector<Tensor>& expected, double tolerance) {
  const auto nudge = jit([](const Value& x) { return x * (1 + 0x1p-50); }, {.reference = true});
  for (Tensor& input : inputs) {
    if (input.dtype() == f64) input = nudge(input);
  }
  const std::vector<Tensor> moved = program.with_options({.reference = true}).run(inputs);
  for (std::size_t i = 0; i < moved.size(); ++i)
    RC_PRE(is_near(expected[i], tolerance, tolerance).Matches(moved[i]));
}

inline int graphs_to_try(int usual) {
  const char* other = std::getenv("FUSEWRIGHT_TEST_GRAPHS");
  return other == nullptr ? usual : std::stoi(other);
}

inline void check(void (*property)(), int graphs, std::uint64_t seed) {
  rc::detail::TestParams parameters;
  const char* other_seed = std::getenv("FUSEWRIGHT_TEST_SEED");
  parameters.seed = other_seed == nullptr ? seed : std::stoull(other_seed);
  parameters.maxSuccess = graphs_to_try(graphs);
  parameters.maxSize = 40;
  rc::detail::TestListenerAdapter quiet;
  const rc::detail::TestResult result =
      rc::detail::checkTestable(property, rc::detail::TestMetadata(), parameters, quiet);
  std::ostringstream message;
  rc::detail::printResultMessage(result, message);
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>()) << message.str();
}

}  // namespace fusewright::tests::graphs
