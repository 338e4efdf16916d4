// Runs a region, block by block.

#include <atomic>
#include <list>
#include <map>
#include <numeric>

#include "process/fork.h"
#include "process/threads.h"
#include "runtime/cpu/allocator.h"
#include "runtime/cuda/gpu.h"
#include "runtime/execute/bound_plan.h"
#include "runtime/tensor/tensor_data.h"

namespace fusewright::detail {
namespace {

/// Where a block lies: along the batch axes, the rows, the columns and the workers.
using Corner = std::vector<std::int64_t>;

class BoundRegion final : public LoadedKernel {
 public:
  BoundRegion(const RegionCall& call, const RegionPlan& region, std::span<const PlanCode> code,
              const Machine& machine, const SizeBindings& sizes)
      : call_(call),
        region_(region),
        blocking_(region.blocking),
        code_(code.front()),
        machine_(machine),
        block_machine_{machine.device, machine.options,
                       blocking_.is_parallel ? 1 : machine.threads},
        largest_(with_largest_block(region, sizes)),
        start_(region.start, code.back(), block_machine_, sizes),
        batch_(values_of(substitute(blocking_.batch, sizes))),
        rows_(blocking_.rows.substitute(sizes).value()),
        columns_(blocking_.columns.value_or(0).substitute(sizes).value()),
        block_rows_(blocking_.block_rows(sizes)),
        tasks_(tasks_of(blocking_, sizes)),
        block_bytes_(block_bytes(region, sizes)),
        at_once_(is_worth_sharing(blocking_, sizes) ? blocks_at_once(region, sizes, machine.threads)
                                                    : 1) {
    for (const Dim& bytes : region.body.slot_bytes)
      slot_bytes_.push_back(bytes.substitute(largest_).value());
    for (const Access& access : region.accesses) {
      const std::int64_t size = size_of(call.buffers[access.buffer].dtype);
      arrays_.push_back({size * access.offset.substitute(sizes).value(),
                         mapped(access.strides, [&](const Dim& stride) {
                           return size * stride.substitute(sizes).value();
                         })});
    }
  }

  void launch(const BoundLaunch& launch, void* const* given) const override {
    std::vector<void*> buffers(given, given + call_.buffers.size());
    std::array<std::vector<std::int64_t>, 2> ranges;
    const bool skips = fetch_ranges(buffers, ranges);
    std::atomic<std::int64_t> next{0};
    run_on_threads(at_once_ > 1 ? machine_.threads : 1, [&](int thread) {
      if (thread >= at_once_) return;
      Worker worker(*this, buffers, thread, launch.may_stop && thread == 0);
      try {
        for (std::int64_t task = next++; task < tasks_; task = next++) worker.run(task, skips);
      } catch (...) {
        next = tasks_;
        throw;
      }
    });
  }

 private:
  /// In bytes.
  struct Array {
    std::int64_t offset;
    std::vector<std::int64_t> strides;
  };

  /// What one thread needs to run its tasks.
  class Worker {
   public:
    Worker(const BoundRegion& region, std::span<void* const> buffers, int thread, bool may_stop)
        : region_(region),
          buffers_(buffers),
          may_stop_(may_stop),
          corner_(region.batch_.size() + 3) {
      auto* next =
          static_cast<std::byte*>(buffers[region.arrays_.size()]) + thread * region.block_bytes_;
      for (const std::int64_t bytes : region.slot_bytes_) {
        slots_.push_back(
            has_guard_pages
                ? guarded_.emplace_back(region.machine_.device, bytes, Lifetime::call).data()
                : next);
        next += round_up(bytes, arena_alignment);
      }
    }

    void run(std::int64_t task, bool skips) {
      const std::int64_t height = region_.block_rows_;
      const std::int64_t blocks = ceil_div(region_.rows_, height);
      const std::int64_t workers =
          region_.blocking_.workers > 0 ? region_.blocking_.workers : blocks;
      const std::int64_t worker = corner_.back() = task % workers;
      std::int64_t rest = task / workers;
      for (auto axis = std::ssize(region_.batch_) - 1; axis >= 0; rest /= region_.batch_[axis--])
        corner_[axis] = rest % region_.batch_[axis];
      first_row() = first_column() = 0;
      launch(region_.start_, [&](int output) { return region_.region_.accumulators[output]; });
      for (std::int64_t block = worker; block < blocks; block += workers) {
        if (may_stop_) check_for_interrupt();
        first_row() = block * height;
        const std::int64_t rows = std::min(height, region_.rows_ - first_row());
        const std::int64_t columns = skips ? choose_columns(rows) : region_.columns_;
        launch(region_.body(rows, columns),
               [&](int output) { return region_.region_.first_result + output; });
      }
    }

