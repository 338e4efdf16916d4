// Memory: what is kept, what happens when it runs out, and files that ask for too much.

#include <fmt/format.h>
#include <malloc.h>
#include <sys/resource.h>

#include <fstream>
#include <numeric>
#include <thread>

#include "support/engines.h"

namespace fusewright::tests {
namespace {

/// Of the address space, and of what is resident.
std::pair<std::int64_t, std::int64_t> bytes_in_use() {
  std::int64_t mapped = 0;
  std::int64_t resident = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident;
  return {mapped * sysconf(_SC_PAGESIZE), resident * sysconf(_SC_PAGESIZE)};
}

/// In a new process that may take 3 GiB more, and a minute of the processor's time.
void expect_refusal(const std::function<void()>& work, const std::string& message) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto capped = [&] {
    const rlim_t bytes = bytes_in_use().first + (rlim_t{3} << 30);
    for (const auto& [resource, most] : {std::pair(RLIMIT_AS, bytes), {RLIMIT_CPU, 60}}) {
      const rlimit limit{most, most};
      setrlimit(resource, &limit);
    }
    std::fputs(error_of(work).c_str(), stderr);
    _exit(parse_expression("x + 1").run({tensor({1})})[0].item<int>());
  };
  EXPECT_EXIT(capped(), ::testing::ExitedWithCode(2), message);
}

std::string repeated(const std::string& text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) all += text;
  return all;
}

void expect_refusal_of(const std::string& graph, const std::string& message) {
  expect_refusal([&] { parse_graph(graph); }, message);
}

