#include "runtime/tensor/backend.h"

#include <omp.h>

#include <chrono>
#include <cstring>

#include "codegen/cpu/compiler.h"
#include "process/environment.h"
#include "process/float_mode.h"
#include "process/interrupt.h"
#include "process/spare_memory.h"
#include "process/threads.h"
#include "runtime/cpu/allocator.h"
#include "runtime/cpu/eigen/matrices.h"
#include "runtime/cpu/onednn/library.h"
#include "runtime/cpu/sort.h"

namespace fusewright::detail {
namespace {

void require_spare_memory() {
  constexpr std::size_t enough_for_large_kernels = std::size_t{256} << 20;
  if (!has_spare_memory(enough_for_large_kernels)) release_cached_host_memory();
  const MemoryClaim margin(0);
}

class CpuKernel final : public LoadedKernel {
 public:
  explicit CpuKernel(cpu::Code code) : code_(std::move(code)) {}

  void launch(const BoundLaunch& launch, void* const* buffers) const override {
    const DefaultFloatMode inherited;
    const auto run_share = [&](std::int64_t thread, std::int64_t threads) {
      code_.phases[launch.phase](buffers, launch.sizes.data(), launch.tasks * thread / threads,
                                 launch.tasks * (thread + 1) / threads);
    };
    const int threads = usable_threads(launch.threads);
    if (threads == 1) return run_share(0, 1);
#pragma omp parallel num_threads(threads)
    {
      const DefaultFloatMode mode;
      run_share(omp_get_thread_num(), omp_get_num_threads());
    }
  }

 private:
  cpu::Code code_;
};

/// A kernel of loops, which may run for ever.
class StoppableKernel final : public LoadedKernel {
 public:
  explicit StoppableKernel(cpu::Code code) : code_(std::move(code)) {}

  void launch(const BoundLaunch& launch, void* const* buffers) const override {
    const DefaultFloatMode inherited;
    KernelStop stop;
    std::atomic<std::int64_t> next{0};
    std::atomic<std::int64_t> finished{0};
    // Rows may take very different numbers of steps, so each thread takes one task at a time.
    const auto take_tasks = [&] {
      const KernelStop::Scope scope(launch.may_stop ? &stop : nullptr);
      for (std::int64_t task = next++; task < launch.tasks; task = next++, ++finished)
        code_.phases[launch.phase](buffers, launch.sizes.data(), task, task + 1);
    };
    if (launch.threads == 1) {
      take_tasks();
      return stop.throw_if_requested();
    }
    run_on_threads(launch.threads, [&](int thread) {
      const DefaultFloatMode mode;
      take_tasks();
      if (thread == 0 && launch.may_stop) watch(stop, finished, launch.tasks);
    });
    stop.throw_if_requested();
  }

 private:
  /// Only the caller's thread hears of an interrupt, so it must not just wait for the others.
  static void watch(KernelStop& stop, const std::atomic<std::int64_t>& finished,
                    std::int64_t tasks) {
    const auto start = std::chrono::steady_clock::now();
    while (finished < tasks && !stop.is_requested()) {
      // It then oversleeps by a small part of its wait.
      const auto nap = (std::chrono::steady_clock::now() - start) / 64;
      nap < std::chrono::microseconds(50)
          ? std::this_thread::yield()
          : std::this_thread::sleep_for(
                std::min<std::chrono::nanoseconds>(nap, std::chrono::milliseconds(10)));
    }
  }

  cpu::Code code_;
};

class CpuBackend final : public Backend {
 public:
  void* allocate(std::int64_t bytes) const override { return allocate_host(bytes); }

  void deallocate(void* block, std::int64_t bytes) const override { free_host(block, bytes); }

  void release_cached_memory() const override { release_cached_host_memory(); }

  void check_borrowed(const void* /*pointer*/, DType /*dtype*/,
                      bool /*is_described*/) const override {}

  void copy(void* target, const void* source, std::int64_t bytes,
            Direction /*direction*/) const override {
    std::memcpy(target, source, bytes);
  }

  void synchronize() const override {}

  IndexFault* fault_record() const override { return nullptr; }

  double time(const std::function<void()>& work) const override {
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  Target target(const JitOptions& options) const override {
    require_spare_memory();
    Target chosen = target_for(cpu::cpu_named(options.cpu), thread_count(options.threads));
    chosen.library = onednn::version().empty() ? Library::none : Library::onednn;
    return chosen;
  }

  std::string code_key(const JitOptions& options) const override {
    const cpu::Cpu& chosen = cpu::cpu_named(options.cpu);
    return chosen.name + " " + chosen.features + cpu::compiler_ids();
  }

  std::string compile(const Step& step, const JitOptions& options) const override {
    require_spare_memory();
    const auto* kernel = std::get_if<Kernel>(&step);
    return kernel == nullptr ? "" : cpu::compile(*kernel, cpu::cpu_named(options.cpu));
  }

  std::shared_ptr<const LoadedKernel> load(const Step& step, const std::string& image,
                                           const JitOptions& options) const override {
    if (const auto* sort = std::get_if<Sort>(&step))
      return std::make_shared<CpuKernel>(
          cpu::Code{{cpu_sort(sort->buffers.front().dtype, sort->descending)}, nullptr});
    require_spare_memory();
    const auto& kernel = std::get<Kernel>(step);
    cpu::Code code = cpu::load(kernel, image, cpu::cpu_named(options.cpu));
    if (!kernel.phases.front().repeats.empty())
      return std::make_shared<StoppableKernel>(std::move(code));
    return std::make_shared<CpuKernel>(std::move(code));
  }

  std::shared_ptr<const LoadedKernel> prepare(const LibraryCall& call, int threads,
                                              const JitOptions& /*options*/) const override {
    require_spare_memory();
    return is_product(call.op) ? onednn::prepare(call, threads) : prepare_with_eigen(call);
  }
};

}  // namespace

const Backend& cpu_backend() {
  static const auto* const backend = new CpuBackend;
  return *backend;
}

}  // namespace fusewright::detail
