// What a host's threads, its forks and its exit do to the library.

#include <sys/wait.h>

#include <atomic>
#include <latch>
#include <thread>

#include "support/gpu.h"

namespace fusewright::tests {
namespace {

void on_eight_threads(const std::function<void(int)>& work) {
  std::latch start(8);
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (int i = 0; i < 8; ++i)
    threads.emplace_back([&, i] {
      start.arrive_and_wait();
      work(i);
    });
}

/// Large enough for two threads. Its softmax sums to the number of rows.
Tensor rows_of(std::int64_t count) { return Tensor::full({count, 512}, 3); }

Value total_of_softmax(const Value& x) { return sum(softmax(x)); }

/// The child's exit status, or -1 if it hung or crashed.
int status_of_child(const std::function<bool()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(work() ? 0 : 1);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

TEST(EightThreads, ShareAFunctionFromItsFirstCall) {
  const Tensor scale = Tensor::full({512}, 1).clone();
  const auto f =
      jit([&](Value x) { return total_of_softmax(x * exp(Value(scale) - 1)); }, {.threads = 2});
  on_eight_threads([&](int thread) {
    for (int round = 0; round < 12; ++round) {
      const std::int64_t rows = 64 + (thread + round) % 3;
      EXPECT_EQ(f(rows_of(rows)).item<std::int64_t>(), rows);
      const auto [total, backward] = f.vjp(rows_of(rows));
      EXPECT_EQ(backward(Tensor::full({}, 1)).front().shape(), (Sizes{rows, 512}));
      if (thread == 0) clear_caches();
    }
  });
}

TEST(EightThreads, ShareALoadedProgramFromItsFirstRun) {
  const ScratchFolder folder;
  const nn::Linear layer(512, 32);
  trace(layer, {{"x", f32, {"N", 512}}}).save(folder / "layer.safetensors");
  const std::vector<float> row = load(folder / "layer.safetensors")
                                     .with_options({.reference = true})
                                     .run({rows_of(1)})[0]
                                     .to_vector<float>();
  const Program program = load(folder / "layer.safetensors");
  on_eight_threads([&](int thread) {
    for (int round = 0; round < 12; ++round)
      EXPECT_NEAR(program.run({rows_of(60 + thread)})[0].to_vector<float>().back(), row.back(),
                  1e-4);
  });
}

TEST(Fork, LeavesAChildThatWorksWhateverOtherThreadsWereDoing) {
  const auto shared = jit(total_of_softmax, {.threads = 2});
  shared(rows_of(512));
  std::atomic<bool> stops{false};
  const std::jthread compiling([&] {
    for (int i = 0; !stops; ++i) jit([i](Value x) { return sin(x) + i; })(rows_of(1));
  });
  const std::jthread calling([&] {
    while (!stops) shared(rows_of(32));
  });
  for (int i = 0; i < 20; ++i) {
    EXPECT_EQ(status_of_child([&] {
                const auto fresh = jit([](Value x) { return max(x) + total_of_softmax(x); });
                return shared(rows_of(512)).item<int>() == 512 &&
                       fresh(rows_of(512)).item<int>() == 515;
              }),
              0);
  }
  stops = true;
}

TEST(Fork, DoesNotWaitForATraceWhichTheChildThenMakesItself) {
  std::latch is_tracing(1);
  std::latch has_forked(1);
  const pid_t parent = getpid();
  const auto f = jit([&](Value x) {
    if (getpid() == parent) {
      is_tracing.count_down();
      has_forked.wait();
    }
    return sum(x);
  });
  const std::jthread tracing([&] { f(rows_of(1)); });
  is_tracing.wait();
  EXPECT_EQ(status_of_child([&] { return f(rows_of(1)).item<int>() == 1536; }), 0);
  has_forked.count_down();
}

using CudaFork = GpuTest;

TEST_F(CudaFork, MakesTheChildThrowAndLeavesTheParentWorking) {
  const auto f = jit(total_of_softmax);
  Tensor x = rows_of(4).to(gpu);
  const Tensor y = f(x);
  EXPECT_EQ(status_of_child([&] {
              const auto refuses = [](const std::function<void()>& work) {
                return error_of(work).find("child of fork") != std::string::npos;
              };
              const bool all_refuse = refuses([&] { f(x); }) && refuses([&] { f.into({y}, x); }) &&
                                      refuses([&] { y.item<int>(); }) &&
                                      refuses([] { Device::cuda(); });
              x = rows_of(4);
              clear_caches();
              return all_refuse && Device::best() == Device::cpu() && f(x).item<int>() == 4;
            }),
            0);
  EXPECT_EQ(y.item<int>(), 4);
}

/// It is made before anything in the library, and so is destroyed after it.
struct LateCaller {
  Function<Tensor(Tensor)> kept;
  bool is_armed = false;

  ~LateCaller() {
    if (!is_armed) return;
    try {
      std::fprintf(stderr, "got %d and %d\n", kept(rows_of(32)).item<int>(),
                   parse_expression("sum(softmax(atan(x) @ transpose(x)))", {"N", 512})
                       .run({rows_of(64)})[0]
                       .item<int>());
    } catch (const std::exception& error) {
      std::fputs(error.what(), stderr);
    }
  }
} late_caller;

TEST(StaticDestruction, CanStillCallOldAndNewFunctions) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto arm_and_exit = [] {
    late_caller.kept = jit([](Value x) { return total_of_softmax(matmul(x, transpose(x))); });
    late_caller.kept(rows_of(32));
    late_caller.is_armed = true;
    std::exit(0);
  };
  EXPECT_EXIT(arm_and_exit(), ::testing::ExitedWithCode(0), "got 32 and 64");
  EXPECT_EXIT(std::thread(arm_and_exit).join(), ::testing::ExitedWithCode(0), "got 32 and 64");
}

}  // namespace
}  // namespace fusewright::tests
