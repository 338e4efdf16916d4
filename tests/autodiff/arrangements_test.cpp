// The transforms as C++ spells them. The Python tests check their values on every operation.

#include "support/engines.h"

namespace fusewright::tests {
namespace {

struct Line {
  Value slope;
  Value offset;
};

struct LineData {
  Tensor slope;
  Tensor offset;
};

template <typename T>
struct Lines {
  std::vector<T> weights;
  std::pair<T, T> ends;
};

Value on_line(const Line& line, const Value& x) { return line.slope * x + line.offset; }

ON_EVERY_DEVICE(Transforms);

TEST_P(Transforms, TakePlainStructsAndGiveThemBack) {
  const auto slopes = jit(grad<0>(on_line));
  const LineData found = slopes(LineData{tensor({2}), tensor({1})}, tensor({3, 4}));
  EXPECT_THAT(found.slope, has_values({7}));
  EXPECT_THAT(found.offset, has_values({2}));
  const auto [slope, offset] = slopes({tensor({2}), tensor({1})}, tensor({5}));
  EXPECT_THAT(slope, has_values({5}));
  EXPECT_THAT(offset, has_values({1}));
  const auto outer_function = jit([&](const Value& x) { return slopes(Line{x, x}, x).slope; });
  EXPECT_THAT(outer_function(tensor({6})), has_values({6}));
}

TEST_P(Transforms, PushTheTangentOfAStructForward) {
  const auto tangent = jit([](const Value& x) {
    return jvp([&](const Line& line) { return on_line(line, x); }, Line{x, x}, Line{2.0, 3.0})
        .second;
  });
  EXPECT_THAT(tangent(tensor({5})), has_values({13}));
}

TEST_P(Transforms, GiveAStructTemplateItsOtherArgument) {
  const auto f = [](const Lines<Value>& p) {
    return p.weights[0] * p.weights[1] + p.ends.second * 3;
  };
  const Lines<Tensor> found =
      jit(grad<0>(f))({{tensor({2}), tensor({5})}, {tensor({1}), tensor({1})}});
  ASSERT_THAT(found.weights, ElementsAre(has_values({5}), has_values({2})));
  EXPECT_THAT(found.ends.first, has_values({0}));
  EXPECT_THAT(found.ends.second, has_values({3}));
}

TEST_P(Transforms, MapByParameterOrByValue) {
  const LineData lines{tensor({1, 2}), tensor({10, 20})};
  EXPECT_THAT(jit(vmap(on_line, {0, unmapped}, 1))(lines, tensor({0, 1, 2})),
              has_values({10, 20, 11, 22, 12, 24}));
  EXPECT_THAT(jit(vmap(on_line, {0, unmapped, 0}))(lines, tensor({3, 4})),
              has_values({13, 23, 18, 28}));
  EXPECT_THAT(error_of([&] { jit(vmap(on_line))(lines, tensor({0, 1, 2})); }),
              HasSubstr("but value 0 of argument 0, which is f32[2], has 2 along axis 0 and "
                        "argument 1, which is f32[3], has 3"));
  EXPECT_THAT(error_of([&] { jit(vmap(on_line, {0, 0, 0, 0}))(lines, tensor({1, 2})); }),
              HasSubstr("in_axes lists 4 axes, but there are 2 arguments with 3 values"));
}

TEST_P(Transforms, PassOnAnAuxiliaryResult) {
  const auto f = [](const Value& a, const Value& b) { return std::pair{a * b, a + b}; };
  const auto [slopes, total] = jit(grad<0, 1>(f, has_aux))(tensor({2}), tensor({3}));
  EXPECT_THAT(std::get<0>(slopes), has_values({3}));
  EXPECT_THAT(std::get<1>(slopes), has_values({2}));
  EXPECT_THAT(total, has_values({5}));
  EXPECT_THAT(std::get<0>(jit(value_and_grad(f, has_aux))(tensor({2}), tensor({3}))).first,
              has_values({6}));
}

TEST_P(Transforms, NestAJacobianByResultsAndThenByArguments) {
  const auto f = [](const Value& a, const Value& b) { return std::tuple{a * b, sum(a * a)}; };
  for (const auto& [of_product, of_sum] : {jit(jacfwd<0, 1>(f))(tensor({1, 2}), tensor({3, 4})),
                                           jit(jacrev<0, 1>(f))(tensor({1, 2}), tensor({3, 4}))}) {
    EXPECT_THAT(std::get<0>(of_product), has_values({3, 0, 0, 4}));
    EXPECT_THAT(std::get<1>(of_product), has_values({1, 0, 0, 2}));
    EXPECT_THAT(std::get<0>(of_sum), has_values({2, 4}));
    EXPECT_THAT(std::get<1>(of_sum), has_values({0, 0}));
  }
  EXPECT_THAT(jit(hessian([](const Value& x) { return x[0] * x[0] * x[1]; }))(tensor({2, 3})),
              has_values({6, 4, 4, 0}));
}

TEST_P(Transforms, UseAForwardRuleInBothModes) {
  const auto f = custom_jvp([](const Value& x, const Value& y) { return round(x * y); },
                            [](Value x, Value y, Value dx, Value dy) { return dx * y + x * dy; });
  const auto both = jit([&](const Value& x, const Value& y) {
    return std::pair{jvp(f, std::tuple{x, y}, std::tuple{1.0, 10.0}).second, vmap(grad(f))(x, y)};
  });
  const auto [tangent, gradient] = both(tensor({0.5, 2}), tensor({3, 4}));
  EXPECT_THAT(tangent, has_values({8, 24}));
  EXPECT_THAT(gradient, has_values({3, 4}));
}

TEST_P(Transforms, HandResidualsToAReverseRuleWithSeveralResults) {
  const auto halves = [](const Value& x) { return std::pair{x * x, sum(x)}; };
  const auto f = custom_vjp(
      halves, [&](const Value& x) { return std::pair{halves(x), 100 * x}; },
      [](const Value& kept, const std::pair<Value, Value>& g) {
        return kept * g.first + g.second;
      });
  const auto loss = [&](const Value& x) {
    const auto [squares, total] = f(x);
    return sum(squares) + 7 * total;
  };
  EXPECT_THAT(jit(vmap(grad(loss)))(tensor({1, 2, 3, 4}, {2, 2})),
              has_values({107, 207, 307, 407}));
}

TEST_P(Transforms, WorkWithSubscriptsAndDividedSizes) {
  const Tensor x = tensor({0, 1, 2, 3, 4, 5}, {2, 3});
  const auto picked = jit([](const Value& v, const Value& order) {
    return std::vector{v[-1], v[{Slice{}, 1}], v[{ellipsis, Slice{{}, {}, -2}, newaxis}],
                       v[{Slice{1}, order}], v[Slice{0, v.shape()[1] / 2}] / v.shape()[0]};
  })(x, tensor({2, 0}, i32));
  EXPECT_THAT(picked,
              ElementsAre(has_values({3, 4, 5}), has_values({1, 4}), has_values({2, 0, 5, 3}),
                          has_values({5, 3}), has_values({0, 0.5, 1})));
  EXPECT_THAT(picked[2].shape(), ElementsAre(2, 2, 1));
  EXPECT_THAT(error_of([&] { jit([](const Value& v) { return v[2]; })(x); }),
              HasSubstr("index 2 is out of range for axis 0 of f32[2, 3]"));
}

TEST(Dims, DivideAsPythonsIntegersDo) {
  EXPECT_EQ(Dim(-7) / 2, -4);
  EXPECT_EQ(Dim(-7) % 2, 1);
  EXPECT_EQ((Dim("N") * 6 + 2) / 2, Dim("N") * 3 + 1);
  EXPECT_EQ(Dim("N") * "M" % "M", 0);
  EXPECT_THAT(error_of([] { Dim(1) / 0; }), HasSubstr("divided by zero"));
  EXPECT_THAT(error_of([] { Dim("N") / 2; }), HasSubstr("the size N has no fixed value"));
  const auto half = jit([](const Value& x) { return x[Slice{0, x.shape()[0] / 2}]; });
  for (const std::int64_t size : {4, 7, 10}) EXPECT_EQ(half(filled({size}, 1)).size(), size / 2);
}

}  // namespace
}  // namespace fusewright::tests
