#include <fmt/format.h>

#include <random>

#include "support/engines.h"

namespace fusewright::tests {
namespace {

ON_ENGINES(GeneratedProduct, vector_widths());

/// Row-major, transposed, or with gaps.
Tensor matrix_with_layout(std::int64_t rows, std::int64_t columns, DType dtype, unsigned layout,
                          std::vector<Tensor>& storage) {
  const std::array<Sizes, 4> strides{
      {{columns, 1}, {1, rows}, {columns + 200, 1}, {2 * columns, 2}}};
  const Tensor& all =
      storage.emplace_back(small_integers({rows * (2 * columns + 200)}, dtype, storage.size()));
  return view(all, 0, {rows, columns}, strides[layout % strides.size()]);
}

TEST_P(GeneratedProduct, IsExactForEveryDtypeLayoutAndEdge) {
  std::mt19937 random(5);
  const auto any_of = [&](const Sizes& sizes) { return sizes[random() % sizes.size()]; };
  for (const DType dtype : {f32, f64, f16, bf16, u8, i8, i16, i32, i64}) {
    for (int round = 0; round < 6; ++round) {
      const std::int64_t rows = any_of({5, 12, 31, 101});
      const std::int64_t depth = any_of({3, 16, 67, 300});
      const std::int64_t columns = any_of({3, 16, 45, 64, 530});
      std::vector<Tensor> storage;
      const NamedTensors inputs{
          {"a", matrix_with_layout(rows, depth, dtype, random(), storage)},
          {"b", matrix_with_layout(depth, columns, dtype, random(), storage)}};
      const std::string formula = round % 2 == 0 ? "matmul(a, b)" : "maximum(matmul(a, b), b[0])";
      const Tensor expected = program_for(formula, inputs)
                                  .with_options({.reference = true})
                                  .run_named(inputs)
                                  .at("result");
      EXPECT_THAT(evaluate(formula, inputs), is_near(expected, 0))
          << fmt::format("{} of {} by {} by {}", name_of(dtype), rows, depth, columns);
    }
  }
}

TEST_P(GeneratedProduct, ServesEverySizeOnceTheyAreNamed) {
  const std::string text =
      "input a: f32[B, M, K]\ninput b: f32[B, N, K]\n"
      "y = matmul(a, swapaxes(b, 1, 2))\nz = relu(matmul(y, b)) + 1\noutput y, z";
  const Program program = parse_graph(text).with_options(GetParam().options);
  for (const Sizes& s :
       {Sizes{2, 40, 300, 70}, {1, 1, 1, 1}, {3, 7, 0, 9}, {2, 0, 5, 9}, {1, 13, 9, 600}}) {
    const std::vector inputs{small_integers({s[0], s[1], s[2]}),
                             small_integers({s[0], s[3], s[2]}, f32, 2)};
    const std::vector<Tensor> expected = program.with_options({.reference = true}).run(inputs);
    const std::vector<Tensor> actual = program.run(inputs);
    EXPECT_THAT(actual[0], is_near(expected[0], 0));
    EXPECT_THAT(actual[1], is_near(expected[1], 0));
  }
}

TEST(GeneratedProducts, TakeTheElementwiseWorkThatFollows) {
  const Explanation layer = parse_graph(
                                "input x: f32[4, 50, 96]\ninput w: f32[80, 96]\ninput b: f32[80]\n"
                                "y = gelu(linear(x, w, b))\noutput y")
                                .explain();
  ASSERT_THAT(layer.kernels, SizeIs(1));
  EXPECT_THAT(layer.kernels[0].ops, ::testing::IsSupersetOf({"matmul", "add", "erf"}));
  EXPECT_EQ(layer.temporary_bytes, 0);
}

TEST(GeneratedProducts, KeepTheirSumsInRegistersBesideALongEpilogue) {
  const Program program = parse_graph(
      "input x: f32[60, 256]\ninput w: f32[704, 256]\ninput g: f32[60, 704]\n"
      "y = linear(x, w) * silu(g)\noutput y");
  for (const char* cpu : {"haswell", "skylake-avx512"}) {
    const std::string code = program.dump({Emit::assembly, cpu});
    const std::size_t first = code.find("vfmadd231ps");
    const std::size_t begin = code.rfind(".LBB", first);
    EXPECT_THAT(code.substr(begin, code.find("\tj", first) - begin),
                ::testing::Not(::testing::ContainsRegex("mm[0-9]+, [0-9]*\\(%rsp\\)")))
        << cpu;
  }
}

TEST(GeneratedProducts, CopyNoHalfPrecisionWeights) {
  for (const std::string types : {"bf16[8, 256]\ninput w: bf16", "f32[8, 256]\ninput w: f16"})
    EXPECT_EQ(parse_graph("input x: " + types + "[2048, 256]\ny = linear(x, w)\noutput y")
                  .explain()
                  .temporary_bytes,
              0);
}

TEST(GeneratedProducts, DoNotOverwriteAnOperandThatTheyStillNeed) {
  const Tensor start = small_integers({40, 40});
  const Tensor expected = jit([](Value w) { return w - matmul(w, w); }, {.reference = true})(start);
  const Variable w(small_integers({40, 40}));
  jit([&] { assign(w, w - matmul(w, w)); })();
  EXPECT_THAT(w.tensor(), is_near(expected, 0));
}

TEST(GeneratedProducts, DoNotDependOnTheNumberOfThreads) {
  const Tensor a = random_tensor({301, 700});
  const auto square = [](Value x) { return matmul(x, transpose(x)); };
  EXPECT_THAT(jit(square, {.threads = 3})(a), is_identical_to(jit(square, {.threads = 1})(a)));
}

}  // namespace
}  // namespace fusewright::tests
