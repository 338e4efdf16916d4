#include "codegen/cuda/nvrtc.h"
#include "runtime/cuda/gpu.h"
#include "support/gpu.h"

namespace fusewright::tests {
namespace {

using detail::cuda::driver;
using detail::cuda::Gpu;

class Simulator : public SimulatorTest {
 protected:
  /// Queues `body` as a kernel of 64 threads a block, with `t` as the thread's index.
  int launch(const std::string& body, const Tensor& data, unsigned blocks = 1,
             const std::string& arch = "sm_90") const {
    const std::string source =
        "extern \"C\" __global__ void test(float* data) { __shared__ volatile float tile[2048]; "
        "const int t = threadIdx.x; " +
        body + " }";
    const Gpu::Current current(Gpu::at(0));
    void* module = nullptr;
    void* function = nullptr;
    if (const int result =
            driver().load_module(&module, detail::cuda::compile(source, arch).cubin.data()))
      return result;
    driver().find_function(&function, module, "test");
    const void* pointer = data.data();
    std::array<void*, 1> parameters{static_cast<void*>(&pointer)};
    return driver().launch(function, blocks, 1, 1, 64, 1, 1, 0, nullptr, parameters.data(),
                           nullptr);
  }

  std::string fault_of(const std::string& body, unsigned blocks = 1) const {
    const Tensor data = filled({64}, 1);
    EXPECT_EQ(launch(body, data, blocks), 0);
    error_of([&] { gpu.synchronize(); });
    return std::exchange(control->fault, "");
  }
};

TEST_F(Simulator, RunsACorrectKernel) {
  const Tensor data = filled({64}, 0);
  launch("tile[t] = t; __syncthreads(); data[t] = tile[63 - t] + __shfl_xor_sync(~0u, t, 1);",
         data);
  const std::vector<float> values = data.to_vector<float>();
  for (int t = 0; t < 64; ++t) EXPECT_EQ(values[t], 63 - t + (t ^ 1));
}

TEST_F(Simulator, CatchesAnAccessOutOfBounds) {
  EXPECT_THAT(fault_of("if (t == 63) data[0] = data[t + 1];"), HasSubstr("out of bounds"));
  EXPECT_THAT(fault_of("data[t - 1] = 0;"), HasSubstr("out of bounds"));
  EXPECT_THAT(fault_of("tile[t * 33] = 0;"), HasSubstr("out of bounds"));
}

TEST_F(Simulator, CatchesAMisalignedAccess) {
  EXPECT_THAT(fault_of("if (t == 1) *reinterpret_cast<double*>(data + t) = 1;"),
              HasSubstr("misaligned"));
}

TEST_F(Simulator, CatchesRacesInSharedMemory) {
  EXPECT_THAT(fault_of("tile[t] = 1; data[t] = tile[63 - t];"), HasSubstr("race"));
  EXPECT_THAT(fault_of("tile[t / 2] = t;"), HasSubstr("race"));
  EXPECT_THAT(
      fault_of("tile[t] = 1; __syncthreads(); data[t] = tile[0]; if (t == 63) tile[0] = 2;"),
      HasSubstr("race"));
}

TEST_F(Simulator, CatchesRacesInGlobalMemory) {
  EXPECT_THAT(fault_of("data[t] = blockIdx.x;", 2), HasSubstr("race"));
  EXPECT_THAT(fault_of("if (t > 0) data[t] = data[t - 1];"), HasSubstr("race"));
  EXPECT_THAT(fault_of("if (t < 63) data[t] = data[t + 1];"), HasSubstr("race"));
}

TEST_F(Simulator, CatchesDivergenceAtABarrierOrAShuffle) {
  EXPECT_THAT(fault_of("if (t < 40) __syncthreads(); data[t] = 0;"),
              HasSubstr("divergent barrier"));
  EXPECT_THAT(fault_of("if (t % 2 == 0) data[t] = __shfl_xor_sync(~0u, data[t], 2);"),
              HasSubstr("divergent shuffle"));
}

TEST_F(Simulator, ShowsASkippedSynchronisation) {
  const Tensor data = filled({64}, 0);
  launch("data[t] = 7;", data);
  float first = -1;
  const Gpu::Current current(Gpu::at(0));
  driver().download(&first, reinterpret_cast<std::uintptr_t>(data.data()), sizeof first, nullptr);
  EXPECT_EQ(first, -1);
  driver().synchronize_stream(nullptr);
  EXPECT_EQ(first, 7);
}

TEST_F(Simulator, PoisonsFreshMemoryAndHidesItFromTheHost) {
  const Tensor fresh = Tensor::empty({2}, f32, gpu);
  EXPECT_THAT(fresh, has_values({nan, nan}));
  EXPECT_DEATH(std::printf("%f", *fresh.data<float>()), "");
}

TEST_F(Simulator, RefusesWhatADriverWould) {
  const Tensor data = filled({64}, 0);
  EXPECT_THAT(driver().describe(launch("", data, 0)), HasSubstr("INVALID_VALUE"));
  EXPECT_THAT(driver().describe(launch("", data, 1, "sm_80")), HasSubstr("NO_BINARY_FOR_GPU"));
  EXPECT_THAT(driver().describe(launch("atomicAdd(data, 1);", data)), HasSubstr("INVALID_PTX"));
  EXPECT_THAT(driver().describe(driver().synchronize_stream(nullptr)),
              HasSubstr("INVALID_CONTEXT"));
  const Gpu::Current current(Gpu::at(0));
  detail::cuda::DevicePointer pointer = 0;
  EXPECT_THAT(driver().describe(driver().allocate(&pointer, 0)), HasSubstr("INVALID_VALUE"));
}

TEST_F(Simulator, CountsBytesSectorsAndBankConflicts) {
  const Tensor data = filled({2048}, 0);
  const simulator::Counters dense = count([&] { launch("tile[t] = 1; data[t] = 1;", data); });
  const simulator::Counters sparse =
      count([&] { launch("tile[t * 32] = 1; data[t * 32] = 1;", data); });
  EXPECT_EQ(std::tuple(dense.bytes, dense.requests, dense.sectors, dense.bank_conflicts),
            std::tuple(256, 2, 8, 0));
  EXPECT_EQ(std::tuple(sparse.bytes, sparse.requests, sparse.sectors, sparse.bank_conflicts),
            std::tuple(256, 2, 64, 62));
}

}  // namespace
}  // namespace fusewright::tests
