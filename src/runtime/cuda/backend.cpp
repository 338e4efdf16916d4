#include "runtime/backend.h"

#include <atomic>
#include <bit>
#include <mutex>

#include "codegen/cuda/emit.h"
#include "codegen/cuda/nvrtc.h"
#include "graph/fail.h"
#include "runtime/cuda/gpu.h"

namespace fusewright::detail {
namespace cuda {
namespace {

constexpr std::int64_t max_blocks = (std::int64_t{1} << 31) - 1;

DevicePointer on_device(const void* address) { return reinterpret_cast<DevicePointer>(address); }

class CudaKernel final : public LoadedKernel {
 public:
  CudaKernel(const Gpu& gpu, const Kernel& kernel, const std::string& image)
      : gpu_(gpu), size_count_(kernel.sizes.size()), module_(nullptr, Unload{gpu}) {
    const Gpu::Current current(gpu);
    Handle module = nullptr;
    gpu.check(driver().load_module(&module, image.c_str()), "loading " + kernel.name);
    module_.reset(module);
    for (std::size_t i = 0; i < kernel.phases.size(); ++i) {
      Function& function = phases_.emplace_back(
          Function{nullptr, kernel.phases[i].schedule, "launching " + function_name(kernel, i)});
      gpu.check(driver().find_function(&function.handle, module, function_name(kernel, i).c_str()),
                "loading " + kernel.name);
    }
    for (const Buffer& buffer : kernel.buffers)
      by_value_.push_back(buffer.role == Buffer::Role::number);
  }

  void launch(const Launch& launch, void* const* buffers,
              const std::int64_t* sizes) const override {
    const Function& function = phases_[launch.phase];
    const std::int64_t blocks =
        ceil_div(launch.tasks, function.schedule.block_threads / function.schedule.threads_per_row);
    if (blocks > max_blocks)
      fail("cuda:{}: {} needs {} blocks, which is more than CUDA allows", gpu_.index(),
           function.doing, blocks);
    // The driver takes the address of each parameter.
    std::vector<const void*> parameters;
    parameters.reserve(by_value_.size() + size_count_);
    for (std::size_t i = 0; i < by_value_.size(); ++i)
      parameters.push_back(by_value_[i] ? buffers[i] : static_cast<const void*>(&buffers[i]));
    for (std::size_t i = 0; i < size_count_; ++i) parameters.push_back(&sizes[i]);
    const Gpu::Current current(gpu_);
    gpu_.check(driver().launch(function.handle, blocks, 1, 1, function.schedule.block_threads, 1, 1,
                               0, gpu_.stream(), const_cast<void**>(parameters.data()), nullptr),
               function.doing);
  }

 private:
  struct Function {
    Handle handle;
    Schedule schedule;
    std::string doing;
  };
  struct Unload {
    const Gpu& gpu;
    void operator()(Handle module) const {
      const Gpu::Current current(gpu);
      // A launch from it may still be queued, on any stream.
      driver().synchronize_context();
      driver().unload_module(module);
    }
  };

  const Gpu& gpu_;
  std::size_t size_count_;
  std::unique_ptr<void, Unload> module_;
  std::vector<Function> phases_;
  std::vector<bool> by_value_;
};

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(int index) : gpu_(Gpu::at(index)), architecture_(architecture_for(index)) {}

  void* allocate(std::int64_t bytes) const override {
    // The driver refuses to allocate nothing.
    if (bytes == 0) return nullptr;
    const Gpu::Current current(gpu_);
    DevicePointer block = 0;
    const auto attempt = [&] {
      return gpu_.pool() != nullptr
                 ? driver().allocate_from_pool(&block, bytes, gpu_.pool(), gpu_.stream())
                 : driver().allocate(&block, bytes);
    };
    Result result = attempt();
    if (result == out_of_memory) {
      release_cached_memory();
      result = attempt();
    }
    if (result == out_of_memory)
      fail("out of memory: could not allocate {} bytes on cuda:{}", bytes, gpu_.index());
    gpu_.check(result, "allocating memory");
    return std::bit_cast<void*>(block);
  }

