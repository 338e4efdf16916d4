#include <fmt/format.h>
#include <rapidcheck.h>
#include <rapidcheck/detail/TestListenerAdapter.h>

#include <cmath>

#include "support/gpu.h"

namespace fusewright::tests {
namespace {

/// One statement of a random graph. Each field picks from a list, modulo its length.
using Step = std::array<std::uint16_t, 4>;

struct Vocabulary {
  /// Expressions in up to three earlier values.
  std::vector<std::string> forms;
  std::vector<DType> dtypes;
};

const std::vector<std::string> layout_forms{"{0}[::-1]",    "{0}[..., ::2]", "{0}[..., 1:]",
                                            "{0}[..., :1]", "{0}[None]",     "{0}[..., 0]",
                                            "{0} + {1}",    "{0} * {1}",     "{0} - {1}"};
const std::vector<std::string> exact_forms{"{0} / {1}",
                                           "{0} // {1}",
                                           "{0} % {1}",
                                           "-{0}",
                                           "abs({0})",
                                           "sqrt({0})",
                                           "floor({0})",
                                           "round({0})",
                                           "{0} * 0.3",
                                           "{0} + 1",
                                           "{0} > {1}",
                                           "{0} == {1}",
                                           "{0} & {1}",
                                           "~{0}",
                                           "where({0}, {1}, {2})",
                                           "where({0} < 1, {1}, {2})",
                                           "maximum({0}, {1})",
                                           "clip({0}, {1}, {2})",
                                           "relu({0})",
                                           "cast({0}, f16)",
                                           "cast({0}, bf16)",
                                           "cast({0}, i32)",
                                           "cast({0}, u8)",
                                           "cast({0}, f64)",
                                           "sum(cast({0}, i16), 0)",
                                           "sum(cast({0}, i32), -1, keepdims=True)",
                                           "any({0} > 1, -1)",
                                           "sum({0} > 0)",
                                           "unslice({0}, 0, 140, 1, 2)"};
const std::vector<std::string> inexact_forms{
    "exp({0})",        "log({0})", "pow({0}, {1})", "pow({0}, 1.5)", "tanh({0})",      "erf({0})",
    "sin({0} * 9999)", "cos({0})", "sigmoid({0})",  "gelu({0})",     "atan2({0}, {1})"};
const std::vector<std::string> smooth_forms{"sin({0})",
                                            "tanh({0})",
                                            "erf({0})",
                                            "sigmoid({0})",
                                            "gelu({0})",
                                            "softplus({0})",
                                            "{0} / (1 + {1} * {1})",
                                            "pow(2 + cos({0}), tanh({1}))",
                                            "log(2 + sin({0}))",
                                            "mean({0})",
                                            "mean({0}, 0)",
                                            "mean({0}, -1, keepdims=True)",
                                            "where(keep, {0}, {1})",
                                            "where(keep, sqrt(keep * (1 + {0} * {0})), {1})"};

std::vector<std::string> joined(std::initializer_list<std::vector<std::string>> lists) {
  std::vector<std::string> all;
  for (const auto& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

struct Case {
  Program program;
  std::vector<Tensor> inputs;
};

Case generate(const Vocabulary& vocabulary, const Sizes& lengths) {
  const Sizes full{*rc::gen::element(1, 2, 3), *rc::gen::elementOf(lengths),
                   *rc::gen::elementOf(lengths)};
  const std::vector<Sizes> shapes{
      full, full, {full[1], full[2]}, {full[2]}, {full[1], 1}, {full[0], 1, full[2]}, {}};
  std::vector<Tensor> inputs{random_tensor({full[2]}, bool_)};
  std::string text = fmt::format("input keep: bool[{}]\n", full[2]);
  int count = 0;
  for (; count < 3; ++count) {
    const Sizes shape = *rc::gen::elementOf(shapes);
    inputs.push_back(
        random_tensor(shape, *rc::gen::elementOf(vocabulary.dtypes), -3, 3, count + 1));
    text += fmt::format("input v{}: {}[{}]\n", count, name_of(inputs.back().dtype()),
                        fmt::join(shape, ", "));
  }
  std::string outputs = "output v0";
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
    if (error_of([&] { parse_graph(text + line + outputs); }).starts_with("<graph>")) continue;
    text += line;
    if (step[3] % 3 == 0) outputs += fmt::format(", v{}", count);
    ++count;
  }
  text += fmt::format("last = v{}\n{}, last\n", count - 1, outputs);
  RC_LOG() << text;
  return {parse_graph(text), inputs};
}

void require(const Tensor& actual, const ::testing::Matcher<Tensor>& matcher) {
  ::testing::StringMatchResultListener why;
  if (!matcher.MatchAndExplain(actual, &why)) RC_FAIL("an output " + why.str());
}

void require_identical(const Case& random, const JitOptions& first, const JitOptions& second) {
  const std::vector<Tensor> a = random.program.with_options(first).run(random.inputs);
  const std::vector<Tensor> b = random.program.with_options(second).run(random.inputs);
  for (std::size_t i = 0; i < a.size(); ++i) require(a[i], is_identical_to(b[i]));
}

const Sizes any_lengths{0, 1, 2, 3, 5, 16, 17, 40, 64, 67};

JitOptions any_width() { return (*rc::gen::elementOf(vector_widths())).options; }

void exact_graphs_agree_bit_for_bit() {
  const Case random = generate({joined({layout_forms, exact_forms}), all_dtypes}, any_lengths);
  require_identical(random, any_width(), {.reference = true});
  require_identical(random, {.fuse = false}, {.reference = true});
  const std::string text = random.program.dump(Emit::graph);
  RC_ASSERT(parse_graph(text).dump(Emit::graph) == text);
}

void fusion_changes_no_bits() {
  const Case random = generate({joined({layout_forms, exact_forms, inexact_forms, inexact_forms}),
                                {f32, f32, f32, f64, bf16, f16}},
                               any_lengths);
  const JitOptions fused = any_width();
  require_identical(random, fused, {.fuse = false, .cpu = fused.cpu});
}

void smooth_graphs_and_their_gradients_agree() {
  const Case random = generate({joined({layout_forms, smooth_forms}), {f64}}, {1, 2, 3, 5, 17});
  const std::vector<Tensor> expected =
      random.program.with_options({.reference = true}).run(random.inputs);
  for (const bool fuse : {true, false}) {
    const std::vector<Tensor> actual =
        random.program.with_options({.fuse = fuse}).run(random.inputs);
    for (std::size_t i = 0; i < actual.size(); ++i)
      require(actual[i], is_near(expected[i], 1e-9, 1e-9));
  }
  // The mean of an empty slice is NaN, which has no finite differences.
  for (const Tensor& output : expected) {
    RC_PRE(std::ranges::all_of(output.to_vector<double>(),
                               [](double value) { return std::isfinite(value); }));
  }
  const GradcheckResult result =
      gradcheck([&](const std::vector<Value>& inputs) { return random.program(inputs); },
                random.inputs, {.max_elements = 12});
  if (!result) RC_FAIL(result.message);
}

void check(void (*property)(), int graphs, std::uint64_t seed) {
  rc::detail::TestParams parameters;
  parameters.seed = seed;
  parameters.maxSuccess = graphs;
  parameters.maxSize = 40;
  rc::detail::TestListenerAdapter quiet;
  const rc::detail::TestResult result =
      rc::detail::checkTestable(property, rc::detail::TestMetadata(), parameters, quiet);
  std::ostringstream message;
  rc::detail::printResultMessage(result, message);
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>()) << message.str();
}

TEST(RandomGraphs, OfExactOperationsMatchTheReferenceBitForBit) {
  check(exact_graphs_agree_bit_for_bit, 200, 1);
}

TEST(RandomGraphs, HaveTheSameBitsFusedAndUnfused) { check(fusion_changes_no_bits, 150, 2); }

TEST(RandomGraphs, MatchTheReferenceAndFiniteDifferences) {
  check(smooth_graphs_and_their_gradients_agree, 100, 3);
}

using CudaRandomGraphs = GpuTest;

TEST_F(CudaRandomGraphs, OfExactOperationsMatchTheReferenceBitForBit) {
  check(exact_graphs_agree_bit_for_bit, 60, 7);
}

TEST_F(CudaRandomGraphs, HaveTheSameBitsFusedAndUnfused) { check(fusion_changes_no_bits, 40, 8); }

TEST_F(CudaRandomGraphs, MatchTheReferenceAndFiniteDifferences) {
  check(smooth_graphs_and_their_gradients_agree, 25, 9);
}

TEST(LongRandomGraphs, OfExactOperationsMatchTheReferenceBitForBit) {
  check(exact_graphs_agree_bit_for_bit, 2000, 4);
}

TEST(LongRandomGraphs, HaveTheSameBitsFusedAndUnfused) { check(fusion_changes_no_bits, 1500, 5); }

TEST(LongRandomGraphs, MatchTheReferenceAndFiniteDifferences) {
  check(smooth_graphs_and_their_gradients_agree, 1000, 6);
}

}  // namespace
}  // namespace fusewright::tests
