#pragma once

#include <fusewright/detail/watching.h>

#include "fuser/plan_sizes.h"
#include "process/interrupt.h"
#include "runtime/tensor/backend.h"

namespace fusewright::detail {

/// The code of a plan.
struct PlanCode {
  /// By step. A library call has none, since it is prepared for each set of sizes.
  std::vector<std::shared_ptr<const LoadedKernel>> kernels;
  /// For each of the plan's `nested` ones.
  std::vector<PlanCode> nested;
};

/// What a plan and all those within it run on.
struct Machine {
  Device device;
  JitOptions options;
  int threads = 1;
};

/// A plan's launches, with a value for each named size. It must not outlive the plan.
class BoundPlan {
 public:
  BoundPlan(const Plan& plan, const PlanCode& code, const Machine& machine,
            const SizeBindings& sizes);

  std::size_t most_buffers() const { return most_buffers_; }
  bool checks_indices() const { return checks_indices_; }

  /// `address` finds a `Location`, and `buffers` has room for any step's. `fault` is looked at
  /// between steps. Library calls may keep what they derive from the tensors among `inputs`.
  template <typename Address>
  void launch_all(const Address& address, void** buffers, const IndexFault& fault, bool may_stop,
                  std::span<const Argument> inputs = {},
                  const StepWatcher* watcher = nullptr) const {
    const Interface* current = nullptr;
    for (const Binding& binding : bindings_) {
      if (binding.step != current) {
        if (fault.operation != 0) throw_index_error(fault);
        if (may_stop && current != nullptr) check_for_interrupt();
        // An update is never left half made.
        may_stop = may_stop && !binding.overwrites_input;
        current = binding.step;
        if (watcher != nullptr) watcher->begin(current->name);
        std::ranges::transform(current->buffers, buffers, [&](const Buffer& buffer) {
          return const_cast<void*>(address(buffer.location));
        });
      }
      const Tensor* weights =
          binding.weights < 0 || inputs.empty() ? nullptr : inputs[binding.weights].tensor;
      binding.code->launch(
          {binding.phase, binding.tasks, binding.sizes, binding.threads, weights, may_stop},
          buffers);
    }
    if (fault.operation != 0) throw_index_error(fault);
  }

 private:
  struct Binding {
    const Interface* step;
    std::shared_ptr<const LoadedKernel> code;
    int phase;
    std::int64_t tasks;
    std::vector<std::int64_t> sizes;
    bool overwrites_input;
    int threads = 1;
    /// The input that is a library call's second operand, if one is.
    int weights = -1;
  };

  std::vector<Binding> bindings_;
  std::size_t most_buffers_ = 0;
  bool checks_indices_ = false;
};

/// Runs a region's blocks. `code` is that of its body and its start.
std::shared_ptr<const LoadedKernel> bind_region(const RegionCall& call, const RegionPlan& region,
                                                std::span<const PlanCode> code,
                                                const Machine& machine, const SizeBindings& sizes);

/// Runs a loop's steps. `code` is that of its three plans.
std::shared_ptr<const LoadedKernel> bind_loop(const LoopCall& call, const LoopPlan& loop,
                                              std::span<const PlanCode> code,
                                              const Machine& machine, const SizeBindings& sizes);

}  // namespace fusewright::detail
