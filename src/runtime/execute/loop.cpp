// Runs a loop around kernels, step by step.

#include <list>

#include "process/fail.h"
#include "runtime/cpu/allocator.h"
#include "runtime/cuda/gpu.h"
#include "runtime/execute/bound_plan.h"
#include "runtime/tensor/call_memory.h"
#include "runtime/tensor/tensor_data.h"

namespace fusewright::detail {
namespace {

class BoundLoop final : public LoadedKernel {
 public:
  BoundLoop(const LoopCall& call, const LoopPlan& loop, std::span<const PlanCode> code,
            const Machine& machine, const SizeBindings& sizes)
      : call_(call),
        loop_(loop),
        device_(machine.device),
        backend_(backend_of(device_)),
        count_(loop.stepping.count.substitute(sizes).value()),
        test_(bind(loop.test, code[0], machine, sizes)),
        body_(bind(loop.body, code[1], machine, sizes)),
        skipped_(bind(loop.skipped, code[2], machine, sizes)) {
    for (const Access& access : loop.accesses) {
      const std::int64_t size = size_of(call.buffers[access.buffer].dtype);
      arrays_.push_back({size * access.offset.substitute(sizes).value(),
                         size * access.strides.front().substitute(sizes).value()});
    }
    for (const Buffer& result :
         std::span(call.buffers).subspan(call.first_result, call.state_count))
      state_bytes_.push_back(element_count(result.shape).substitute(sizes).value() *
                             size_of(result.dtype));
  }

  void launch(const BoundLaunch& launch, void* const* buffers) const override {
    const Stepping& stepping = loop_.stepping;
    if (stepping.has_test() && cuda::CallScope(device_).is_captured())
      fail("a loop or a branch whose condition the host must read cannot be in a CUDA graph");
    Run run(*this, buffers, launch.may_stop);
    bool has_stopped = false;
    for (std::int64_t done = 0; done < count_; ++done) {
      if (launch.may_stop) check_for_interrupt();
      run.step = stepping.is_reversed ? count_ - 1 - done : done;
      if (!stepping.has_test() || (!has_stopped && run.goes_on())) {
        run.take_step();
        continue;
      }
      has_stopped = stepping.test == Stepping::Test::stops;
      if (has_stopped && loop_.skipped.steps.empty()) break;
      run.skip_step();
    }
    run.finish();
  }

 private:
  /// In bytes.
  struct Array {
    std::int64_t offset;
    std::int64_t step;
  };

  struct Part {
    BoundPlan launches;
    /// Among the slots of all three.
    std::size_t first_slot;
  };

  /// The memory of one call.
  class Run {
   public:
    Run(const BoundLoop& loop, void* const* buffers, bool may_stop)
        : loop_(loop), buffers_(buffers), may_stop_(may_stop) {
      auto* next = static_cast<std::byte*>(buffers[loop.arrays_.size()]);
      for (const std::int64_t bytes : loop.slot_bytes_) {
        slots_.push_back(has_guard_pages
                             ? guarded_.emplace_back(loop.device_, bytes, Lifetime::call).data()
                             : next);
        next += round_up(bytes, arena_alignment);
      }
      truth_ = next;
      addresses_.resize(
          std::max({loop.test_.launches.most_buffers(), loop.body_.launches.most_buffers(),
                    loop.skipped_.launches.most_buffers()}));
      for (int i = 0; i < loop.call_.state_count; ++i) {
        state_.push_back(array(loop.call_.first_result + i));
        copy_state(i, state_.back(), array(i));
      }
    }

    bool goes_on() {
      launch(loop_.test_, [&](int /*output*/) { return truth_; });
      std::uint8_t truth = 0;
      loop_.backend_.copy(&truth, truth_, 1, Backend::Direction::to_host);
      return truth != 0;
    }

    void take_step() {
      launch(loop_.body_, [&](int output) {
        return output < std::ssize(state_) ? state_[output]
                                           : array(loop_.call_.first_result + output);
      });
      // State that could not be updated in place changes places with its next value.
      for (const auto& [output, slot] : loop_.loop_.body.deferred)
        std::swap(state_[output], slots_[loop_.body_.first_slot + slot]);
    }

    void skip_step() {
      const int first_stack = loop_.call_.first_result + loop_.call_.state_count;
      launch(loop_.skipped_, [&](int output) { return array(first_stack + output); });
    }

    void finish() const {
      for (int i = 0; i < std::ssize(state_); ++i)
        copy_state(i, array(loop_.call_.first_result + i), state_[i]);
    }

    std::int64_t step = 0;

   private:
    std::byte* array(int buffer) const {
      const auto [offset, stride] = loop_.arrays_[buffer];
      return static_cast<std::byte*>(buffers_[buffer]) + offset + step * stride;
    }

    void copy_state(int i, void* target, const void* source) const {
      if (target != source && loop_.state_bytes_[i] > 0)
        loop_.backend_.copy(target, source, loop_.state_bytes_[i], Backend::Direction::within);
    }

    template <typename Output>
    void launch(const Part& part, const Output& output) {
      const int fault = loop_.call_.fault_buffer();
      const auto address = [&](const Location& location) -> const void* {
        if (location.area == Location::Area::arena) return slots_[part.first_slot + location.index];
        if (location.area == Location::Area::fault) return buffers_[fault];
        if (location.area == Location::Area::output) return output(location.index);
        const int operand = location.index - 1;
        if (operand < 0) return &step;
        return operand < std::ssize(state_) ? state_[operand] : array(operand);
      };
      // A GPU reports its faults when the host next waits for it.
      const IndexFault none;
      const bool sees_faults = fault >= 0 && loop_.device_ == Device::cpu();
      part.launches.launch_all(address, addresses_.data(),
                               sees_faults ? *static_cast<IndexFault*>(buffers_[fault]) : none,
                               may_stop_);
    }

    const BoundLoop& loop_;
    void* const* buffers_;
    bool may_stop_;
    CallMemory memory_;
    std::pmr::vector<std::byte*> slots_{&memory_};
    std::pmr::vector<std::byte*> state_{&memory_};
    std::pmr::vector<void*> addresses_{&memory_};
    std::list<Allocation> guarded_;
    std::byte* truth_ = nullptr;
  };

  Part bind(const Plan& plan, const PlanCode& code, const Machine& machine,
            const SizeBindings& given) {
    const SizeBindings sizes = with_derived_sizes(plan, given, machine.threads);
    const std::size_t first_slot = slot_bytes_.size();
    for (const Dim& bytes : plan.slot_bytes) slot_bytes_.push_back(bytes.substitute(sizes).value());
    return {BoundPlan(plan, code, machine, sizes), first_slot};
  }

  const LoopCall& call_;
  const LoopPlan& loop_;
  Device device_;
  const Backend& backend_;
  std::int64_t count_;
  std::vector<std::int64_t> slot_bytes_;
  Part test_;
  Part body_;
  Part skipped_;
  std::vector<Array> arrays_;
  std::vector<std::int64_t> state_bytes_;
};

}  // namespace

std::shared_ptr<const LoadedKernel> bind_loop(const LoopCall& call, const LoopPlan& loop,
                                              std::span<const PlanCode> code,
                                              const Machine& machine, const SizeBindings& sizes) {
  return std::make_shared<BoundLoop>(call, loop, code, machine, sizes);
}

}  // namespace fusewright::detail
