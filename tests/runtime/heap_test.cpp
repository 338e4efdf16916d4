#include <cstdlib>

#include "support/engines.h"

namespace {

thread_local std::int64_t allocations = 0;

}  // namespace

// Every tensor has a part that comes from here, so this counts those too.
void* operator new(std::size_t bytes) {
  ++allocations;
  void* block = std::malloc(std::max<std::size_t>(bytes, 1));
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(std::max<std::size_t>(bytes, 1));
}

void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, std::size_t /*bytes*/) noexcept { std::free(block); }

namespace fusewright::tests {
namespace {

TEST(Heap, IsNotUsedByARepeatedCallThatIsGivenItsOutputs) {
  const auto f = jit([](Value x, Value e, Value scale) {
    const Value y = where(x > 0.5, pow(x, e) * x, x * scale);
    return std::vector{y, softmax(y), sum(y)};
  });
  const Tensor x = random_tensor({16});
  const std::vector<Tensor> outputs = f(x, x, 0.1);
  f.into(outputs, x, x, 0.1);
  const std::int64_t before = allocations;
  f.into(outputs, x, x, 0.2);
  EXPECT_EQ(allocations, before);
  f(x, x, 0.2);
  EXPECT_GT(allocations, before);
}

}  // namespace
}  // namespace fusewright::tests
