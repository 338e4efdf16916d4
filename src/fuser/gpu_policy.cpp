// Schedules for a GPU.

#include <algorithm>
#include <bit>
#include <limits>

#include "fuser/arrangement.h"
#include "fuser/packs.h"
#include "fuser/passes.h"

namespace fusewright::detail {
namespace {

constexpr std::int64_t threads_wanted = std::int64_t{1} << 18;
constexpr int warp = 32;
constexpr int usual_block = 256;
constexpr int largest_block = Schedule::largest_block;
/// The bytes of registers that one thread spends on its part of a row.
constexpr std::int64_t row_bytes_per_thread = 256;
constexpr int max_steps = 16;

/// The elements that one thread loads and stores at a time.
int packed_lanes(const Phase& phase, const Kernel& kernel) {
  const int axis = phase.schedule.vector_axis;
  std::int64_t widest = 0;
  int streams = 0;
  for_each_access(phase, [&](const Access& access) {
    if (access.strides[axis] != 1) return;
    widest = std::max(widest, size_of(kernel.buffers[access.buffer].dtype));
    ++streams;
  });
  if (widest == 0 || (!phase.inner.empty() && !phase.runs_along_rows())) return 1;
  // Sixteen lanes of bytes would make a long kernel, and eight of many arrays would spill.
  const int lanes =
      static_cast<int>(pack_bytes / std::max<std::int64_t>(widest, streams > 8 ? 4 : 2));
  const bool is_whole = is_multiple_of(phase.extent(axis), lanes);
  bool packs = is_whole || (phase.inner.empty() && !phase.schedule.warps_are_tiles);
  for_each_access(phase, [&](const Access& access) {
    const bool crosses = phase.schedule.warps_are_tiles && access.strides[axis - 1] == 1;
    packs =
        packs && (access.strides[axis] == 0 || crosses || is_packed(kernel, phase, access, lanes));
  });
  for (const Instruction& instruction : phase.instructions) {
    const bool is_indirect = instruction.op == Op::gather || instruction.op == Op::wrap_index;
    packs =
        packs && !instruction.is_scan() && !(is_indirect && (instruction.axes & bit(axis)) != 0);
  }
  for (const Block* block : phase.blocks()) {
    packs = packs && std::ranges::none_of(block->stores,
                                          [](const Store& store) { return store.index >= 0; });
  }
  return packs ? lanes : 1;
}

bool needs_wide_indices(const Phase& phase) {
  // Leaves room for the threads of the last block that lie past the end.
  constexpr double limit = 0x1p30;
  const auto reach_of = [&](const Dim& dim) {
    return dim.is_constant() ? std::abs(static_cast<double>(dim.value())) : limit;
  };
  const double threads_per_task =
      phase.schedule.warps_are_tiles ? warp : phase.schedule.threads_per_row;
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

std::int64_t accumulator_bytes(const Phase& phase) {
  std::int64_t bytes = 0;
  for (const Pass& pass : phase.passes) {
    for (const Store& store : pass.body.stores) {
      if (store.is_accumulator()) bytes += size_of(phase.instructions[store.value].dtype);
    }
  }
  return bytes;
}

/// Shares each row among threads, which hold it in registers if it fits.
void share_rows(Phase& phase) {
  constexpr std::int64_t packs_per_thread = 4;
  Schedule& schedule = phase.schedule;
  const Dim length = element_count(phase.inner);
  std::int64_t packs = ceil_div(magnitude(length), schedule.lanes);
  if (phase.splits_rows()) packs = std::numeric_limits<std::int32_t>::max();
  const auto power_above = [](std::int64_t count, std::int64_t most) {
    return static_cast<int>(std::bit_ceil(static_cast<std::uint64_t>(std::min(count, most))));
  };
  int& threads = schedule.threads_per_row;
  threads = std::max(power_above(packs, warp),
                     power_above(ceil_div(packs, packs_per_thread), usual_block));

  link_blocks(phase, 1);
  const std::int64_t accumulated = accumulator_bytes(phase);
  const auto fits = [&](int sharers, std::int64_t bytes) {
    const std::int64_t steps = ceil_div(packs, sharers);
    return length.is_constant() && steps <= max_steps &&
           steps * schedule.lanes * bytes <= row_bytes_per_thread;
  };
  const std::int64_t bytes = kept_bytes(phase) + accumulated;
  while (!fits(threads, bytes) && threads < largest_block && length.is_constant() &&
         !phase.splits_rows())
    threads *= 2;
  if (!fits(threads, bytes)) link_blocks(phase, 0);
  if (fits(threads, bytes) || accumulated > 0)
    schedule.steps = static_cast<int>(ceil_div(packs, threads));
  if (threads > warp) schedule.block_threads = threads;
}

class GpuPolicy final : public Policy {
 public:
  std::optional<WorkerCount> split(const Rows& rows) const override {
    constexpr std::int64_t blocks_to_fill = 128;
    const std::int64_t threads = rows.contiguous ? usual_block : 1;
    // A thread usually takes a pack of four columns.
    const std::int64_t groups =
        rows.contiguous || rows.count % 4 != 0 ? rows.count : rows.count / 4;
    const WorkerCount count{"", 0, rows.contiguous ? 16 * usual_block : 32,
                            threads_wanted / (groups * threads)};
    const bool is_costly = rows.swept_again || rows.are_partial;
    if (rows.swept_again && rows.count * threads >= blocks_to_fill * usual_block)
      return std::nullopt;
    return count.most < 2 || rows.length < (is_costly ? 4 : 2) * count.grain ? std::nullopt
                                                                             : std::optional(count);
  }

  std::optional<WorkerCount> accumulate(std::int64_t groups, std::int64_t /*serial*/,
                                        const Dim& row_length, int accumulators) const override {
    const std::int64_t length = magnitude(row_length);
    // Accumulators live in registers, and may be f64.
    const bool fits = row_length.is_constant() &&
                      length <= std::int64_t{max_steps} * largest_block &&
                      length * accumulators * 8 <= largest_block * row_bytes_per_thread;
    if (accumulators > 0 && !fits) return std::nullopt;
    const std::int64_t threads =
        std::clamp<std::int64_t>(length / 16, std::min<std::int64_t>(length, warp), usual_block);
    return WorkerCount{"", 0, accumulators > 0 ? 8 : 1,
                       std::max<std::int64_t>(1, threads_wanted / threads / groups)};
  }

  std::int64_t partial_sums(const Shape& inner) const override {
    return std::clamp<std::int64_t>(magnitude(element_count(inner)) / warp, 1, usual_block);
  }

  void finish(Phase& phase, const Kernel& kernel, const Target& /*target*/) const override {
    Schedule& schedule = phase.schedule;
    schedule.block_threads = usual_block;
    schedule.warps_are_tiles =
        phase.axis_count() == phase.first_serial() && schedule.vector_axis > 0 &&
        crossing_axis(phase.instructions, schedule.vector_axis) == schedule.vector_axis - 1;
    schedule.lanes = packed_lanes(phase, kernel);
    if (phase.runs_along_rows()) {
      share_rows(phase);
    } else {
      schedule.tile = schedule.lanes;
      link_blocks(phase, 0);
    }
    schedule.wide_indices = needs_wide_indices(phase);
  }
};

}  // namespace

const Policy& gpu_policy() {
  static const auto* const policy = new GpuPolicy;
  return *policy;
}

}  // namespace fusewright::detail
