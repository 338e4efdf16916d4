#include "runtime/tensor/backend.h"

#include <atomic>
#include <mutex>

#include "codegen/cuda/emit.h"
#include "codegen/cuda/nvrtc.h"
#include "process/fail.h"
#include "process/fork.h"
#include "runtime/cuda/cublas/calls.h"
#include "runtime/cuda/faults.h"
#include "runtime/cuda/kernels.h"
#include "runtime/cuda/lifetimes.h"
#include "runtime/cuda/memory.h"
#include "runtime/cuda/replay.h"
#include "runtime/tensor/tensor_data.h"

namespace fusewright::detail {
namespace cuda {
namespace {

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(int index) : gpu_(Gpu::at(index)), architecture_(architecture_for(index)) {}

  void* allocate(std::int64_t bytes) const override { return cuda::allocate(gpu_, bytes); }

  void deallocate(void* block, std::int64_t bytes) const override {
    cuda::deallocate(gpu_, block, bytes);
  }

  void release_cached_memory() const override { cuda::release_cached_memory(gpu_); }

  void check_borrowed(const void* pointer, DType dtype, bool is_described) const override {
    if (on_device(pointer) % size_of(dtype) != 0)
      fail("borrow: a GPU cannot read {} at an address that is not a multiple of {}",
           name_of(dtype), size_of(dtype));
    if (is_described) return;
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
    gpu_.refuse_if_captured("copy to or from the CPU");
    gpu_.check(direction == Direction::from_host
                   ? driver().upload(on_device(target), source, bytes, stream)
                   : driver().download(target, on_device(source), bytes, stream),
               "copying");
    // The caller may read or free the host memory as soon as this returns.
    synchronize();
  }

  void synchronize() const override {
    const Gpu::Current current(gpu_);
    gpu_.refuse_if_captured("wait");
    wait_and_report(gpu_);
    release_finished(gpu_);
  }

  IndexFault* fault_record() const override { return cuda::fault_record(gpu_).get(); }

  void note_queued(const Queued& work) const override {
    const Gpu::Current current(gpu_);
    std::vector<const Tensor*> used;
    used.reserve(work.read.size() + work.written.size());
    for (const Argument& argument : work.read) {
      if (argument.tensor != nullptr) used.push_back(argument.tensor);
    }
    pass_on_faults(gpu_, used, work.written, work.checks_indices);
    for (const Tensor& tensor : work.written) used.push_back(&tensor);
    if (gpu_.captured_graph() == nullptr) return keep_owners(gpu_, used);
    // The graph writes them at times that nothing counts.
    for (const Tensor& tensor : work.written) tensor.mutable_data();
    std::vector<std::shared_ptr<const void>> kept{work.code};
    if (work.checks_indices) kept.push_back(cuda::fault_record(gpu_));
    for (const Tensor* tensor : used) {
      const TensorData& data = TensorData::of(*tensor);
      std::optional<Allocation>& memory = data.storage->owned;
      kept.insert(kept.end(), {data.owner, memory ? memory->share() : nullptr});
    }
    keep_with_graph(gpu_, std::make_shared<decltype(kept)>(std::move(kept)));
  }

  void keep_for_queued_work(std::shared_ptr<const void> kept) const override {
    const Gpu::Current current(gpu_);
    keep_until_done(gpu_, std::move(kept));
  }

  std::unique_ptr<Replay> make_replay() const override { return cuda::make_replay(gpu_); }

  double time(const std::function<void()>& work) const override {
    const auto mark = [&] {
      const Gpu::Current current(gpu_);
      gpu_.refuse_if_captured("time work");
      return gpu_.record(gpu_.stream(), 0);
    };
    const Gpu::Owned start = mark();
    work();
    const Gpu::Owned stop = mark();
    const Gpu::Current current(gpu_);
    gpu_.check(driver().synchronize_event(stop.get()), "the timed work");
    float milliseconds = 0;
    gpu_.check(driver().milliseconds_between(&milliseconds, start.get(), stop.get()), "timing");
    return milliseconds / 1e3;
  }

  Target target(const JitOptions& /*options*/) const override { return gpu_target; }

  std::string code_key(const JitOptions& /*options*/) const override {
    return architecture_ + " " + nvrtc_id();
  }

  std::string compile(const Step& step, const JitOptions& /*options*/) const override {
    return cuda::compile(emit_source({&step, 1}), architecture_).image_for(architecture_);
  }

  std::shared_ptr<const LoadedKernel> load(const Step& step, const std::string& image,
                                           const JitOptions& /*options*/) const override {
    return load_kernel(gpu_, step, image);
  }

  std::shared_ptr<const LoadedKernel> prepare(const LibraryCall& call, int /*threads*/,
                                              const JitOptions& options) const override {
    return call.op == Op::matmul ? prepare_matmul(gpu_, call, options.tf32)
                                 : prepare_elimination(gpu_, call, architecture_);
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

namespace fusewright {

Device Device::cuda(int index) {
  const std::string obstacle = detail::cuda::why_unavailable(index);
  if (!obstacle.empty()) detail::fail("cuda:{} is unavailable: {}", index, obstacle);
  return {Kind::cuda, index};
}

}  // namespace fusewright
