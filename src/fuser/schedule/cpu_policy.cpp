// Schedules for a CPU.

#include <algorithm>

#include "fuser/schedule/arrangement.h"
#include "fuser/schedule/sweeps.h"
#include "kernel/picks.h"

namespace fusewright::detail {
namespace {

constexpr std::int64_t tasks_wanted = 64;
constexpr std::int64_t most_accumulating_workers = 256;
constexpr std::int64_t task_elements = 16384;
constexpr std::int64_t tile_elements = 2048;
constexpr std::int64_t turned_tile_elements = 256;
constexpr std::int64_t turned_lines = 32;
constexpr std::int64_t longest_turned_row = 64;
/// Tiles lie on the stack.
constexpr std::int64_t max_turned_bytes = std::int64_t{128} << 10;
/// Without tiles, more lines of a transposed array would evict each other where its stride is a
/// power of two.
constexpr std::int64_t crossing_tile_elements = 16;
/// Threads can share a scatter only by its columns.
constexpr std::int64_t scattered_tile_elements = 256;
constexpr int keeping_cost = 8;

/// Enough lines for each worker that its partial results are little beside them.
std::int64_t lines_per_worker(std::int64_t lines, std::int64_t width, std::int64_t least) {
  return std::max(std::clamp<std::int64_t>(lines / 16, least, 64), task_elements / width);
}

/// On one thread, workers serve only to keep f32 sums short.
WorkerCount runs_in_turn() {
  return {"", 0, longest_f32_run, most_accumulating_workers, longest_f32_run};
}

int cost_of(const Block& block, const Phase& phase) {
  int cost = 0;
  // Elements that are not neighbours take an instruction or more each.
  const auto add = [&](const Access& access) {
    const Dim& stride = access.strides[phase.vector_axis];
    cost += stride == 0 || stride == 1 || stride == -1 || phase.is_turned(access) ? 1 : 40;
  };
  for (const int value : block.values) {
    const Instruction& instruction = phase.instructions[value];
    if ((instruction.axes & bit(phase.vector_axis)) != 0) cost += primitive(instruction.op).cost;
    if (instruction.is_load()) add(instruction.access);
  }
  for (const Store& store : block.stores) add(store.access);
  return cost;
}

/// Several vectors in flight hide latency. A long body has enough to do, and is slow to compile.
int vectors_in_flight(const Phase& phase) {
  int cost = 0;
  for (const Block* block : phase.blocks()) cost = std::max(cost, cost_of(*block, phase));
  int count = cost <= 150 ? 4 : 2;
  if (cost > 250 || phase.cpu().is_minor) count = 1;
  const std::int64_t length = magnitude(phase.extent(phase.vector_axis));
  while (count > 1 && length < std::int64_t{phase.lanes} * count) count /= 2;
  return count;
}

/// A row's kept values only pay while they stay in the cache. They lie on the stack, unless one
/// thread has the whole kernel: it can then keep a row of any length in scratch.
void keep_costly_values(Phase& phase, Kernel& kernel, const Target& target) {
  const Dim length = element_count(phase.inner);
  if (target.runs_on_one_thread && !length.is_constant() && phase.inner.size() == 1 &&
      phase.runs_along_rows()) {
    link_blocks(phase, keeping_cost);
    phase.cpu().first_kept_buffer = static_cast<int>(kernel.buffers.size());
    for (const Sweep& sweep : phase.sweeps) {
      for (const int value : sweep.kept)
        kernel.buffers.push_back(
            {"", Buffer::Role::scratch, phase.instructions[value].dtype, {length + phase.lanes}});
    }
    return;
  }
  link_blocks(phase, length.is_constant() ? keeping_cost : 0);
  // With lanes across rows, up to four vectors of rows are in flight.
  const int rows = phase.runs_along_rows() ? 1 : 4 * phase.lanes;
  std::int64_t bytes = 0;
  for (const Sweep& sweep : phase.sweeps) {
    for (const int value : sweep.kept)
      bytes += size_of(phase.instructions[value].dtype) * length.value() * rows;
  }
  if (bytes > target.core_cache_bytes) link_blocks(phase, 0);
}

/// Sends the accesses that cross the lanes through tiles, if there are any and they fit.
void plan_turning(Phase& phase, const Kernel& kernel) {
  CpuSchedule& schedule = phase.cpu();
  if (phase.runs_along_rows() || phase.serial.size() + phase.inner.size() != 1 ||
      phase.splits_rows())
    return;
  schedule.turned_axis = phase.axis_count() - 1;
  const std::int64_t lines =
      phase.inner.empty() ? turned_lines : round_up(magnitude(phase.inner.front()), phase.lanes);
  std::int64_t column_bytes = 0;
  for_each_turned_access(phase, [&](const Access& access, bool /*is_store*/) {
    column_bytes += lines * size_of(kernel.buffers[access.buffer].dtype);
  });
  const std::int64_t least_columns = std::int64_t{4} * phase.lanes;
  if (column_bytes == 0 || lines > longest_turned_row ||
      column_bytes * least_columns > max_turned_bytes) {
    schedule.turned_axis = -1;
    return;
  }
  schedule.turned_lines = lines;
  schedule.tile = turned_tile_elements;
  while (schedule.tile * column_bytes > max_turned_bytes) schedule.tile /= 2;
}

bool scatters(const Phase& phase) {
  return std::ranges::any_of(phase.stores(),
                             [](const Store* store) { return store->ordered != 0; });
}

/// The elements of the vector axis that make one task, where it is an outer one.
void plan_tasks(Phase& phase) {
  CpuSchedule& schedule = phase.cpu();
  if (schedule.turned_axis < 0) {
    const bool crosses =
        !phase.serial.empty() && crossing_axis(phase.instructions, phase.vector_axis);
    schedule.tile = scatters(phase) ? scattered_tile_elements : tile_elements;
    if (crosses) schedule.tile = crossing_tile_elements;
  }
  schedule.unroll = std::min(schedule.unroll, static_cast<int>(schedule.tile) / phase.lanes);
  if (!phase.inner.empty()) schedule.tile = std::int64_t{phase.lanes} * schedule.unroll;
}

bool is_minor(const Phase& phase, const Kernel& kernel) {
  constexpr std::int64_t least_share = 32;
  const std::int64_t elements = magnitude(element_count(phase.outer)) / magnitude(phase.workers()) *
                                magnitude(element_count(phase.serial) * element_count(phase.inner));
  return std::ranges::any_of(kernel.buffers, [&](const Buffer& buffer) {
    return buffer.role == Buffer::Role::output &&
           magnitude(element_count(buffer.shape)) / least_share >= elements;
  });
}

/// With nothing narrower than f64, twice the lanes would only take twice the registers.
int lanes_for(const Phase& phase, const Target& target) {
  const auto has = [&](DType dtype) {
    return std::ranges::count(phase.instructions, dtype, &Instruction::dtype) > 0;
  };
  const bool is_wide = !phase.product && has(f64) && !has(f32) && !has(f16) && !has(bf16);
  return std::max(4, target.vector_bits / (is_wide ? 64 : 32));
}

/// Records take no masked accesses, so the careful loop is nearly as quick as a second would be.
bool is_long_work_on_records(const Phase& phase) {
  constexpr std::size_t least_instructions = 200;
  if (phase.instructions.size() < least_instructions) return false;
  std::vector<Access> accesses;
  for_each_access(phase, [&](const Access& access) { accesses.push_back(access); });
  return std::ranges::any_of(accesses, [&](const Access& access) {
    const std::optional<Field> field = field_of(access, phase.vector_axis, accesses, widest_record);
    return field && field->fills_squares(phase.lanes);
  });
}

/// The outermost inner axis that is long enough for all the workers.
int axis_to_split(const Phase& phase) {
  const auto is_long = [&](const Dim& extent) {
    return magnitude(extent) >= 4 * phase.workers().example();
  };
  auto found = std::ranges::find_if(phase.inner, is_long);
  if (found == phase.inner.end()) found = std::ranges::max_element(phase.inner, {}, magnitude);
  return phase.first_inner() + static_cast<int>(found - phase.inner.begin());
}

/// The processor fetches ahead only within a page, and only while loads are missing the cache.
void plan_prefetching(Phase& phase) {
  constexpr std::int64_t longest_row = 32768;
  constexpr int lines_ahead = 8;
  CpuSchedule& schedule = phase.cpu();
  if (phase.sweeps.empty() || phase.splits_rows()) return;
  if (!phase.runs_along_rows()) {
    schedule.prefetch_axis = phase.axis_count() - 1;
    schedule.prefetch_steps = lines_ahead;
  } else if (phase.sweeps.size() > 1 && magnitude(element_count(phase.inner)) <= longest_row) {
    schedule.prefetch_axis = phase.first_inner() - 1;
    schedule.prefetch_steps = 1;
  } else {
    return;
  }
  // Memory is idle while the longest sweep computes. The first one is waiting for its own loads.
  const auto costliest =
      std::ranges::max_element(phase.sweeps.rbegin(), phase.sweeps.rend() - 1, {},
                               [&](const Sweep& sweep) { return cost_of(sweep.body, phase); });
  schedule.prefetch_sweep = static_cast<int>(phase.sweeps.rend() - costliest) - 1;
}

/// The processor cannot foresee which rows of a large table an index will pick.
void plan_prefetching_of_picks(Phase& phase, const Kernel& kernel, const Target& target) {
  constexpr int rows_ahead = 4;
  if (!phase.sweeps.empty()) return;
  for (const auto& [access, index] : picked_rows(phase)) {
    const Buffer& table = kernel.buffers[access.buffer];
    const AxisMask axes = phase.instructions[index].axes;
    if (axes == 0 ||
        magnitude(element_count(table.shape)) * size_of(table.dtype) < target.last_cache_bytes)
      continue;
    phase.cpu().prefetch_axis = std::bit_width(axes) - 1;
    phase.cpu().prefetch_steps = rows_ahead;
  }
}

class CpuPolicy final : public Policy {
 public:
  using Policy::Policy;

