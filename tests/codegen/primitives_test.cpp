#include "codegen/primitives.h"

#include "support/engines.h"

namespace fusewright::tests {
namespace {

class Primitives : public EngineTest {
 protected:
  /// Runs every primitive on every pair of edge values.
  template <typename Expect>
  void compare_with_reference(DType dtype, bool exact, Expect expect) const {
    std::vector<std::string> names;
    const auto f = [&](Value a, Value b) {
      std::vector<Value> values;
      names.clear();
      for (const auto& [name, value] : every_primitive(a, b, exact)) {
        names.push_back(name);
        values.push_back(value);
      }
      return values;
    };
    const Tensor edges = edge_values(dtype);
    const Sizes shape{edges.size(), edges.size()};
    const Tensor a = view(edges, 0, shape, {1, 0}).clone();
    const Tensor b = view(edges, 0, shape, {0, 1}).clone();
    const std::vector<Tensor> expected = fusewright::jit(f, {.reference = true})(a, b);
    const std::vector<Tensor> actual = jit(f)(a, b);
    for (std::size_t i = 0; i < actual.size(); ++i)
      EXPECT_THAT(actual[i], expect(expected[i])) << names[i] << " of " << dtype;
  }
};
INSTANTIATE_TEST_SUITE_P(On, Primitives, ::testing::ValuesIn(code_generators()),
                         ::testing::PrintToStringParamName());

TEST_P(Primitives, ThatAreExactMatchTheReferenceBitForBit) {
  for (const DType dtype : all_dtypes) compare_with_reference(dtype, true, is_identical_to);
}

TEST_P(Primitives, ThatRoundHaveTheSpecialCasesOfC) {
  const std::map<DType, std::pair<double, double>> tolerances{{f16, {0x1p-10, 0x1p-24}},
                                                              {bf16, {0x1p-7, 0x1p-133}},
                                                              {f32, {0x1p-21, 0x1p-148}},
                                                              {f64, {0x1p-50, 0x1p-1073}}};
  for (const auto& entry : tolerances) {
    compare_with_reference(entry.first, false, [&](const Tensor& expected) {
      return is_near(expected, entry.second.first, entry.second.second);
    });
  }
}

TEST_P(Primitives, KeepTheSignOfZero) {
  for (const std::string name : {"sin", "tanh", "erf", "sqrt", "expm1", "log1p", "asin", "sinh"}) {
    EXPECT_THAT(evaluate(name + "(x)", {{"x", tensor({-0.0, 0})}}), has_values({-0.0, 0})) << name;
  }
  EXPECT_THAT(evaluate("pow(x, e)",
                       {{"x", tensor({-0.0, -0.0, -inf, -0.0})}, {"e", tensor({3, -3, -3, 0.5})}}),
              has_values({-0.0, -inf, -0.0, 0}));
}

TEST_P(Primitives, ConvertEveryHalfPrecisionValue) {
  std::vector<std::uint16_t> bits(1 << 16);
  for (std::size_t i = 0; i < bits.size(); ++i) bits[i] = i;
  for (const DType dtype : {f16, bf16}) {
    const Tensor x = Tensor::borrow(bits.data(), dtype, {1 << 16}).to(test_device);
    const auto f = [](Value v) { return std::vector{cast(v, f32), v * 1.5, v * 0.3}; };
    const std::vector<Tensor> expected = fusewright::jit(f, {.reference = true})(x);
    EXPECT_THAT(jit(f)(x), ElementsAre(is_identical_to(expected[0]), is_identical_to(expected[1]),
                                       is_identical_to(expected[2])));
  }
}

TEST_P(Primitives, GiveALaneTheSameBitsWhateverItsNeighboursAre) {
  for (const DType dtype : {f32, f64}) {
    const Tensor ordinary = random_tensor({512, 2}, dtype, 0.01, 90);
    const Tensor mixed =
        evaluate("where(column, x, -1e30)", {{"x", ordinary}, {"column", tensor({1, 0}, bool_)}});
    const auto f = jit([](Value x) { return pow(x, x * 0.1) + 1e6 * (log(x) + sin(x) + cos(x)); });
    const auto first_column = [&](const Tensor& x) { return evaluate("y[:, 0]", {{"y", f(x)}}); };
    EXPECT_THAT(first_column(mixed), is_identical_to(first_column(ordinary)));
  }
}

std::vector<Value> primitives_that_round(const Value& a, const Value& b) {
  std::vector<Value> results;
  for (const Named& result : every_primitive(a, b, false)) results.push_back(result.value);
  return results;
}

/// The same for each pair of items in turn. The loop has one row, and so few lanes.
std::vector<Value> primitives_in_a_loop(const Value& as, const Value& bs) {
  const auto step = [](const Value& earlier, const std::tuple<Value, Value>& items) {
    const auto& [a, b] = items;
    // Reading the state keeps the work inside the loop.
    return std::pair{a, primitives_that_round(where(earlier == a, earlier, a), b)};
  };
  return scan(step, bs[0], std::tuple{as, bs}).second;
}

TEST_P(Primitives, GiveTheSameBitsInALoopOfOneRow) {
  for (const DType dtype : {f32, f64}) {
    for (const double reach : {1.0, 100.0, 750.0}) {
      const Tensor a = random_tensor({200}, dtype, -reach, reach, 1);
      const Tensor b = random_tensor({200}, dtype, -20, 20, 2);
      const std::vector<Tensor> expected = jit(primitives_that_round)(a, b);
      const std::vector<Tensor> actual = jit(primitives_in_a_loop)(a, b);
      for (std::size_t i = 0; i < actual.size(); ++i)
        EXPECT_THAT(actual[i], is_identical_to(expected[i])) << i << " of " << dtype;
    }
  }
}

#ifdef __x86_64__
TEST(CpuCode, ForFewLanesCompilesForWideRegistersOnAnyMachine) {
  for (const DType dtype : {f32, f64}) {
    const Tensor x = Tensor::full({200}, 1, dtype);
    const std::string ir = jit(primitives_in_a_loop).dump({Emit::llvm, "x86-64-v4"}, x, x);
    EXPECT_THAT(ir, HasSubstr("Sleef_finz_asinhd4_u10avx2"));
  }
}
#endif

TEST(CpuCode, HasExplicitVectorsAndInlinedMaths) {
  const std::string ir =
      parse_expression("pow(x, e) + exp(x) + tanh(x) + erf(x) + log(x)").dump(Emit::llvm);
  EXPECT_THAT(ir, HasSubstr("<" + std::to_string(info().vector_bits / 32) + " x float>"));
  EXPECT_THAT(ir, ::testing::Not(HasSubstr("Sleef")));
  EXPECT_THAT(error_of([] { parse_expression("x").dump({Emit::assembly, "z80"}); }),
              ::testing::ContainsRegex("unknown CPU 'z80'.*this machine's architecture"));
}

}  // namespace
}  // namespace fusewright::tests
