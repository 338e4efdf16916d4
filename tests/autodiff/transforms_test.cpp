#include "support/engines.h"

namespace fusewright::tests {
namespace {

ON_EVERY_ENGINE(Transform);

Value product(const Value& a, const Value& b) { return sum(a * b * b); }

TEST_P(Transform, ValueAndGradReturnsBoth) {
  const auto [value, gradient] = jit(value_and_grad(product, 1))(tensor({2}), tensor({3}));
  EXPECT_THAT(value, has_values({18}));
  EXPECT_THAT(gradient, has_values({12}));
  EXPECT_THAT(jit(grad(product, {1, 0}))(tensor({2}), tensor({3})),
              ElementsAre(has_values({12}), has_values({9})));
}

TEST_P(Transform, GradTellsApartOneValuePassedTwice) {
  EXPECT_THAT(jit([](Value x) { return grad(product)(x, x); })(tensor({3})), has_values({9}));
}

TEST_P(Transform, GradientsTakeCotangentsForSeveralOutputs) {
  const auto f = jit([](Value x, Value g) { return gradients({x * x, x * 10}, {x}, {g, g * 2}); });
  EXPECT_THAT(f(tensor({1, 2}), tensor({1, 3})), ElementsAre(has_values({22, 72})));
}

TEST_P(Transform, VjpWorksInsideATrace) {
  const auto f = jit([](Value a, Value b) { return vjp(product, a, b).second(2.0); });
  EXPECT_THAT(f(tensor({2}), tensor({3})), ElementsAre(has_values({18}), has_values({24})));
}

TEST_P(Transform, StopGradientMakesAConstant) {
  EXPECT_THAT(evaluate("grad(x * stop_gradient(x), x)", {{"x", tensor({3})}}), has_values({3}));
}

std::vector<Value> straight_through(const std::vector<Value>& /*inputs*/, const Value& /*output*/,
                                    const Value& g) {
  return {g};
}

TEST_P(Transform, CustomVjpReplacesTheDerivative) {
  const auto quantise = custom_vjp([](Value x) { return round(x); }, straight_through);
  EXPECT_THAT(jit(grad([&](Value x) { return square(quantise(x)); }))(tensor({1.2, 2.7})),
              has_values({2, 6}));
}

TEST_P(Transform, CustomVjpCanBeDifferentiatedAgain) {
  const auto cube = custom_vjp([](Value x) { return stop_gradient(x * x * x); },
                               [](const auto& inputs, Value, Value g) {
                                 return std::vector{3 * g * inputs[0] * inputs[0]};
                               });
  EXPECT_THAT(jit(grad(grad(cube)))(tensor({2})), has_values({12}));
}

TEST_P(Transform, CustomVjpPassesOnAMaskOnlyIfElementwise) {
  const auto gradient = [&](bool elementwise) {
    const auto root = custom_vjp(
        [](Value x) { return sqrt(x); },
        [](const auto&, Value y, Value g) { return std::vector{g / (2 * y)}; }, {elementwise});
    return jit(grad([=](Value x) { return where(x > 0, root(x), 0); }))(tensor({0, 4}));
  };
  EXPECT_THAT(gradient(true), has_values({0, 0.25}));
  EXPECT_THAT(gradient(false), has_values({nan, 0.25}));
}

TEST_P(Transform, DeferredBackwardGivesEveryArgumentAGradient) {
  const auto f =
      jit([](Value x, Value count, Value scale) { return std::tuple{x * count * scale, x > 1}; });
  const auto [results, backward] = f.vjp(tensor({1, 2}), tensor({3, 4}, i32), 0.5);
  EXPECT_THAT(std::get<0>(results), has_values({1.5, 4}));
  EXPECT_THAT(backward({tensor({1, 10}), std::get<1>(results)}),
              ElementsAre(has_values({1.5, 20}), has_values({0, 0}), has_values({83})));
}

TEST_P(Transform, DeferredBackwardThrowsOnlyIfATensorThatItSavedWasWritten) {
  const Tensor x = tensor({1});
  const Tensor offset = tensor({1});
  const auto backward = jit([](Value a, Value b) { return a * a + b; }).vjp(x, offset).second;
  offset.copy_from(tensor({5}));
  EXPECT_THAT(backward(tensor({1}))[0], has_values({2}));
  jit([](Value a) { return a + 1; }).into({x}, x);
  EXPECT_THAT(error_of([&] { backward(tensor({1})); }), HasSubstr("argument 1 was written"));
}

TEST_P(Transform, DeferredBackwardChecksItsCotangent) {
  const auto backward = jit([](Value a) { return a * 2; }).vjp(tensor({1})).second;
  EXPECT_THAT(error_of([&] { backward(tensor({1, 2})); }),
              HasSubstr("cotangent 1 is f32[2], but its result is f32[1]"));
}

TEST_P(Transform, GradcheckCatchesAWrongRule) {
  const GradcheckResult result =
      gradcheck(custom_vjp([](Value x) { return 2 * x; }, straight_through), {tensor({1})});
  EXPECT_FALSE(result);
  EXPECT_THAT(result.message, HasSubstr("argument 1, element 0"));
  EXPECT_THAT(error_of([] { gradcheck(product, {tensor({1})}); }),
              HasSubstr("takes 2 arguments but was given 1"));
}

TEST(AutodiffErrors, NameTheCause) {
  const auto error = [](auto f, DType dtype = f32) {
    return error_of([&] { jit(grad(f))(tensor({1, 2}, dtype)); });
  };
  EXPECT_THAT(error([](Value x) { return x * 1.5; }, i32), HasSubstr("with respect to i32[2]"));
  EXPECT_THAT(error([](Value x) { return x > 1; }), HasSubstr("bool[2], which has no derivative"));
  EXPECT_THAT(error(custom_vjp([](Value x) { return sum(x); }, straight_through)),
              HasSubstr("returned f32[] for input 0"));
  EXPECT_THAT(error([](Value x) {
                return custom_vjp([&](Value y) { return y * x; }, straight_through)(2.0);
              }),
              HasSubstr("captures a value"));
}

}  // namespace
}  // namespace fusewright::tests