  std::optional<WorkerCount> split(const Rows& rows) const override {
    if (target.runs_on_one_thread)
      return rows.contiguous || rows.are_partial || rows.length < 32
                 ? std::nullopt
                 : std::optional(runs_in_turn());
    constexpr std::int64_t ordinary_cost = 256;
    const std::int64_t grain =
        task_elements / std::clamp<std::int64_t>(rows.cost / ordinary_cost * 4, 1, 64);
    WorkerCount count{"", 0, grain, tasks_wanted / rows.count};
    if (!rows.contiguous) {
      count.grain = lines_per_worker(rows.length, rows.count, rows.swept_again ? 64 : 16);
      count.most = most_accumulating_workers;
    } else if (rows.swept_again && rows.count >= 8) {
      return std::nullopt;
    }
    return rows.are_partial || count.most < 2 || rows.length < 2 * count.grain
               ? std::nullopt
               : std::optional(count);
  }

  std::optional<WorkerCount> accumulate(std::int64_t /*groups*/, std::int64_t serial,
                                        const Dim& row_length, int accumulators) const override {
    // Longer accumulators would leave the cache.
    if (magnitude(row_length) * accumulators > target.core_cache_bytes / size_of(f32))
      return std::nullopt;
    if (target.runs_on_one_thread) return runs_in_turn();
    return WorkerCount{"", 0,
                       lines_per_worker(serial, magnitude(row_length), accumulators > 0 ? 8 : 1),
                       most_accumulating_workers};
  }

