#include "runtime/execute/executor.h"

#include <algorithm>
#include <list>

#include "process/environment.h"
#include "runtime/cpu/allocator.h"
#include "runtime/execute/bound_plan.h"
#include "runtime/execute/kernel_cache.h"
#include "runtime/tensor/call_memory.h"
#include "runtime/tensor/tensor_data.h"

namespace fusewright::detail {
namespace {

/// A plan without its graph, and with its code.
struct LoadedPlan {
  Plan plan;
  Machine machine;
  PlanCode code;
};

/// The host must then read a condition, which it cannot do while a CUDA graph is made.
bool has_tested_loop(const Plan& plan) {
  return std::ranges::any_of(plan.loops, [](const LoopPlan& loop) {
    return loop.stepping.has_test() || has_tested_loop(loop.body);
  });
}

class PlanExecutor final : public Executable {
 public:
  PlanExecutor(std::shared_ptr<const LoadedPlan> loaded, const SizeBindings& sizes)
      : loaded_(std::move(loaded)),
        plan_(loaded_->plan),
        device_(loaded_->machine.device),
        backend_(backend_of(device_)),
        replay_(loaded_->machine.options.cuda_graph && !has_tested_loop(plan_)
                    ? backend_.make_replay()
                    : nullptr),
        launches_(plan_, loaded_->code, loaded_->machine, sizes) {
    for (const Dim& bytes : plan_.slot_bytes) {
      // With guard pages, each slot is a block of its own.
      if (has_guard_pages || block_bytes_.empty()) block_bytes_.push_back(0);
      const std::int64_t size = bytes.substitute(sizes).value();
      slot_offsets_.push_back(block_bytes_.back());
      block_bytes_.back() += has_guard_pages ? size : round_up(size, arena_alignment);
    }
  }

  void run(std::span<const Argument> inputs, std::span<const Tensor> outputs) const override {
    CallMemory on_stack;
    Memory memory{inputs, outputs, launches_.checks_indices() ? backend_.fault_record() : nullptr,
                  std::pmr::list<Allocation>(&on_stack)};
    for (const std::int64_t bytes : block_bytes_)
      memory.blocks.emplace_back(device_, bytes, Lifetime::call);
    if (replay_) {
      replay_->run(arguments_in(memory), [&] { launch_all(memory); });
    } else {
      launch_all(memory);
    }
    if (device_ != Device::cpu())
      backend_.note_queued({inputs, outputs, loaded_, launches_.checks_indices()});
  }

 private:
  /// What one run works on.
  struct Memory {
    std::span<const Argument> inputs;
    std::span<const Tensor> outputs;
    IndexFault* device_fault;
    std::pmr::list<Allocation> blocks;
  };

  std::byte* temporary(const Memory& memory, int slot) const {
    return std::next(memory.blocks.begin(), has_guard_pages ? slot : 0)->data() +
           slot_offsets_[slot];
  }

  Replay::Arguments arguments_in(const Memory& memory) const {
    Replay::Arguments arguments;
    const auto add = [&](const void* address) {
      arguments.push_back(reinterpret_cast<std::intptr_t>(address));
    };
    for (const Argument& input : memory.inputs)
      input.tensor != nullptr ? add(input.tensor->data())
                              : arguments.push_back(input.number.value.bits);
    for (const Tensor& output : memory.outputs) add(output.data());
    for (int slot = 0; slot < std::ssize(slot_offsets_); ++slot) add(temporary(memory, slot));
    add(memory.device_fault);
    return arguments;
  }

  void launch_all(const Memory& memory) const {
    IndexFault fault;
    const auto address = [&](const Location& location) -> const void* {
      if (location.area == Location::Area::arena) return temporary(memory, location.index);
      if (location.area == Location::Area::output) return memory.outputs[location.index].data();
      if (location.area == Location::Area::fault)
        return memory.device_fault != nullptr ? memory.device_fault : &fault;
      const Argument& input = memory.inputs[location.index];
      return input.tensor != nullptr ? input.tensor->data() : &input.number.value;
    };
    std::pmr::vector<void*> buffers(launches_.most_buffers(), nullptr,
                                    memory.blocks.get_allocator());
    // A GPU's launches take no time.
    launches_.launch_all(address, buffers.data(), fault, device_ == Device::cpu(), memory.inputs,
                         StepWatcher::current());
    for (const auto& [output, slot] : plan_.deferred) {
      const Tensor& target = memory.outputs[output];
      if (target.size() > 0)
        backend_.copy(write_access(target), temporary(memory, slot), target.nbytes(),
                      Backend::Direction::within);
    }
  }

  std::shared_ptr<const LoadedPlan> loaded_;
  const Plan& plan_;
  Device device_;
  const Backend& backend_;
  std::unique_ptr<Replay> replay_;
  BoundPlan launches_;
  std::vector<std::int64_t> block_bytes_;
  std::vector<std::int64_t> slot_offsets_;
};

/// Visits a plan and then those within it, each with its code.
template <typename Visit>
void for_each_plan(Plan& plan, PlanCode& code, const Visit& visit) {
  visit(plan, code);
  const std::vector<Plan*> nested = plan.nested();
  code.nested.resize(nested.size());
  for (std::size_t i = 0; i < nested.size(); ++i) for_each_plan(*nested[i], code.nested[i], visit);
}

}  // namespace

Binder load_plan(Plan plan, Device device, const JitOptions& options) {
  PlanCode code;
  std::vector<const Step*> wanted;
  for_each_plan(plan, code, [&](Plan& part, PlanCode& /*own*/) {
    part.graph = Graph(Trace());
    const std::size_t first = wanted.size();
    wanted.resize(first + part.steps.size());
    for (const Launch& launch : part.launches) {
      const Step& step = part.steps[launch.step];
      if (std::holds_alternative<Kernel>(step) || std::holds_alternative<Sort>(step))
        wanted[first + launch.step] = &step;
    }
  });
  const auto kernels = load_cached(wanted, backend_of(device), options);
  auto next = kernels.begin();
  for_each_plan(plan, code, [&](const Plan& part, PlanCode& own) {
    const auto first = std::exchange(next, next + std::ssize(part.steps));
    own.kernels.assign(first, next);
  });
  const auto loaded = std::make_shared<const LoadedPlan>(LoadedPlan{
      std::move(plan), {device, options, thread_count(options.threads)}, std::move(code)});
  return [loaded](const SizeBindings& sizes) {
    return std::make_unique<PlanExecutor>(
        loaded, with_derived_sizes(loaded->plan, sizes, loaded->machine.threads));
  };
}

}  // namespace fusewright::detail
