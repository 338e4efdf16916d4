#include <algorithm>

#include "runtime/environment.h"
#include "runtime/executable.h"
#include "runtime/kernel_cache.h"
#include "runtime/tensor_data.h"

namespace fusewright::detail {
namespace {

/// In elements times their cost: about ten microseconds, below which waking a thread does not pay.
constexpr double work_per_thread = 150'000;

int threads_for(const Phase& phase, const SizeBindings& sizes, std::int64_t tasks, int available) {
  double cost = 1;
  for (const Instruction& instruction : phase.instructions)
    cost += std::max(1, primitive(instruction.op).cost);
  const Dim elements = (element_count(phase.outer) * element_count(phase.inner)).substitute(sizes);
  const double work = cost * static_cast<double>(elements.value()) /
                      (phase.is_split() ? static_cast<double>(phase.outer.front().value()) : 1);
  return static_cast<int>(std::clamp(
      work / work_per_thread, 1.0, static_cast<double>(std::min<std::int64_t>(available, tasks))));
}

class PlanExecutor final : public Executable {
 public:
  PlanExecutor(const Plan& plan, const SizeBindings& sizes, Device device,
               const JitOptions& options)
      : device_(device) {
    for (const Dim& bytes : plan.slot_bytes) {
      slot_offsets_.push_back(arena_bytes_);
      arena_bytes_ += round_up(bytes.substitute(sizes).value(), arena_alignment);
    }
    const int threads = thread_count(options.threads);
    std::vector<const Kernel*> kernels;
    for (const Step& step : plan.steps) {
      LoadedStep loaded{nullptr, step.locations, {}, {}};
      for (const std::string& name : step.kernel.sizes)
        loaded.sizes.push_back(sizes.at(name).value());
      for (int i = 0; i < std::ssize(step.kernel.phases); ++i) {
        const Phase& phase = step.kernel.phases[i];
        const std::int64_t tasks = task_count(phase, values_of(substitute(phase.outer, sizes)));
        if (tasks > 0)
          loaded.launches.push_back({i, tasks, threads_for(phase, sizes, tasks, threads)});
      }
      if (loaded.launches.empty()) continue;
      kernels.push_back(&step.kernel);
      most_buffers_ = std::max(most_buffers_, step.locations.size());
      steps_.push_back(std::move(loaded));
    }
    const auto compiled = load_cached(kernels, backend_of(device), options);
    for (std::size_t i = 0; i < steps_.size(); ++i) steps_[i].kernel = compiled[i];
  }

  void run(std::span<const Argument> inputs, std::span<const Tensor> outputs) const override {
    std::optional<Allocation> arena;
    std::byte* temporaries =
        slot_offsets_.empty() ? nullptr : arena.emplace(device_, arena_bytes_).data();
    const auto address = [&](const Location& location) -> const void* {
      if (location.area == Location::Area::arena)
        return temporaries + slot_offsets_[location.index];
      if (location.area == Location::Area::output) return outputs[location.index].data();
      const Argument& input = inputs[location.index];
      return input.tensor != nullptr ? input.tensor->data() : &input.number.value;
    };
    std::array<std::byte, 512> stack;
    std::pmr::monotonic_buffer_resource memory(stack.data(), stack.size());
    std::pmr::vector<void*> buffers(most_buffers_, &memory);
    for (const LoadedStep& step : steps_) {
      std::ranges::transform(step.locations, buffers.begin(), [&](const Location& location) {
        return const_cast<void*>(address(location));
      });
      for (const Launch& launch : step.launches)
        step.kernel->launch(launch, buffers.data(), step.sizes.data());
    }
  }

 private:
  struct LoadedStep {
    std::shared_ptr<const LoadedKernel> kernel;
    std::vector<Location> locations;
    std::vector<std::int64_t> sizes;
    std::vector<Launch> launches;
  };

  Device device_;
  std::vector<LoadedStep> steps_;
  std::vector<std::int64_t> slot_offsets_;
  std::int64_t arena_bytes_ = 0;
  std::size_t most_buffers_ = 0;
};

}  // namespace

std::unique_ptr<Executable> load_plan(const Plan& plan, const SizeBindings& sizes, Device device,
                                      const JitOptions& options) {
  return std::make_unique<PlanExecutor>(plan, sizes, device, options);
}

}  // namespace fusewright::detail
