#include <sys/wait.h>

#include <nlohmann/json.hpp>

#include "support/engines.h"

namespace fusewright::tests {
namespace {

class Command : public ::testing::Test {
 protected:
  struct Result {
    int status;
    std::string out;
    std::string err;

    nlohmann::json json() const { return nlohmann::json::parse(out); }
  };

  Command() {
    folder.write("g.fw", "input x: f32[N, 2]\ninput k: i32[]\ny = x * x * k\noutput y\n");
  }

  /// A real GPU is hidden, so that the results are the same on every machine.
  Result run(const std::string& arguments) const {
    const int status =
        std::system(("cd " + (folder / "").string() + " && CUDA_VISIBLE_DEVICES= " + environment +
                     " " COMMAND_PATH " " + arguments + " >stdout 2>stderr")
                        .c_str());
    return {WEXITSTATUS(status), contents_of(folder / "stdout"), contents_of(folder / "stderr")};
  }

  void expect_failure(const std::string& arguments, int status, const std::string& message) const {
    const Result result = run(arguments);
    EXPECT_EQ(result.status, status) << arguments;
    EXPECT_THAT(result.err, HasSubstr(message)) << arguments;
  }

  ScratchFolder folder;
  std::string environment;
};

class CommandOnSimulator : public Command {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(SIMULATOR_FOLDER) || !info().why_no_nvrtc.empty())
      GTEST_SKIP() << "there is no CUDA Toolkit";
    environment = simulated;
  }

  const std::string simulated = "LD_LIBRARY_PATH=" SIMULATOR_FOLDER ":$LD_LIBRARY_PATH";
};

TEST_F(Command, ExportsForEachDevice) {
  const std::string flags = "export g.fw --name squares --grad x --out 'a b/c' ";
  EXPECT_EQ(run(flags + "--cpu x86-64-v2 --target x86_64-linux-gnu").out,
            "a b/c/squares.h\na b/c/libsquares.a\n");
  EXPECT_THAT(contents_of(folder / "a b/c/squares.h"), HasSubstr("float* grad_x,\n    int64_t N,"));
  EXPECT_THAT(run(flags + "--device cuda --json").json()["files"], SizeIs(3));
  expect_failure("export g.fw --out a", 2, "--name");
  expect_failure("export g.fw --out a --name 2b", 1, "no C identifier");
  expect_failure(flags + "--device cuda:0", 2, "must be cpu or cuda");
}

TEST_F(CommandOnSimulator, RunsOnEachGpu) {
  for (const std::string device : {"auto", "cuda", "cuda:1"}) {
    const Result result =
        run("run g.fw --input 'x=[[1, 2]]' --input k=3 --grad x --device " + device);
    EXPECT_EQ(result.out, "y: f32[1, 2]\n[[3.0, 12.0]]\ngrad_x: f32[1, 2]\n[[6.0, 12.0]]\n");
    EXPECT_THAT(result.err, IsEmpty());
  }
  EXPECT_EQ(run("check g.fw --device cuda").status, 0);
  EXPECT_EQ(run("info --json").json()["devices"].dump(), R"(["cpu","cuda:0","cuda:1"])");
}

TEST_F(CommandOnSimulator, BenchGivesNoTimes) {
  EXPECT_THAT(run("bench g.fw --dim N=8").out, HasSubstr("gave no times"));
  EXPECT_TRUE(run("bench g.fw --dim N=8 --json").json()["fused"]["seconds"].is_null());
}

TEST_F(CommandOnSimulator, SaysWhyCudaCannotWorkAndFallsBack) {
  std::filesystem::create_directory(folder / "lib64");
  std::filesystem::create_symlink(SIMULATOR_FOLDER "/libcuda.so.1",
                                  folder / "lib64/libnvrtc.so.13");
  const std::map<std::string, std::string> obstacles{
      {" CUDA_HOME=.", "there is no NVRTC"},
      {" SIMULATOR_DEVICES=0", "finds no device"},
      {" SIMULATOR_DRIVER_VERSION=11080", "driver is too old: it supports CUDA 11.8"},
      {" SIMULATOR_CAPABILITY=30", "sm_30) is too old for NVRTC"}};
  for (const auto& [setting, reason] : obstacles) {
    environment = simulated + setting;
    expect_failure("run g.fw --random --device cuda", 1, reason);
    expect_failure("run g.fw --random", 0, reason);
  }
}