   private:
    std::int64_t& first_row() { return corner_.end()[-3]; }
    std::int64_t& first_column() { return corner_.end()[-2]; }

    std::byte* block_of(int buffer) const {
      const Array& array = region_.arrays_[buffer];
      return static_cast<std::byte*>(buffers_[buffer]) +
             std::inner_product(corner_.begin(), corner_.end(), array.strides.begin(),
                                array.offset);
    }

    /// Moves the corner to the first column that any row keeps, and returns how many are needed.
    std::int64_t choose_columns(std::int64_t rows) {
      const int ends = region_.region_.first_result - 1;
      const auto bound = [&](int buffer, std::int64_t row) {
        return *reinterpret_cast<const std::int64_t*>(
            block_of(buffer) + row * region_.arrays_[buffer].strides.end()[-3]);
      };
      std::int64_t begin = region_.columns_;
      std::int64_t end = 0;
      for (std::int64_t row = 0; row < rows; ++row) {
        begin = std::min(begin, bound(ends - 1, row));
        end = std::max(end, bound(ends, row));
      }
      const std::int64_t step = range_step(region_.columns_);
      first_column() = begin / step * step;
      return std::min(round_up(end, step), region_.columns_) - first_column();
    }

    template <typename BufferOf>
    void launch(const BoundPlan& plan, const BufferOf& buffer_of_output) {
      const auto address = [&](const Location& location) -> const void* {
        if (location.area == Location::Area::arena) return slots_[location.index];
        if (location.area == Location::Area::fault) return buffers_.back();
        return block_of(location.area == Location::Area::input ? location.index
                                                               : buffer_of_output(location.index));
      };
      addresses_.resize(std::max(addresses_.size(), plan.most_buffers()));
      // The call's own record is looked at once the region ends.
      plan.launch_all(address, addresses_.data(), IndexFault(), false);
    }

    const BoundRegion& region_;
    std::span<void* const> buffers_;
    bool may_stop_;
    Corner corner_;
    std::vector<std::byte*> slots_;
    std::list<Allocation> guarded_;
    std::vector<void*> addresses_;
  };

  /// Returns whether blocks can skip columns. For a GPU, the host must wait for their ranges, which
  /// it cannot do while a CUDA graph is made.
  bool fetch_ranges(std::vector<void*>& buffers,
                    std::array<std::vector<std::int64_t>, 2>& copies) const {
    if (columns_ == 0 || machine_.device == Device::cpu()) return columns_ > 0;
    if (rows_ <= block_rows_ || machine_.options.cuda_graph ||
        cuda::CallScope(machine_.device).is_captured())
      return false;
    for (int buffer = region_.first_result - 2; std::vector<std::int64_t> & copy : copies) {
      copy.resize(element_count(call_.buffers[buffer].shape).substitute(largest_).value());
      backend_of(machine_.device)
          .copy(copy.data(), buffers[buffer], std::ssize(copy) * size_of(i64),
                Backend::Direction::to_host);
      buffers[buffer++] = copy.data();
    }
    return true;
  }

  const BoundPlan& body(std::int64_t rows, std::int64_t columns) const {
    const std::scoped_lock lock(mutex_);
    if (const auto known = bodies_.find({rows, columns}); known != bodies_.end())
      return known->second;
    const SizeBindings sizes = with_block(blocking_, largest_, rows, columns);
    return bodies_.try_emplace({rows, columns}, region_.body, code_, block_machine_, sizes)
        .first->second;
  }

  const RegionCall& call_;
  const RegionPlan& region_;
  const Blocking& blocking_;
  const PlanCode& code_;
  Machine machine_;
  Machine block_machine_;
  SizeBindings largest_;
  BoundPlan start_;
  std::vector<std::int64_t> batch_;
  std::int64_t rows_;
  /// 0 unless it skips some.
  std::int64_t columns_;
  std::int64_t block_rows_;
  std::int64_t tasks_;
  std::int64_t block_bytes_;
  std::int64_t at_once_;
  std::vector<std::int64_t> slot_bytes_;
  std::vector<Array> arrays_;
  mutable Mutex mutex_;
  /// By rows and columns.
  mutable std::map<std::pair<std::int64_t, std::int64_t>, BoundPlan> bodies_;
};

}  // namespace

std::shared_ptr<const LoadedKernel> bind_region(const RegionCall& call, const RegionPlan& region,
                                                std::span<const PlanCode> code,
                                                const Machine& machine, const SizeBindings& sizes) {
  return std::make_shared<BoundRegion>(call, region, code, machine, sizes);
}

}  // namespace fusewright::detail
