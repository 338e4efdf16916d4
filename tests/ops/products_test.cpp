#include "support/gpu.h"

namespace fusewright::tests {
namespace {

Tensor tiny_integers(const Sizes& shape, DType dtype = f32) {
  return random_tensor(shape, i8, -2, 2.9, shape.size()).to(dtype);
}

Tensor by_reference(const std::string& expression, const NamedTensors& inputs) {
  return program_for(expression, inputs)
      .with_options({.reference = true})
      .run_named(inputs)
      .at("result");
}

ON_EVERY_ENGINE(Products);

TEST_P(Products, HaveTheirValues) {
  const NamedTensors inputs{{"x", tensor({1, 2, 3, 4, 5, 6}, {2, 3})}};
  const std::vector<std::pair<std::string, std::vector<double>>> cases{
      {"matmul(x, transpose(x))", {14, 32, 32, 77}},
      {"x[0] @ x[1]", {32}},
      {"matmul(x[:, :0], x[:0])", {0, 0, 0, 0, 0, 0}},
      {"linear(x[0], x, x[:, 0])", {15, 36}},
      {"conv1d(x[None], x[None, :, :2], padding=[0, 1])", {46, 58, 27}},
      {"conv_transpose1d(x[None, :1], x[None, :1, :2], stride=2)", {1, 2, 2, 4, 3, 6}},
      {"sliding_windows(x[1], 0, 2)", {4, 5, 5, 6}},
      {"max_pool2d(x[None], 2, 1)", {5, 6}},
      {"avg_pool1d(x, 2, ceil_mode=True)", {1.5, 3, 4.5, 6}}};
  for (const auto& [expression, expected] : cases)
    EXPECT_THAT(evaluate(expression, inputs), has_values(expected)) << expression;
}

TEST_P(Products, MatmulReadsAnyViewOfAnyDtype) {
  for (const DType dtype : {f32, f64, f16, bf16, i8, i64}) {
    const NamedTensors inputs{{"a", tiny_integers({2, 3, 24, 32}, dtype)},
                              {"b", tiny_integers({32, 24}, dtype)}};
    for (const std::string expression : {"matmul(a, b)", "matmul(swapaxes(a[:, :1], 2, 3), a[0])",
                                         "matmul(b[2:, 1:], a[..., 1:, 3:] + 1)",
                                         "matmul(b[::-1, ::2], swapaxes(a, 0, 1)[..., :12, :])",
                                         "matmul(a[0, 0], transpose(a[0, 0]))"}) {
      EXPECT_THAT(evaluate(expression, inputs), is_near(by_reference(expression, inputs), 0))
          << expression << ' ' << dtype;
    }
  }
}

// Small integers would survive a product that was computed or added in too few bits.
TEST_P(Products, RoundRealValuesOnlyOnce) {
  for (const auto& [dtype, rounding] :
       std::map<DType, double>{{f32, 0x1p-24}, {f16, 0x1p-11}, {bf16, 0x1p-8}, {f64, 0x1p-53}}) {
    for (const auto& [expression, x, w] : std::vector<std::tuple<std::string, Sizes, Sizes>>{
             {"matmul(x, w)", {2, 17, 48}, {48, 24}},
             {"matmul(x, w)", {48}, {48, 5}},
             {"conv2d(x, w, padding=1)", {1, 8, 5, 4}, {8, 8, 3, 2}},
             {"conv_transpose1d(x, w, stride=2)", {2, 12, 9}, {12, 6, 4}}}) {
      const Tensor left = random_tensor(x, dtype, -1, 1);
      const Tensor right = random_tensor(w, dtype, -1, 1, 2);
      const Tensor exact = by_reference(expression, {{"x", left.to(f64)}, {"w", right.to(f64)}});
      // Each of up to 48 additions rounds a partial sum, of a few units, in at least f32.
      const double summing = 48 * std::min(rounding, 0x1p-24);
      EXPECT_THAT(evaluate(expression, {{"x", left}, {"w", right}}).to(f64),
                  is_near(exact, rounding, summing))
          << expression << ' ' << dtype;
    }
  }
}

TEST_P(Products, ConvolutionsAndTheirGradientsMatchTheReference) {
  for (const auto& [expression, x, w] : std::vector<std::tuple<std::string, Sizes, Sizes>>{
           {"conv1d(x, w, w[:, 0, 0], stride=3, padding=[2, 5], dilation=2)",
            {2, 3, 40},
            {4, 3, 13}},
           {"conv2d(x, w, padding=1, groups=2)", {2, 8, 6, 5}, {12, 4, 3, 3}},
           {"conv3d(x, w, stride=[1, 2, 2])", {1, 2, 3, 5, 4}, {3, 2, 2, 2, 2}},
           {"conv_transpose2d(x, w, stride=2, padding=1, output_padding=1)",
            {2, 3, 4, 3},
            {3, 5, 3, 2}}}) {
    const NamedTensors inputs{{"x", tiny_integers(x)}, {"w", tiny_integers(w)}};
    const std::string all =
        "y = " + expression +
        "; concat([flatten(y), flatten(grad(y, x, y % 3)), flatten(grad(y, w, y % 3))])";
    EXPECT_THAT(evaluate(all, inputs), is_near(by_reference(all, inputs), 0)) << expression;
    const std::string text = program_for(all, inputs).dump(Emit::graph);
    EXPECT_EQ(parse_graph(text).dump(Emit::graph), text);
  }
}

TEST_P(Products, MaxPoolingGivesATieToItsFirstElement) {
  const NamedTensors inputs{{"x", tensor({1, 5, 5, 5, 0, 5}, {1, 2, 3})}};
  EXPECT_THAT(evaluate("grad(max_pool2d(x, 2), x)", inputs), has_values({0, 1, 0, 0, 0, 0}));
  EXPECT_THAT(evaluate("grad(max_pool2d(x, 2, 1), x)", inputs), has_values({0, 2, 0, 0, 0, 0}));
  EXPECT_THAT(evaluate("grad(max_pool1d(x, 2, 1, 1), x)", {{"x", filled({1, 3}, -inf)}}),
              has_values({2, 1, 1}));
}

TEST_P(Products, ServeANamedBatchOfAnySize) {
  const Program program =
      parse_graph(
          "input x: f32[N, 4, 6, 6]; input w: f32[8, 4, 3, 3]; y = flatten(conv2d(x, w), 1)\n"
          "z = matmul(transpose(y), y); dw = grad(y, w); output z, dw")
          .with_options(GetParam().options);
  program.compile(test_device);
  for (const std::int64_t batch : {0, 1, 3}) {
    const std::vector inputs{tiny_integers({batch, 4, 6, 6}), tiny_integers({8, 4, 3, 3})};
    const std::vector<Tensor> expected = program.with_options({.reference = true}).run(inputs);
    EXPECT_THAT(program.run(inputs), ElementsAre(is_near(expected[0], 0), is_near(expected[1], 0)))
        << batch;
  }
}

ON_EVERY_DEVICE(ProductPlans);

TEST_P(ProductPlans, CopyNoTransposedOperandAndFuseTheBiasWithTheActivation) {
  const auto explain = [](const std::string& statements) {
    return parse_graph("input x: f32[8, 64, 96]; input w: f32[32, 96]; input b: f32[32]\n" +
                       statements + "; output y")
        .explain(test_device);
  };
  const Explanation heads = explain(
      "q = swapaxes(reshape(x[..., :48], [8, 64, 3, 16]), 1, 2); y = matmul(q, swapaxes(q, 2, 3))");
  const auto steps = [](const Explanation& plan) {
    return plan.kernels.size() + plan.library_calls.size();
  };
  EXPECT_EQ(steps(heads), 1);
  if (test_device != Device::cpu()) {
    EXPECT_THAT(
        heads.library_calls,
        ElementsAre("matmul: f32[8, 3, 64, 16] and f32[8, 3, 16, 64] to f32[8, 3, 64, 64]"));
  }
  EXPECT_THAT(explain("y = gelu(linear(x, w, b))").kernels, SizeIs(1));
  EXPECT_EQ(steps(explain("y = grad(linear(x, w), w, x[..., :32])")), 1);
  const Explanation tiny = explain("m = reshape(x, [-1, 4, 4]); y = exp(matmul(m, m))");
  EXPECT_THAT(tiny.library_calls, IsEmpty());
  EXPECT_THAT(tiny.kernels, SizeIs(1));
}

TEST_P(ProductPlans, GiveZerosWhenANamedDepthIsZero) {
  const Program program =
      parse_graph("input a: f32[64, K]; input b: f32[K, 64]; y = a @ b; output y");
  const Device device = tensor({0}).device();
  program.compile(device);
  for (const int depth : {8, 0}) {
    EXPECT_THAT(program.run({Tensor::full({64, depth}, 1, f32, device),
                             Tensor::full({depth, 64}, 1, f32, device)})[0],
                is_identical_to(Tensor::full({64, 64}, depth)));
  }
}

TEST(GpuProducts, KeepHalfPrecisionBesideAConstantThatFitsIt) {
  const auto calls_for = [](const std::string& expression) {
    return parse_graph("input x: f16[64, 64]; input w: f16[32, 64]; input b: f16[32]; y = " +
                       expression + "; output y")
        .dump({Emit::kernel, "sm_90"});
  };
  EXPECT_THAT(calls_for("grad(mean(linear(x, w, b)), x)"),
              HasSubstr("matmul: f16[64, 32] and f16"));
  EXPECT_THAT(calls_for("linear(zeros_like(x), w, b)"), HasSubstr("matmul: f16[64, 64] and f16"));
  EXPECT_THAT(calls_for("full([64, 32], 0.1, f32) @ w"), HasSubstr("matmul: f32[64, 32] and f32"));
}

TEST(ProductErrors, NameTheOperationAndTheShapes) {
  const NamedTensors inputs{{"x", filled({2, 3, 4, 4}, 1)}, {"w", filled({5, 3, 3, 3}, 1)}};
  for (const auto& [expression, message] : std::map<std::string, std::string>{
           {"matmul(x, w)",
            "matmul: cannot multiply f32[2, 3, 4, 4] by f32[5, 3, 3, 3], since 4 is not 3"},
           {"matmul(x[..., :3], w)",
            "matmul: the leading axes of f32[2, 3, 4, 3] and f32[5, 3, 3, 3] do not broadcast"},
           {"conv1d(x, w)", "conv1d: f32[2, 3, 4, 4] and f32[5, 3, 3, 3] must both have 3 axes"},
           {"conv2d(x, w, groups=3)", "do not match with groups=3"},
           {"conv2d(x, w, dilation=2)", "conv2d: a window of 5 elements does not fit axis 2"},
           {"conv2d(x, w, stride=0)", "conv2d: the stride [0]"},
           {"conv2d(x, w, x)", "conv2d: the bias must have shape [5]"},
           {"max_pool2d(x, [1, 2, 3])",
            "max_pool2d: the size [1, 2, 3] must have one value, or 2"}}) {
    EXPECT_THAT(error_of([&] { program_for(expression, inputs); }), HasSubstr(message));
  }
}

ON_ENGINES(ConvolutionChains, vector_widths());

TEST_P(ConvolutionChains, AreRightInWhateverLayoutTheyKeep) {
  for (const std::int64_t channels : {16, 5}) {
    const auto net = [](Value x, Value first, Value second, Value bias) {
      const Value a = max_pool2d(relu(conv2d(x, first, bias, 2, 1)), 3, 2, 1);
      const Value b = conv2d(a, second, bias, 1, 1) * mean(a, {2, 3}, keepdims) + a;
      const Value joined = concat({b, slice(a, 1, 1, 3)}, 1);
      return std::vector{joined, conv2d(slice(b, 3, 1, {}), second), softmax(b, 1), sum(b, {2, 3})};
    };
    const auto with_gradients = [&](Value x, Value first, Value second, Value bias) {
      return gradients(square(net(x, first, second, bias)[1]), {x, first, second, bias});
    };
    const Tensor x = random_tensor({2, 3, 17, 20});
    const Tensor first = random_tensor({channels, 3, 3, 3}, f32, -0.3, 0.3);
    const Tensor second = random_tensor({channels, channels, 3, 3}, f32, -0.1, 0.1);
    const Tensor bias = random_tensor({channels});
    const auto check = [&](const auto& f) {
      const std::vector<Tensor> actual = jit(f)(x, first, second, bias);
      const std::vector<Tensor> expected =
          fusewright::jit(f, {.reference = true})(x, first, second, bias);
      for (std::size_t i = 0; i < actual.size(); ++i)
        EXPECT_THAT(actual[i], is_near(expected[i], 1e-4, 1e-3)) << i;
    };
    check(net);
    check(with_gradients);
  }
}

}  // namespace
}  // namespace fusewright::tests