TEST(Capped, RunningOutOfMemoryThrowsAndTheNextCallWorks) {
  expect_refusal([] { parse_expression("x[:, None] * x").run({Tensor::zeros({40'000})}); },
                 "out of memory");
  expect_refusal([] { parse_expression("sort(x[:, None] * x)[0]").run({Tensor::zeros({40'000})}); },
                 "out of memory");
}

/// Calls `is_right` with only so much memory left, and again with plenty.
[[noreturn]] void call_with_spare(const std::function<bool()>& is_right, std::int64_t bytes) {
  rlimit limit{};
  getrlimit(RLIMIT_AS, &limit);
  const rlimit tight{static_cast<rlim_t>(bytes_in_use().first + bytes), limit.rlim_max};

  setrlimit(RLIMIT_AS, &tight);
  try {
    if (!is_right()) _exit(3);
  } catch (const std::bad_alloc&) {
    std::fputs("out of memory", stderr);
  } catch (const Error& error) {
    if (!std::string_view(error.what()).starts_with("out of memory")) throw;
  }
  setrlimit(RLIMIT_AS, &limit);
  _exit(is_right() ? 0 : 4);
}

std::function<bool()> gives_512(const std::string& expression, int threads) {
  return [program = parse_expression(expression, {512, 512}).with_options({.threads = threads}),
          x = Tensor::full({512, 512}, 1)] { return program.run({x})[0].item<int>() == 512; };
}

void expect_survival(const std::function<std::function<bool()>()>& prepare,
                     const std::vector<std::int64_t>& spare_mebibytes) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  for (const std::int64_t spare : spare_mebibytes)
    EXPECT_EXIT(call_with_spare(prepare(), spare << 20), ::testing::ExitedWithCode(0), "")
        << "with " << spare << " MiB";
}

void expect_each_library_to_survive(const std::vector<std::int64_t>& spare_mebibytes) {
  for (const char* expression :
       {"max(sum(exp(x - 1), 0))", "max(x @ x)", "max(conv1d(x[None], x[..., None]))"}) {
    SCOPED_TRACE(expression);
    expect_survival([&] { return gives_512(expression, 4); }, spare_mebibytes);
  }
}

TEST(Capped, NeitherACompilerNorAThreadEndsTheProcessWhenMemoryIsShort) {
  // From 88 on, the threads' stacks and some of their heaps would leave next to nothing.
  expect_each_library_to_survive(
      {0, 1, 2, 4, 8, 16, 32, 36, 40, 48, 56, 60, 64, 80, 88, 92, 96, 156, 160, 224, 320});
}

TEST(LongCapped, NoAmountOfSpareMemoryEndsTheProcess) {
  std::vector<std::int64_t> amounts(320);
  std::iota(amounts.begin(), amounts.end(), 0);
  expect_each_library_to_survive(amounts);
}

TEST(Capped, NorDoesALargeKernel) {
  const std::string graph = "input x: f32[N, 47]; input e: f32[N, 47]; y = x\n" +
                            repeated("y = softmax(pow(y, e)) + x\n", 40) +
                            "d = grad(y, x); top = max(y); output top, d";
  const auto prepare = [&] {
    return [program = parse_graph(graph).with_options({.threads = 1}),
            x = Tensor::full({100, 47}, 2)] { return program.run({x, x})[0].item<int>() == 2; };
  };
  expect_survival(prepare, {60, 75});
}

TEST(Capped, NorDoThreadsWithLargeStacksOrATeamThatGrowsBack) {
  const std::string expression = "max(exp(x - 1) * 512 + sin(x - 1))";
  const auto shrink = [&] {
    auto wide = gives_512(expression, 16);
    wide();
    gives_512(expression, 2)();
    // The other threads end in their own time.
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    return wide;
  };
  expect_survival(shrink, {40});
  setenv("OMP_STACKSIZE", "256 M", 1);
  expect_survival([&] { return gives_512(expression, 4); }, {400});
  unsetenv("OMP_STACKSIZE");
}

TEST(Capped, WeightFilesWithTooLongAHeaderAreRefused) {
  const ScratchFolder folder;
  const auto sparse = [&](const std::string& name, const std::string& start) {
    std::filesystem::resize_file(folder.write(name, start), std::uintmax_t{3} << 30);
    return folder / name;
  };
  using namespace std::string_literals;
  expect_refusal([&] { load(sparse("a.safetensors", "\0\0\0\x10\0\0\0\0{"s)); }, "limit of 100 MB");
  expect_refusal([&] { load_npy(sparse("a.npy", "\x93NUMPY\2\0\0\0\0\x10"s)); }, "limit of 1 MiB");
  expect_refusal([&] { load(sparse("a.onnx", "")); }, "limit of 2 GiB|FUSEWRIGHT_ONNX=OFF");
}

TEST(Capped, AGraphFileThatIsTooLongOrEndlessIsRefused) {
  expect_refusal([] { parse_graph(std::string(33 << 20, ';')); }, "limit of 32 MiB");
  expect_refusal([] { load("/dev/zero"); }, "limit of 32 MiB");
}

TEST(Capped, DeepNestingAndTooManyAxesAreRefused) {
  expect_refusal_of("y = " + std::string(1'000'000, '('), "nest only 200 deep");
  expect_refusal_of("input x: f32[" + repeated("1, ", 100'000) + "]", "limit of 32");
}

TEST(Capped, AShortFileThatAsksForAHugeGraphIsRefused) {
  expect_refusal_of("input x: f32[1000000]\n" + repeated("x = concat(split(x, 1000000))\n", 40),
                    "limit of 4000000");
}

TEST(Capped, SizesThatMultiplyOutOfHandAreRefused) {
  std::string axes;
  for (int i = 0; i < 32; ++i) axes += fmt::format("N{} + 1, ", i);
  expect_refusal_of("input x: f32[" + axes + "]; y = flatten(x); output y",
                    "more terms than the limit");
  expect_refusal_of("input x: f32[N]\n" + repeated("x = flatten(x[:, None] * x)\n", 50),
                    "more factors than the limit");
}

/// The growth over `count` functions, once as many as the cache holds have been made and dropped.
void expect_flat_memory(int count) {
  const Tensor x = tensor({1});
  const auto make_and_drop = [&](int first, int end) {
    for (int i = first; i < end; ++i)
      ASSERT_EQ(jit([i](Value v) { return v + i; })(x).item<int>(), i + 1);
  };
  const int warm = static_cast<int>(info().max_cached_kernels) + 100;
  make_and_drop(0, warm);
  const auto [mapped, resident] = bytes_in_use();
  const std::size_t heap = mallinfo2().uordblks;
  make_and_drop(warm, warm + count);
  EXPECT_LT(mallinfo2().uordblks, heap + (256 << 10));
  EXPECT_LT(bytes_in_use().first, mapped + (2 << 20));
  EXPECT_LT(bytes_in_use().second, resident + (2 << 20));
}

TEST(Residence, StaysFlatOverThousandsOfFunctions) { expect_flat_memory(2000); }

TEST(LongResidence, StaysFlatOverTenThousandFunctions) { expect_flat_memory(10'000); }

}  // namespace
}  // namespace fusewright::tests