TEST_F(CommandOnSimulator, PrefersAToolkitThatTheDriverSupports) {
  std::filesystem::create_directory(folder / "lib");
  std::filesystem::create_symlink(SIMULATOR_FOLDER "/libcuda.so.1", folder / "lib/libnvrtc.so.12");
  std::filesystem::create_directory(folder / "lib64");
  if (const std::string toolkit = "/usr/local/cuda/lib64/libnvrtc.so.13";
      std::filesystem::exists(toolkit))
    std::filesystem::create_symlink(toolkit, folder / "lib64/libnvrtc.so.13");
  environment += " CUDA_HOME=. SIMULATOR_DRIVER_VERSION=12080";
  expect_failure("run g.fw --random --device cuda", 1, "the NVRTC library has no");
}

TEST_F(CommandOnSimulator, CompilesWithAToolkitThatIsOffTheLoadersPath) {
  environment += " /lib64/ld-linux-x86-64.so.2 --inhibit-cache";
  EXPECT_THAT(run("dump g.fw --emit ptx").out, HasSubstr(".entry"));
}

TEST_F(Command, RunPrintsAndWritesOutputsAndGradients) {
  const Result result =
      run("run g.fw --input 'x=[[1, 2], [nan, -inf]]' --input k=3 --grad x --out results");
  EXPECT_EQ(result.status, 0);
  EXPECT_THAT(result.out, HasSubstr("y: f32[2, 2]\n[[3.0, 12.0],\n [nan, inf]]\n"));
  EXPECT_THAT(result.err, HasSubstr("running on the cpu"));
  EXPECT_THAT(load_npy(folder / "results/grad_x.npy"), has_values({6, 12, nan, -inf}));
}

TEST_F(Command, RunTakesAnExpressionAndPrintsJson) {
  const Result result = run(
      "run -e 'x / y' --input 'x=[[1], [2]]' --input 'y=[[0], [4]]' --json --device cpu --no-fuse");
  EXPECT_EQ(result.json()["outputs"]["out"]["values"].dump(), R"([["inf"],[0.5]])");
  EXPECT_THAT(result.err, IsEmpty());
}

TEST_F(Command, RunFillsMissingInputsOnlyOnRequest) {
  expect_failure("run g.fw --input k=1", 1, "missing input x: f32[N, 2]");
  EXPECT_THAT(run("run g.fw --random --dim N=5").out, HasSubstr("y: f32[5, 2]"));
}

TEST_F(Command, ConvertsAnInputFileOnlyIfNothingIsLost) {
  save_npy(folder / "wide.npy", tensor({0.1, 2}, {1, 2}, f64));
  save_npy(folder / "whole.npy", tensor({3}, {}, f64));
  const Result result = run("run g.fw --input x=wide.npy --input k=whole.npy");
  EXPECT_EQ(result.status, 0);
  EXPECT_THAT(result.err, HasSubstr("wide.npy: converted input 'x' from f64 to f32\n"));
  EXPECT_THAT(result.err, HasSubstr("whole.npy: converted input 'k' from f64 to i32\n"));
  save_npy(folder / "odd.npy", tensor({16777217, 0}, {1, 2}, i64));
  expect_failure("run g.fw --input x=odd.npy --input k=1", 1,
                 "would change element 0 from 16777217 to 16777216");
  expect_failure("run g.fw --random --input k=1.5", 1, "must be i32");
}

TEST_F(Command, DumpEmitsEachForm) {
  const std::map<std::string, std::string> forms{
      {"cuda", "long long N"},         {"llvm", "define void"},         {"asm", ".text"},
      {"graph", "input x: f32[N, 2]"}, {"kernel", "phase outer [2*N]"}, {"dot", "digraph"}};
  for (const auto& [form, text] : forms)
    EXPECT_THAT(run("dump g.fw --emit " + form).out, HasSubstr(text));
}

