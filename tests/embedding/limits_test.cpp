// Memory: what is kept, what happens when it runs out, and files that ask for too much.

#include <fmt/format.h>
#include <malloc.h>
#include <sys/resource.h>

#include <fstream>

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
