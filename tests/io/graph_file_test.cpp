#include "support/engines.h"

namespace fusewright::tests {
namespace {

const std::string sample = R"(# A comment.
input x: f32[N, 4]
input e: f32[N, 4]
y = where(x > 0.5, pow(x, e) * x, x * 0.1)
total = sum(cast(y[:, ::2], f64), axis=-1, keepdims=True)
dx = grad(y, x)        # of sum(y)
output y, total, dx
)";

void expect_sample(const Program& program) {
  const NamedTensors results = program.run_named(
      {{"x", tensor({0.25, 1, 2, 3}, {1, 4})}, {"e", tensor({2, 0, 2, 1}, {1, 4})}});
  EXPECT_THAT(results.at("y"), is_near({0.025, 1, 8, 9}));
  EXPECT_THAT(results.at("total"), is_near(tensor({8.025}, {1, 1}, f64), 1e-7));
  EXPECT_THAT(results.at("dx"), is_near({0.1, 1, 12, 6}));
}

std::string mistakes(const std::string& text) {
  return error_of([&] { parse_graph(text, "model.fw"); });
}

TEST(GraphFile, RunsAtAnyBatchSize) {
  const Program program = parse_graph(sample);
  expect_sample(program);
  EXPECT_EQ(program.run({Tensor::zeros({7, 4}), Tensor::zeros({7, 4})})[1].shape(), (Sizes{7, 1}));
  EXPECT_EQ(program.outputs()[1].shape, (Shape{"N", 1}));
}

TEST(GraphFile, TellsADtypeFromASizeOfTheSameName) {
  const Program program =
      parse_graph("input x: f32[f16]; y = cast(x, f16) + full([f16], 1, dtype=f16); output y");
  EXPECT_THAT(parse_graph(program.dump(Emit::graph)).run({tensor({1, 2})})[0],
              is_identical_to(tensor({2, 3}, f16)));
}

TEST(GraphFile, MayHaveAByteOrderMarkCrlfTabsAndBlankLines) {
  std::string text = "\xef\xbb\xbf";
  for (const char c : sample) {
    text += c == '\n' ? "\r\n\r\n\t" : std::string(1, c == ' ' ? '\t' : c);
  }
  expect_sample(parse_graph(text));
}

TEST(GraphFile, FollowsPythonsSyntax) {
  const auto value = [](const std::string& expression) {
    return parse_expression(expression).run({})[0].item<double>();
  };
  EXPECT_EQ(value("-2 ** 2"), -4);
  EXPECT_EQ(value("2.0 ** -1 ** 2"), 0.5);
  EXPECT_EQ(value("10 - 3 - 2 * 7 // 2 % 4"), 4);
  EXPECT_EQ(value("3 > 2 > 1"), 1);
  EXPECT_EQ(value("1 | 2 ^ 7 & 12"), 7);
  EXPECT_EQ(value("5 if not 1 == 2 and True else 6"), 5);
  EXPECT_EQ(value("maximum(1_000,\n .5e1,) + 0x10"), 1016);
}

TEST(GraphFile, SlicesAsNumPyDoes) {
  const NamedTensors inputs{{"x", tensor({0, 1, 2, 3, 4})}};
  const std::map<std::string, std::vector<double>> cases{
      {"1:-1", {1, 2, 3}}, {"::-2", {4, 2, 0}}, {"-99:2", {0, 1}},        {"9:2:-1", {4, 3}},
      {"3:1", {}},         {"-1", {4}},         {"None, ..., 3:", {3, 4}}};
  for (const auto& [index, expected] : cases)
    EXPECT_THAT(program_for("x[" + index + "]", inputs).run_named(inputs).at("result"),
                has_values(expected))
        << index;
}

TEST(GraphFile, ReadsBackExactly) {
  std::vector<Program> programs{
      parse_graph(sample).with_gradients({"e"}),
      parse_graph("input x: f16[N, 3]\ny = mean(gelu(x[1:, ::-1], 'tanh') * N, 0) * 0.1\nh = "
                  "grad(grad(y, x), x)\nk = 2\noutput y, h, x, k")};
  for (const auto& file : std::filesystem::directory_iterator(SOURCE_FOLDER "/bench")) {
    if (file.path().extension() == ".fw") programs.push_back(load(file));
  }
  for (const Program& program : programs) {
    const Program again = parse_graph(program.dump(Emit::graph));
    EXPECT_EQ(again.dump(Emit::graph), program.dump(Emit::graph));
    EXPECT_EQ(again.dump(Emit::kernel), program.dump(Emit::kernel));
  }
}

TEST(GraphFile, StoresCallsAndNotTheirExpansions) {
  const ScratchFolder folder;
  trace([](Value x) { return sigmoid(x * 2); }, {{"x", f16, {"N"}}}, {"y"})
      .save(folder / "saved.fw");
  EXPECT_EQ(contents_of(folder / "saved.fw"),
            "input x: f16[N]\nt0 = x * 2\ny = sigmoid(t0)\noutput y\n");
}

TEST(GraphFile, SpellsOutTheCastsOfANumberArgument) {
  const auto f = jit([](Value x, Value e) { return x * sigmoid(e) + (1 - e); });
  const Tensor x = tensor({3}, f16);
  EXPECT_THAT(parse_graph(f.dump(Emit::graph, x, 0.3)).run({x, tensor({0.3}, {}, f64)})[0],
              is_identical_to(f(x, 0.3)));
}

TEST(GraphFile, CannotHoldACustomDerivative) {
  const auto f = custom_vjp([](Value x) { return x; },
                            [](const auto& inputs, Value, Value) { return inputs; });
  EXPECT_THAT(error_of([&] { trace(f, {{"x", f32, {}}}).dump(Emit::graph); }),
              HasSubstr("cannot hold a custom_vjp"));
}

TEST(GraphFile, MistakesHaveAPlaceAndACause) {
  const std::map<std::string, std::string> cases{
      {"y = x + x[0, :2]", "model.fw:2:7: add: cannot broadcast f32[2, 3] with f32[2]"},
      {"y = z", "2:5: 'z' is not defined"},
      {"y = exp(x\nz = 1", "2:8: this '(' is not closed"},
      {"y = x +", "2:8: expected an expression, but found the end of the line"},
      {"y = x $ 2", "2:7: expected the end of the line, but found '$'"},
      {"y = 1.2.3", "2:5: '1.2.3' is not a number"},
      {"y = 99999999999999999999", "outside the range of i64"},
      {"y = sum(x, dim=0)", "2:12: sum: has no argument 'dim'"},
      {"y = cast(x, float32)", "2:13: 'float32' is not a constant, a size or a dtype"},
      {"y = exp(x, x)", "takes at most 1 arguments"},
      {"y = x[::0]", "the step cannot be 0"},
      {"input y: f31[2]", "2:10: unknown dtype 'f31'"},
      {"input y: f32[-1]", "negative size"},
      {"input x: f32[2]", "'x' is already defined"},
      {"y = " + std::string(100'000, '('), "may nest only 200 deep"}};
  for (const auto& [line, message] : cases)
    EXPECT_THAT(mistakes("input x: f32[2, 3]\n" + line + "\noutput y"), HasSubstr(message));
  EXPECT_THAT(mistakes(""), HasSubstr("no 'output' line"));
}

TEST(GraphFile, ListsEveryMistakeButNotTheirConsequences) {
  EXPECT_EQ(
      mistakes("input x: f32[2]\na = fourier(wavelet(x))\nb = a + 1\nc = q\noutput b, c"),
      "model.fw:2:5: unknown operation 'fourier'\nmodel.fw:2:13: unknown operation 'wavelet'\n"
      "model.fw:4:5: 'q' is not defined; assign it, or declare it with 'input', on an earlier "
      "line");
}

TEST(Program, ChecksItsInputs) {
  const Program program = parse_graph(sample);
  const Tensor x = Tensor::zeros({2, 4});
  EXPECT_THAT(error_of([&] { program.run({x}); }),
              HasSubstr("takes 2 inputs (x, e) but was given 1"));
  EXPECT_THAT(error_of([&] { program.run({x, x.to(f64)}); }),
              HasSubstr("input 'e' must be f32[N, 4], but is f64[2, 4]"));
  EXPECT_THAT(error_of([&] { program.run({x, Tensor::zeros({3, 4})}); }),
              HasSubstr("which here is f32[2, 4], but is f32[3, 4]"));
  EXPECT_THAT(error_of([&] { program.run_named({{"x", x}}); }), HasSubstr("'e' is missing"));
  EXPECT_THAT(error_of([&] { program.with_sizes({{"M", 1}}); }), HasSubstr("no size named 'M'"));
  EXPECT_THAT(error_of([] { parse_expression("x[:5]").run({tensor({1})}); }),
              HasSubstr("do not fit axis 0 of size N, where N is 1"));
  EXPECT_THAT(error_of([] { load("/no/such.fw"); }), HasSubstr("/no/such.fw: cannot open"));
}

}  // namespace
}  // namespace fusewright::tests