TEST_F(Command, ExplainPrintsJson) {
  const nlohmann::json report =
      run("explain -e 'where(x > 0.5, pow(x, e) * x, x * 0.1)' --dim N=3 --json").json();
  ASSERT_EQ(report["kernels"].size(), 1U);
  EXPECT_EQ(report["kernels"][0]["name"], "where_pow_mul");
  EXPECT_EQ(report["kernels"][0]["ops"][0], "gt");
  EXPECT_EQ(report["kernels"][0]["bytes_read"], 24);
  EXPECT_EQ(report["kernels"][0]["bytes_written"], 12);
  EXPECT_EQ(report["library_calls"].dump(), "[]");
  EXPECT_EQ(report["temporary_bytes"], 0);
}

TEST_F(Command, BenchSetsFusedBesideUnfused) {
  const nlohmann::json report = run("bench -e 'exp(x) * 2 + 1' --dim N=64 --json").json();
  EXPECT_EQ(report["fused"]["kernels"], 1);
  EXPECT_EQ(report["unfused"]["kernels"], 3);
  EXPECT_EQ(report["unfused"]["bytes"], 3 * 2 * 64 * 4);
}

TEST_F(Command, CheckComparesResultsAndGradients) {
  const Result result = run("check g.fw");
  EXPECT_EQ(result.status, 0);
  EXPECT_THAT(result.out, HasSubstr("grad_x: agrees with the reference"));
  EXPECT_EQ(run("check -e 'tanh(x * 5)[::2]' --dim N=50000").status, 0);
  EXPECT_EQ(run("check -e 'exp(x) / sum(exp(x))' --dim N=50").status, 0);
  // Scaling up the last bit of exp makes a graph that no two implementations agree on.
  EXPECT_EQ(run("check -e 'sin(exp(x) * 1e9)' --dim N=1000").status, 1);
  EXPECT_EQ(run("check -e 'fourier(x) + wavelet(x)' --json").json()["errors"].size(), 2U);
}

TEST_F(Command, InfoDescribesTheMachine) {
  EXPECT_EQ(run("info --json").json()["vector_bits"], info().vector_bits);
  EXPECT_THAT(run("info").out, HasSubstr("LLVM"));
}

TEST_F(Command, FailuresExitWith1) {
  folder.write("bad.fw", "input x: f32[2]\ny = x +* 2\noutput y\n");
  folder.write("cut.npy", "\x93NUMPY\x01");
  expect_failure("run bad.fw --random", 1, "bad.fw:2:8: expected an expression");
  expect_failure("run absent.fw", 1, "absent.fw: cannot open");
  expect_failure("run g.fw --random --input x=cut.npy", 1, "cut.npy: the file is cut off");
  expect_failure("run g.fw --random --input 'x=[1, 2]'", 1, "must be f32[N, 2], but is f32[2]");
  expect_failure("run g.fw --random --input 'x=[[1, 2], [3]]'", 1, "differ in length");
  expect_failure("run g.fw --random --input 'x=[[1, 2]]' --dim N=3", 1, "which here is f32[3, 2]");
  expect_failure("run g.fw --random --input z=1", 1, "no such input");
  expect_failure("run g.fw --random --grad k", 1, "no gradient");
  expect_failure("run g.fw --random --device cuda", 1, "cuda:0 is unavailable");
}

TEST_F(Command, WrongUsageExitsWith2) {
  for (const char* arguments :
       {"", "run", "fly", "run g.fw --fast", "run g.fw -e x", "dump g.fw --emit java",
        "run g.fw --dim N", "run g.fw --dim N=-1", "run g.fw --device tpu"}) {
    expect_failure(arguments, 2, "--help");
  }
  EXPECT_EQ(run("--help").status, 0);
}

}  // namespace
}  // namespace fusewright::tests