  void deallocate(void* block, std::int64_t /*bytes*/) const override {
    if (block == nullptr) return;
    const Gpu::Current current(gpu_);
    if (gpu_.pool() != nullptr) {
      driver().free_to_pool(on_device(block), gpu_.stream());
    } else {
      driver().synchronize_context();
      driver().free(on_device(block));
    }
  }

  void release_cached_memory() const override {
    const Gpu::Current current(gpu_);
    // Memory is only free once the work ahead of its release has run.
    gpu_.check(driver().synchronize_context(), "earlier work");
    if (gpu_.pool() != nullptr)
      gpu_.check(driver().trim_pool(gpu_.pool(), 0), "trimming the memory pool");
  }

  void check_borrowed(const void* pointer, DType dtype) const override {
    if (on_device(pointer) % size_of(dtype) != 0)
      fail("borrow: a GPU cannot read {} at an address that is not a multiple of {}",
           name_of(dtype), size_of(dtype));
    const Gpu::Current current(gpu_);
    int owner = -1;
    if (driver().pointer_attribute(&owner, pointer_device_ordinal, on_device(pointer)) != 0 ||
        owner != gpu_.index()) {
      fail("borrow: the pointer is not memory of cuda:{}", gpu_.index());
    }
  }

  void copy(void* target, const void* source, std::int64_t bytes,
            Direction direction) const override {
    const Gpu::Current current(gpu_);
    const Handle stream = gpu_.stream();
    if (direction == Direction::within)
      return gpu_.check(driver().copy(on_device(target), on_device(source), bytes, stream),
                        "copying");
    gpu_.check(direction == Direction::from_host
                   ? driver().upload(on_device(target), source, bytes, stream)
                   : driver().download(target, on_device(source), bytes, stream),
               "copying");
    // The caller may read or free the host memory as soon as this returns.
    synchronize();
  }

  void synchronize() const override {
    const Gpu::Current current(gpu_);
    gpu_.check(driver().synchronize_stream(gpu_.stream()), "earlier work");
  }

  double time(const std::function<void()>& work) const override {
    const Gpu::Current current(gpu_);
    const Gpu::Event start = gpu_.record(gpu_.stream(), 0);
    work();
    const Gpu::Event stop = gpu_.record(gpu_.stream(), 0);
    gpu_.check(driver().synchronize_event(stop.get()), "the timed work");
    float milliseconds = 0;
    gpu_.check(driver().milliseconds_between(&milliseconds, start.get(), stop.get()), "timing");
    return milliseconds / 1e3;
  }

  Target target(const JitOptions& /*options*/) const override { return {.is_gpu = true}; }

  std::string code_key(const JitOptions& /*options*/) const override {
    return fmt::format("cuda:{}", gpu_.index());
  }

  std::shared_ptr<const LoadedKernel> load(const Kernel& kernel,
                                           const JitOptions& /*options*/) const override {
    const Binary binary = compile(emit_source({&kernel, 1}), architecture_);
    return std::make_shared<CudaKernel>(
        gpu_, kernel, architecture_.starts_with("sm_") ? binary.cubin : binary.ptx);
  }

 private:
  const Gpu& gpu_;
  std::string architecture_;
};

}  // namespace
}  // namespace cuda

const Backend& cuda_backend(int index) {
  struct Slot {
    std::atomic<const Backend*> backend{nullptr};
    std::mutex mutex;
  };
  // Never destroyed, since tensors may be freed during static destruction.
  static Slot* const slots = new Slot[cuda::driver().device_count];
  Slot& slot = slots[index];
  if (slot.backend == nullptr) {
    const std::scoped_lock lock(slot.mutex);
    if (slot.backend == nullptr) slot.backend = new cuda::CudaBackend(index);
  }
  return *slot.backend;
}

}  // namespace fusewright::detail
