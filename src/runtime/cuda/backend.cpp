#include "runtime/backend.h"

#include <atomic>
#include <bit>
#include <mutex>

#include "codegen/cuda/emit.h"
#include "codegen/cuda/nvrtc.h"
#include "graph/fail.h"
#include "process/fork.h"
#include "runtime/cuda/cublas.h"
#include "runtime/cuda/kernels.h"

namespace fusewright::detail {
namespace cuda {
namespace {

DevicePointer on_device(const void* address) { return reinterpret_cast<DevicePointer>(address); }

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
    queue_copy(target, source, bytes, direction);
    // The caller may read or free the host memory as soon as this returns.
    if (direction != Direction::within) synchronize();
  }

  void synchronize() const override {
    const Gpu::Current current(gpu_);
    IndexFault* record = fault_record_.load();
    IndexFault fault;
    const auto wait_and_read = [&] {
      if (record != nullptr) queue_copy(&fault, record, sizeof fault, Direction::to_host);
      wait();
    };
    wait_and_read();
    if (fault.operation == 0) return;
    // A kernel on another stream may be halfway through writing it.
    gpu_.check(driver().synchronize_context(), "earlier work");
    wait_and_read();
    clear(record);
    if (fault.operation != 0) throw_index_error(fault);
  }

  IndexFault* fault_record() const override {
    std::call_once(allocating_record_, [&] {
      auto* record = static_cast<IndexFault*>(allocate(sizeof(IndexFault)));
      clear(record);
      fault_record_ = record;
    });
    return fault_record_;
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

  Target target(const JitOptions& /*options*/) const override {
    return {.is_gpu = true, .has_library = true};
  }

  std::string code_key(const JitOptions& /*options*/) const override {
    return architecture_ + " " + nvrtc_id();
  }

  std::string compile(const Kernel& kernel, const JitOptions& /*options*/) const override {
    const Binary binary = cuda::compile(emit_source({&kernel, 1}), architecture_);
    return architecture_.starts_with("sm_") ? binary.cubin : binary.ptx;
  }

  std::shared_ptr<const LoadedKernel> load(const Kernel& kernel, const std::string& image,
                                           const JitOptions& /*options*/) const override {
    return load_kernel(gpu_, kernel, image);
  }

  std::shared_ptr<const LoadedKernel> prepare(const LibraryCall& call,
                                              int /*threads*/) const override {
    return prepare_matmul(gpu_, call);
  }

 private:
  void queue_copy(void* target, const void* source, std::int64_t bytes, Direction direction) const {
    const Gpu::Current current(gpu_);
    const Handle stream = gpu_.stream();
    if (direction == Direction::within)
      return gpu_.check(driver().copy(on_device(target), on_device(source), bytes, stream),
                        "copying");
    gpu_.check(direction == Direction::from_host
                   ? driver().upload(on_device(target), source, bytes, stream)
                   : driver().download(target, on_device(source), bytes, stream),
               "copying");
  }

  void wait() const {
    const Gpu::Current current(gpu_);
    gpu_.check(driver().synchronize_stream(gpu_.stream()), "earlier work");
  }

  void clear(IndexFault* record) const {
    const IndexFault none;
    queue_copy(record, &none, sizeof none, Direction::from_host);
    wait();
  }

  const Gpu& gpu_;
  std::string architecture_;
  /// Null until a kernel that checks indices is loaded, which spares other programs the download.
  mutable std::atomic<IndexFault*> fault_record_{nullptr};
  mutable std::once_flag allocating_record_;
};

}  // namespace
}  // namespace cuda

const Backend& cuda_backend(int index) {
  struct Slot {
    std::atomic<const Backend*> backend{nullptr};
    Mutex mutex;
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