  /// What the copies share stays in the cache.
  std::optional<WorkerCount> repeat(std::int64_t /*elements*/,
                                    std::int64_t /*repeats*/) const override {
    return std::nullopt;
  }

  WorkerCount share_loops(Phase& phase, const Dim& tape_bytes) const override {
    CpuSchedule& schedule = phase.cpu();
    const std::int64_t rows = magnitude(phase.extent(phase.vector_axis));
    phase.lanes = rows == 1 ? 4 : lanes_for(phase, target);
    // Each step waits for the one before it, and only other rows can fill that time.
    int cost = 0;
    for (const Block* block : phase.blocks()) cost += cost_of(*block, phase);
    schedule.unroll = cost <= 600 ? 4 : 2;
    if (cost > 2000) schedule.unroll = 1;
    while (schedule.unroll > 1 && rows < std::int64_t{2} * phase.lanes * schedule.unroll)
      schedule.unroll /= 2;
    schedule.tile = rows == 1 ? 1 : phase.lanes * schedule.unroll;
    return {"", 0, schedule.tile, is_zero(tape_bytes) ? tasks_wanted : std::max(target.threads, 1)};
  }

  /// Vectors of four lanes are at least doubled up, so every width counts as eight lanes or more.
  std::int64_t partial_sums(const Shape& inner) const override {
    return std::min<std::int64_t>(16, magnitude(inner.back()));
  }

  void finish(Phase& phase, Kernel& kernel) const override {
    CpuSchedule& schedule = phase.cpu();
    const bool is_scalar = scatters(phase) && phase.extent(phase.vector_axis) == 1 &&
                           std::ranges::all_of(phase.instructions, suits_one_lane);
    phase.lanes = is_scalar ? 1 : lanes_for(phase, target);
    schedule.is_minor = is_minor(phase, kernel) || is_long_work_on_records(phase);
    plan_turning(phase, kernel);
    keep_costly_values(phase, kernel, target);
    schedule.unroll = vectors_in_flight(phase);
    if (phase.splits_rows()) schedule.split_axis = axis_to_split(phase);
    if (!phase.runs_along_rows()) plan_tasks(phase);
    std::int64_t bytes_written = 0;
    for (const Buffer& buffer : kernel.buffers) {
      if (buffer.role == Buffer::Role::output)
        bytes_written += element_count(buffer.shape).example() * size_of(buffer.dtype);
    }
    schedule.streams = bytes_written >= target.last_cache_bytes && !target.runs_on_one_thread;
    plan_prefetching(phase);
    plan_prefetching_of_picks(phase, kernel, target);
  }
};

}  // namespace

std::unique_ptr<Policy> cpu_policy(const Target& target) {
  return std::make_unique<CpuPolicy>(target, Habits{.crosses_short_rows = true,
                                                    .shortest_vector_loop = 8,
                                                    .padding = target.vector_bits / 32,
                                                    .most_partial_results = 1 << 20,
                                                    .crossing_rows = turned_lines,
                                                    .scatters_in_memory_order = true});
}

}  // namespace fusewright::detail
