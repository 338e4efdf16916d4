// Schedules for a GPU.

#include "fuser/schedule/gpu_policy.h"

#include <algorithm>

#include "fuser/schedule/arrangement.h"
#include "fuser/schedule/sweeps.h"

namespace fusewright::detail {
namespace {

constexpr std::int64_t threads_wanted = std::int64_t{1} << 18;
constexpr std::int64_t row_bytes_on_chip = GpuSchedule::largest_block * row_bytes_per_thread;
constexpr int usual_lanes = 4;

/// Workers that take turns along rows. Each then finds all its rows aligned alike.
WorkerCount taking_turns(std::int64_t grain, std::int64_t most, std::int64_t longest_share) {
  return {"", 0, grain, std::max<std::int64_t>(most, 1), longest_share, most_lanes};
}

bool needs_wide_indices(const Phase& phase) {
  // Leaves room for the threads of the last block that lie past the end.
  constexpr double limit = 0x1p30;
  const auto reach_of = [&](const Dim& dim) {
    return dim.is_constant() ? std::abs(static_cast<double>(dim.value())) : limit;
  };
  const double threads_per_task = phase.gpu().warps_are_tiles ? warp : phase.gpu().threads_per_row;
  bool wide = reach_of(element_count(phase.outer)) * threads_per_task >= limit ||
              reach_of(element_count(phase.serial)) >= limit ||
              reach_of(element_count(phase.inner)) >= limit;
  const auto check = [&](const Access& access) {
    double reach = reach_of(access.offset);
    for (int axis = 0; axis < std::ssize(access.strides); ++axis)
      reach += reach_of(access.strides[axis]) * reach_of(phase.extent(axis));
    wide = wide || reach >= limit;
  };
  for_each_access(phase, check);
  for (const Instruction& instruction : phase.instructions) check(instruction.access);
  return wide;
}

class GpuPolicy final : public Policy {
 public:
  using Policy::Policy;

  std::optional<WorkerCount> split(const Rows& rows) const override {
    constexpr std::int64_t blocks_to_fill = 128;
    const std::int64_t threads = rows.contiguous ? usual_block : 1;
    const std::int64_t groups =
        rows.contiguous || rows.count % usual_lanes != 0 ? rows.count : rows.count / usual_lanes;
    const std::int64_t most = threads_wanted / (groups * threads);
    WorkerCount count = rows.contiguous ? WorkerCount{"", 0, 16 * threads, std::max(most, 1L)}
                                        : taking_turns(32, most, 1);
    // Short shares need no f64. Partial results are few, and are joined in it.
    count.longest_share =
        rows.are_partial ? WorkerCount().longest_share : longest_f32_run * threads;
    // Some room is left for the partial packs of odd rows.
    if (rows.are_recentred) count.longest_share = held_share - held_share / 16;
    // A shorter row has most of its length on the chip, which splitting would give up.
    if (rows.contiguous && !rows.are_partial && rows.bytes > 2 * row_bytes_on_chip &&
        rows.length > count.longest_share)
      return count;
    if (rows.swept_again && rows.count * threads >= blocks_to_fill * usual_block)
      return std::nullopt;
    const bool is_costly = rows.swept_again || rows.are_partial;
    return most < 2 || rows.length < (is_costly ? 4 : 2) * count.grain ? std::nullopt
                                                                       : std::optional(count);
  }

  std::optional<WorkerCount> accumulate(std::int64_t groups, std::int64_t /*serial*/,
                                        const Dim& row_length, int accumulators) const override {
    const std::int64_t length = magnitude(row_length);
    // Accumulators live in registers, beside the row.
    const bool fits = length <= std::int64_t{max_steps} * GpuSchedule::largest_block &&
                      length * accumulators * 8 <= row_bytes_on_chip;
    if (accumulators > 0 && !fits) return std::nullopt;
    // A loop over rows that fill the registers would make them spill.
    if (accumulators == 0 && length > held_share) return taking_turns(1, 1, 1);
    const std::int64_t threads =
        std::clamp<std::int64_t>(length / 16, std::min<std::int64_t>(length, warp), usual_block);
    // Threads with accumulators have so many registers that half as many fill a GPU.
    return accumulators > 0
               ? taking_turns(8, threads_wanted / 2 / threads / groups, longest_f32_run)
               : taking_turns(1, threads_wanted / threads / groups, longest_f32_run);
  }

  std::optional<WorkerCount> repeat(std::int64_t elements, std::int64_t repeats) const override {
    constexpr std::int64_t fewest_turns = 8;
    constexpr std::int64_t most_turns = 32;
    const std::int64_t most = threads_wanted / ceil_div(elements, usual_lanes);
    if (repeats < 2 * std::max(most, 1L)) return std::nullopt;
    return taking_turns(fewest_turns, most, most_turns);
  }

  WorkerCount share_loops(Phase& phase, const Dim& tape_bytes) const override {
    // Small blocks spread a few thousand rows over all the multiprocessors.
    constexpr int loop_block = 64;
    GpuSchedule& schedule = phase.schedule.emplace<GpuSchedule>();
    schedule.block_threads = loop_block;
    schedule.wide_indices = true;
    return {.name = "",
            .work = 0,
            .most = threads_wanted,
            .results = tape_bytes,
            .most_results = target.very_large_bytes};
  }

  std::int64_t partial_sums(const Shape& inner) const override {
    return std::clamp<std::int64_t>(magnitude(element_count(inner)) / warp, 1, usual_block);
  }

  void finish(Phase& phase, Kernel& kernel) const override {
    GpuSchedule& schedule = phase.schedule.emplace<GpuSchedule>();
    schedule.block_threads = usual_block;
    schedule.warps_are_tiles =
        phase.axis_count() == phase.first_serial() && phase.vector_axis > 0 &&
        crossing_axis(phase.instructions, phase.vector_axis) == phase.vector_axis - 1;
    if (phase.runs_along_rows()) {
      share_rows(phase, kernel);
    } else {
      plan_packs(phase, kernel, false);
      link_blocks(phase, 0);
    }
    schedule.wide_indices = needs_wide_indices(phase);
    schedule.takes_one_turn =
        phase.workers() == element_count(phase.serial) ||
        std::ranges::any_of(kernel.worker_counts, [&](const WorkerCount& count) {
          return count.longest_share == 1 && sole_name(phase.workers()) == count.name;
        });
  }
};

}  // namespace

std::unique_ptr<Policy> gpu_policy(const Target& target) {
  return std::make_unique<GpuPolicy>(target, Habits{.needs_many_threads = true,
                                                    .coalesces = true,
                                                    .stores_row_values = true,
                                                    .recentres = true,
                                                    .stages_half_precision = true,
                                                    .least_staged_elements = 1 << 21,
                                                    .most_partial_results = 1 << 24});
}

}  // namespace fusewright::detail
