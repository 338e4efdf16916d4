#include "support/engines.h"

namespace fusewright::tests {
namespace {

const std::string running_totals = R"(input xs: f64[T]
input limit: f64[]

def step(total, x):
    # Only what fits is added.
    total = cond(total + x <= limit, lambda: total + x, lambda: total)
    return total, total * total

def halve(x, count):
    return x / 2, count + 1

last, squares = scan(step, 0, xs)
small, halvings = while_loop(lambda x, count: x > 1, halve, [last, 0], max_steps=9)
marks = fori_loop(1, T, checkpoint(lambda i, x: x.at[i].add(x[i - 1])), xs)
slopes = grad(small + sum(marks), xs)
output squares, halvings, marks, slopes
)";

void expect_running_totals(const Program& program) {
  const std::vector<Tensor> results = program.run({tensor({1, 9, 2}, f64), tensor({5}, {}, f64)});
  EXPECT_THAT(results[0], has_values({1, 1, 9}));
  EXPECT_THAT(results[1], has_values({2}));
  EXPECT_THAT(results[2], has_values({1, 10, 12}));
  EXPECT_THAT(results[3], has_values({3.25, 2, 1.25}));
}

std::string three_steps() { return "input xs: f64[3]\nT = 3" + running_totals.substr(16); }

TEST(GraphFileLoops, RunAndReadBack) {
  const Program program = parse_graph(three_steps());
  expect_running_totals(program);
  const ScratchFolder folder;
  program.save(folder / "saved.safetensors");
  expect_running_totals(load(folder / "saved.safetensors"));
  expect_running_totals(parse_graph(program.dump(Emit::graph)));
}

TEST(GraphFileLoops, TakeANamedCountOfSteps) { expect_running_totals(parse_graph(running_totals)); }

TEST(GraphFileLoops, DoNotDependOnIndentationOrLineEnds) {
  std::string text;
  for (const char c : three_steps()) text += c == '\n' ? "\r\n\r\n\t" : std::string(1, c);
  expect_running_totals(parse_graph(text));
}

TEST(GraphFileLoops, MistakesHaveAPlace) {
  const auto mistake = [](const std::string& lines) {
    return error_of([&] { parse_graph("input x: f32[3]\n" + lines + "\noutput y", "a.fw"); });
  };
  EXPECT_THAT(mistake("def f(i, v):\n return v[1:]\ny = fori_loop(0, 2, f, x)"),
              HasSubstr("a.fw:4:5: fori_loop: 'v' is f32[3] before a step but f32[2] after it"));
  EXPECT_THAT(mistake("def f(i, v):\n return v + w\ny = fori_loop(0, 2, f, x)"),
              HasSubstr("a.fw:3:13: 'w' is not defined"));
  EXPECT_THAT(mistake("def f(v):\n return f(v)\ny = f(x)"), HasSubstr("unknown operation 'f'"));
  EXPECT_THAT(mistake("def f(v):\n y = v"), HasSubstr("return"));
  EXPECT_THAT(mistake("y = fori_loop(0, 2, lambda v: v, x)"), HasSubstr("takes 1 arguments"));
  EXPECT_THAT(mistake("y = cond(x[0] > 0, x, x)"), HasSubstr("a.fw:2:20: expected a lambda"));
}

}  // namespace
}  // namespace fusewright::tests
