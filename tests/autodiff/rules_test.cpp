#include <set>

#include "support/engines.h"

namespace fusewright::tests {
namespace {

ON_EVERY_ENGINE(Gradient);

NamedTensors power_edges(DType dtype) {
  return {{"x", tensor({0, 0, 0, 0, 0, 3, -2}, dtype)},
          {"e", tensor({0, 1, 2, 0.5, -1, 0, 3}, dtype)}};
}

TEST_P(Gradient, OfPowByItsBase) {
  for (const DType dtype : {f16, f32, f64}) {
    EXPECT_THAT(evaluate("grad(pow(x, e), x)", power_edges(dtype)),
                has_values({0, 1, 0, inf, -inf, 0, 12}));
  }
}

TEST_P(Gradient, OfPowByItsExponent) {
  for (const DType dtype : {f32, f64}) {
    EXPECT_THAT(evaluate("grad(pow(x, e), e)", power_edges(dtype)),
                is_near({0, 0, 0, 0, -inf, 1.0986123, nan}));
  }
}

TEST_P(Gradient, OfPowIsTheSameForAConstantANumberAndATensor) {
  const Tensor x = tensor({0, 1, 2, -2, inf});
  const auto by_argument = jit(grad([](Value base, Value e) { return pow(base, e); }));
  for (const double e : {0.0, 1.0, 2.0, 3.0, 0.5, -1.0}) {
    const std::vector<double> expected = by_argument(x, filled({5}, e)).to_vector<double>();
    EXPECT_THAT(by_argument(x, e), is_near(expected)) << e;
    EXPECT_THAT(jit(grad([e](Value base) { return pow(base, e); }))(x), is_near(expected)) << e;
  }
  EXPECT_THAT(by_argument(x, 0.0), is_near({0, 0, 0, 0, 0}));
}

TEST_P(Gradient, OfPowHasAMixedSecondDerivativeAtExponentZero) {
  EXPECT_THAT(evaluate("grad(grad(pow(x, e), x), e)", {{"x", tensor({2})}, {"e", tensor({0})}}),
              is_near({0.5}));
}

TEST_P(Gradient, OfPowWithATinyExponent) {
  EXPECT_THAT(evaluate("grad(pow(x, 0.01), x)", {{"x", tensor({0, 1, 2, 9})}}),
              is_near({inf, 0.01, 0.005034778, 0.001135795}));
  EXPECT_THAT(evaluate("grad(pow(x, 0.00001), x)", {{"x", tensor({0, 1, 2})}}),
              is_near({inf, 0.00001, 0.000005000035}));
}

TEST_P(Gradient, OfAnUntakenBranchIsExactlyZero) {
  const NamedTensors inputs{{"x", tensor({-1, 0, 4})}};
  EXPECT_THAT(evaluate("grad(where(x > 1, sqrt(x), 3 * x), x)", inputs), has_values({3, 3, 0.25}));
  EXPECT_THAT(evaluate("grad(grad(where(x > 1, sqrt(x), 3 * x), x), x)", inputs),
              is_near({0, 0, -0.03125}));
}

TEST_P(Gradient, StaysMaskedThroughChainsNestingSumsAndComposites) {
  const NamedTensors inputs{{"x", tensor({-1, 0, 4})}};
  EXPECT_THAT(evaluate("grad(where(x > 1, exp(2 * log(cast(x, f64))), 0), x)", inputs),
              is_near({0, 0, 8}));
  EXPECT_THAT(evaluate("grad(where(x >= 0, where(x != 0, sqrt(x), 1), 2), x)", inputs),
              has_values({0, 0, 0.25}));
  EXPECT_THAT(evaluate("r = sqrt(x); grad(where(x > 1, r, 0) + where(x > 2, 2 * r, 0), x)", inputs),
              has_values({0, 0, 0.75}));
  EXPECT_THAT(evaluate("grad(where(x > 1, silu(rsqrt(x)), 0), x)", inputs),
              is_near({0, 0, -0.04624757}));
}

TEST_P(Gradient, StaysMaskedThroughABroadcast) {
  const NamedTensors inputs{{"x", tensor({0, 4})},
                            {"keep", tensor({0, 1, 0, 1, 0, 0}, {3, 2}, bool_)}};
  EXPECT_THAT(evaluate("grad(where(keep, sqrt(x), 0), x)", inputs), has_values({0, 0.5}));
}

TEST_P(Gradient, OfTanhAndSigmoidVanishesFarOut) {
  EXPECT_THAT(evaluate("tanh(x)", {{"x", tensor({60, -60})}}), has_values({1, -1}));
  EXPECT_THAT(evaluate("grad(tanh(x), x)", {{"x", tensor({60, -60})}}), has_values({0, 0}));
  EXPECT_THAT(evaluate("grad(sigmoid(x), x)", {{"x", tensor({-120, 0, 120})}}),
              has_values({0, 0.25, 0}));
}

TEST_P(Gradient, DoesNotCancelWhereAFunctionFlattens) {
  const NamedTensors inputs{{"x", tensor({-40, 40}, f64)}};
  constexpr double tail = 4.248354255291589e-18;
  const std::vector<std::pair<std::string, std::vector<double>>> cases{
      {"grad(grad(softplus(x), x), x)", {tail, tail}},
      {"grad(grad(logsigmoid(x), x), x)", {-tail, -tail}},
      {"grad(sigmoid(x), x)", {tail, tail}},
      {"grad(grad(sigmoid(x), x), x)", {tail, -tail}},
      {"grad(grad(silu(x), x), x)", {-38 * tail, -38 * tail}},
      {"grad(tanh(x / 2), x)", {2 * tail, 2 * tail}},
      {"gelu(x / 4)", {-7.619853024160526e-23, 10}}};
  for (const auto& [expression, values] : cases)
    EXPECT_THAT(evaluate(expression, inputs), is_near(values, 1e-12)) << expression;
  EXPECT_THAT(
      evaluate("grad(grad(grad(sigmoid(x) + tanh(x), x), x), x)", {{"x", tensor({0}, f64)}}),
      is_near({-2.125}));
}

TEST_P(Gradient, IsSharedAtATie) {
  const NamedTensors inputs{{"a", tensor({1, 2, 3})}, {"b", tensor({2, 2, 2})}};
  EXPECT_THAT(evaluate("grad(maximum(a, b), a)", inputs), has_values({0, 0.5, 1}));
  EXPECT_THAT(evaluate("grad(maximum(a, b), b)", inputs), has_values({1, 0.5, 0}));
  EXPECT_THAT(evaluate("grad(minimum(a, b), a)", inputs), has_values({1, 0.5, 0}));
}

TEST_P(Gradient, AtKinks) {
  const NamedTensors inputs{{"x", tensor({-1, 0, 1, 2})}};
  EXPECT_THAT(evaluate("grad(relu(x), x)", inputs), has_values({0, 0, 1, 1}));
  EXPECT_THAT(evaluate("grad(abs(x), x)", inputs), has_values({-1, 0, 1, 1}));
  EXPECT_THAT(evaluate("grad(clip(x, 0, 1), x)", inputs), has_values({0, 1, 1, 0}));
}

TEST_P(Gradient, OfLogSumExpIgnoresMinusInfinity) {
  EXPECT_THAT(evaluate("grad(logaddexp(x[0], x[1]), x)", {{"x", tensor({-inf, 4})}}),
              is_near({0, 1}));
}

TEST_P(Gradient, OfReductionsAtTheirEdges) {
  const auto gradient = [&](const std::string& name, const std::vector<double>& x) {
    return evaluate("grad(" + name + "(x), x)", {{"x", tensor(x)}});
  };
  EXPECT_THAT(gradient("max", {5, 5, 1}), has_values({0.5, 0.5, 0}));
  EXPECT_THAT(gradient("min", {5, 1, 1}), has_values({0, 0.5, 0.5}));
  EXPECT_THAT(gradient("norm", {0, 0}), is_near({0, 0}));
  EXPECT_THAT(gradient("std", {2, 2, 2}), is_near({0, 0, 0}));
  EXPECT_THAT(gradient("prod", {2, 0, 3}), is_near({0, 6, 0}));
  EXPECT_THAT(gradient("prod", {0, 0, 3}), is_near({0, 0, 0}));
  EXPECT_THAT(gradient("cumprod", {2, 0, 3}), is_near({1, 8, 0}));
  EXPECT_THAT(gradient("logsumexp", {-inf, 4}), is_near({0, 1}));
}

TEST_P(Gradient, StaysMaskedThroughAFlip) {
  EXPECT_THAT(evaluate("grad(where(flip(x) > 0, flip(log(x)), 0), x)", {{"x", tensor({0, 1})}}),
              has_values({0, 1}));
}

TEST_P(Gradient, OfACertainMistakeIsLargeAndFinite) {
  EXPECT_THAT(
      evaluate("grad(binary_cross_entropy(x, 1, 'sum'), x)", {{"x", tensor({0, 1e-40, 0.5})}}),
      is_near({-1e12, -1e12, -2}));
}

TEST_P(Gradient, SurvivesExtremeMagnitudes) {
  EXPECT_THAT(
      evaluate("y = stop_gradient(x); grad(atan2(x, y), x)", {{"x", tensor({1e-30, 1e30})}}),
      is_near({5e29, 5e-31}));
  EXPECT_THAT(evaluate("grad(gelu(x, 'tanh'), x)", {{"x", tensor({-1e20, 1e20})}}),
              is_near({0, 1}));
  EXPECT_THAT(evaluate("grad(logaddexp(x[0], x[1]), x)", {{"x", tensor({-inf, -inf})}}),
              is_near({0.5, 0.5}));
}

TEST_P(Gradient, OfAnUnusedInputIsZeros) {
  EXPECT_THAT(evaluate("grad(x * 2, y)", {{"x", tensor({1})}, {"y", tensor({1, 2}, f16)}}),
              is_identical_to(tensor({0, 0}, f16)));
}

TEST_P(Gradient, ReachesAnyOrder) {
  const auto fourth = jit(grad(grad(grad(grad([](Value x) { return sin(2 * x); })))));
  EXPECT_THAT(fourth(tensor({0.25}, f64)), is_near({7.670808617667248}, 1e-14));
}

ON_EVERY_DEVICE(Gradients);

TEST_P(Gradients, OfEveryOperationMatchFiniteDifferencesToSecondOrder) {
  // The next test has these.
  const std::set<std::string> takes_more_than_floats{"batch_norm",
                                                     "batch_norm_inference",
                                                     "concat",
                                                     "concatenate",
                                                     "dropout",
                                                     "embedding",
                                                     "gather",
                                                     "nll_loss",
                                                     "random_bits",
                                                     "random_key",
                                                     "scatter",
                                                     "scatter_add",
                                                     "stack",
                                                     "take",
                                                     "take_along_axis",
                                                     "linear",
                                                     "cross",
                                                     "diagonal",
                                                     "tensordot",
                                                     "tril",
                                                     "triu",
                                                     "interp",
                                                     "scaled_dot_product_attention"};
  int checked = 0;
  for (const Operation& operation : operations()) {
    const auto arity = std::ranges::count_if(operation.parameters, &Parameter::is_value);
    const auto is_required = [](const Parameter& parameter) {
      return !parameter.is_value && !parameter.default_value;
    };
    if (takes_more_than_floats.contains(operation.name) || operation.name == "stop_gradient" ||
        operation.name.starts_with("conv") || operation.name.starts_with("linalg") ||
        operation.name.starts_with("bitwise") || operation.name == "invert" ||
        std::ranges::any_of(operation.parameters, is_required))
      continue;
    const bool positive = operation.name.starts_with("log") || operation.name.ends_with("sqrt") ||
                          operation.name.starts_with("pow") || operation.name == "kl_div" ||
                          operation.name == "binary_cross_entropy";
    const double shift = operation.name.ends_with("cosh") ? 2 : 0;
    std::vector<Tensor> point;
    point.reserve(arity);
    for (unsigned i = 0; i < arity; ++i)
      point.push_back(random_tensor({6}, f64, shift + (positive ? 0.1 : -0.9), shift + 0.9, i + 3));
    const auto with_gradients = [&](const std::vector<Value>& inputs) {
      const Value y = cast(fusewright::apply(operation.name, inputs), f64);
      std::vector<Value> results = gradients(y * y, inputs);
      results.push_back(y);
      return results;
    };
    const GradcheckResult result = gradcheck(with_gradients, point);
    EXPECT_TRUE(result) << operation.name << ": " << result.message;
    ++checked;
  }
  EXPECT_GT(checked, 90);
}

TEST_P(Gradients, OfViewsReductionsAndIndexingMatchFiniteDifferencesToSecondOrder) {
  for (const std::string expression :
       {"x[1:, ::-2] * x[:2, 1:4]",
        "x[..., None] * x[0]",
        "mean(x * x, 0)",
        "x / sum(x * x, -1, keepdims=True)",
        "x[2:1]",
        "transpose(x) * reshape(x, [5, 3])",
        "flip(x) * x",
        "concat([x, x * x, x[:1]])",
        "stack([x, sin(x)], -1)",
        "a, b = split(x, [2], 1); a * b[:, 1:]",
        "pad(x, [[1, 0], [2, 2]], 'reflect')",
        "pad(x, 1, constant_values=x[0, 0])",
        "max(x, 0) * min(x)",
        "prod(x, 1)",
        "std(x, 0, ddof=1)",
        "norm(x, 1, ord=3)",
        "cumsum(x, 0, reverse=True)",
        "cumprod(x, 1)",
        "sort(x, 0)",
        "topk(x, 2)[0]",
        "take(x, arange(4) // 2, 1)",
        "embedding(arange(7) % 3, x)",
        "gather(x, argsort(x, 0) // 2)",
        "scatter(x, argsort(x, 0) // 2, x * x)",
        "scatter_add(x, argsort(x) // 2, x * x, 1)",
        "dropout(x, 0.3)",
        "softmax(x, 0)",
        "layer_norm(x, x[0], x[1])",
        "rms_norm(x, x[0])",
        "batch_norm(x, x[0], x[1])",
        "batch_norm_inference(x, x[0], exp(x[1]), x[2])",
        "group_norm(x[:, :4], 2, x[0, 1:], eps=0.1)",
        "cross_entropy(x, arange(3), label_smoothing=0.1)",
        "nll_loss(x, arange(3), ignore_index=1)",
        "linear(x, x, x[:, 0])",
        "scaled_dot_product_attention(x, x * x, x, is_causal=True)",
        "conv1d(x[None], x[:, None, :2], x[:, 0], 2, 1, groups=3)",
        "conv_transpose2d(x[None, None], x[None, None, :2], stride=2)",
        "einsum('ij,kj,k->i', [x, x, x[:, 0]]) + tensordot(x, x) + diagonal(x, 1)",
        "cross(x[:, :3], x[0, 2:]) * tril(x[:, 2:]) + triu(x[:, 1:4], 1)",
        "interp(x, cumsum(exp(x[0])) - 4, x[1])",
        "linalg.solve(x[:, :3], x) + linalg.solve_triangular(x[:, 1:4], x, trans=True)",
        "linalg.cholesky(x @ transpose(x)) * linalg.inv(x[:, 2:])",
        "linalg.det(x[:, :3]) * linalg.slogdet(x[:, 2:])[1] * linalg.trace(x)",
        "linalg.det(transpose(x) @ x + eye(5))",
        "max_pool2d(x[None], 2, 1, 1)",
        "avg_pool1d(x, 3, 2, 1)"}) {
    const NamedTensors inputs{{"x", random_tensor({3, 5}, f64)}};
    const std::size_t last = expression.rfind(';') + 1;
    for (const std::string& order : {expression, expression.substr(0, last) + "grad(sin(" +
                                                     expression.substr(last) + "), x)"}) {
      const Program program = program_for(order, inputs);
      const GradcheckResult result =
          gradcheck([&](Value x) { return program({x}); }, {inputs.at("x")});
      EXPECT_TRUE(result) << order << ": " << result.message;
    }
  }
}

}  // namespace
}  // namespace fusewright::tests
