#include "fuser/schedule.h"

#include <algorithm>
#include <bit>
#include <set>

#include "fuser/loops.h"

namespace fusewright::detail {
namespace {

constexpr std::int64_t cpu_tasks_wanted = 64;
constexpr std::int64_t cpu_task_elements = 16384;
constexpr std::int64_t cpu_tile = 2048;
/// Hardware prefetchers follow only a few dozen rows at once.
constexpr std::int64_t cpu_column_rows = 16;
constexpr std::int64_t cpu_streaming_bytes = std::int64_t{8} << 20;
constexpr std::int64_t gpu_threads_wanted = std::int64_t{1} << 18;
constexpr int gpu_block_threads = 256;
constexpr int gpu_warp = 32;
constexpr int gpu_access_bytes = 16;

std::int64_t example_count(const Shape& shape) {
  return std::max<std::int64_t>(1, element_count(shape).example());
}

/// The last outer or the last inner axis, whichever more accesses are contiguous along.
int choose_vector_axis(const Phase& phase) {
  const int outer = static_cast<int>(phase.outer.size()) - 1;
  const int inner = phase.axis_count() - 1;
  if (inner == outer || phase.outer.back() == 1) return inner;
  constexpr std::int64_t short_axis = 8;
  if (phase.extent(outer).example() < short_axis || phase.extent(inner).example() < short_axis) {
    return phase.extent(outer).example() > phase.extent(inner).example() ? outer : inner;
  }
  int inner_lead = 0;
  for_each_access(phase, [&](const Access& access) {
    if (access.strides[inner] == 0) return;
    if (std::abs(access.strides[inner].example()) == 1) ++inner_lead;
    if (std::abs(access.strides[outer].example()) == 1) --inner_lead;
  });
  return inner_lead >= 0 ? inner : outer;
}

bool runs_along_rows(const Phase& phase) {
  return choose_vector_axis(phase) >= std::ssize(phase.outer);
}

std::int64_t workers_per_row(const Phase& phase, const Target& target) {
  if (phase.passes.size() != 1 || phase.passes.front().reductions.empty()) return 1;
  const std::int64_t rows = example_count(phase.outer);
  const std::int64_t length = example_count(phase.inner);
  std::int64_t workers = 1;
  if (target.is_gpu) {
    const std::int64_t threads = runs_along_rows(phase) ? gpu_block_threads : 1;
    workers = std::min(gpu_threads_wanted / (rows * threads), length / (threads * 16));
  } else if (runs_along_rows(phase)) {
    workers = std::min(cpu_tasks_wanted / rows, length / cpu_task_elements);
  } else {
    workers = std::min(
        {length / cpu_column_rows, rows * length / cpu_task_elements, 4 * cpu_tasks_wanted});
  }
  return std::min(workers, phase.inner.front().example());
}

int body_cost(const Phase& phase) {
  int cost = 0;
  for (const Instruction& instruction : phase.instructions) {
    if (instruction.axes != 0) cost += primitive(instruction.op).cost;
  }
  // Elements that are not neighbours take an instruction or more each.
  for_each_access(phase, [&](const Access& access) {
    const Dim& stride = access.strides[phase.schedule.vector_axis];
    cost += stride == 0 || stride == 1 ? 1 : 40;
  });
  return cost;
}

void schedule_for_cpu(Phase& phase, const Kernel& kernel, const Target& target) {
  Schedule& schedule = phase.schedule;
  schedule.lanes = target.vector_bits / 32;
  // Several vectors in flight hide latency. A long body has enough to do, and is slow to compile.
  const int cost = body_cost(phase);
  schedule.unroll = cost <= 100 ? 4 : 2;
  if (cost > 250) schedule.unroll = 1;
  const std::int64_t length = phase.extent(schedule.vector_axis).example();
  while (schedule.unroll > 1 && length < std::int64_t{schedule.lanes} * schedule.unroll)
    schedule.unroll /= 2;
  if (schedule.vector_axis < std::ssize(phase.outer)) {
    schedule.tile = phase.inner.empty() ? cpu_tile : std::int64_t{schedule.lanes} * schedule.unroll;
  }
  std::int64_t bytes_written = 0;
  for (const Buffer& buffer : kernel.buffers) {
    if (buffer.role == Buffer::Role::output)
      bytes_written += example_count(buffer.shape) * size_of(buffer.dtype);
  }
  schedule.streams = bytes_written >= cpu_streaming_bytes;
}

/// The elements that one GPU thread can load and store with aligned accesses of up to 16 bytes.
int packed_lanes(const Phase& phase, const Kernel& kernel) {
  const int axis = phase.schedule.vector_axis;
  std::int64_t widest = 0;
  for_each_access(phase, [&](const Access& access) {
    if (access.strides[axis] == 1)
      widest = std::max(widest, size_of(kernel.buffers[access.buffer].dtype));
  });
  if (widest == 0) return 1;
  // Sixteen lanes of bytes would make a long kernel.
  const auto lanes = gpu_access_bytes / std::max<std::int64_t>(widest, 2);
  bool packs = phase.inner.empty();
  for_each_access(phase, [&](const Access& access) {
    if (access.strides[axis] == 0) return;
    packs = packs && access.strides[axis] == 1 && kernel.buffers[access.buffer].aligned &&
            is_multiple_of(access.offset, lanes);
    for (int other = 0; other < axis; ++other)
      packs = packs && is_multiple_of(access.strides[other], lanes);
  });
  return packs ? static_cast<int>(lanes) : 1;
}

bool needs_wide_indices(const Phase& phase) {
  // Leaves room for the threads of the last block that lie past the end.
  constexpr double limit = 0x1p30;
  const auto magnitude = [&](const Dim& dim) {
    return dim.is_constant() ? std::abs(static_cast<double>(dim.value())) : limit;
  };
  bool wide = magnitude(element_count(phase.outer)) * phase.schedule.threads_per_row >= limit ||
              magnitude(element_count(phase.inner)) >= limit;
  for_each_access(phase, [&](const Access& access) {
    double reach = magnitude(access.offset);
    for (int axis = 0; axis < phase.axis_count(); ++axis)
      reach += magnitude(access.strides[axis]) * magnitude(phase.extent(axis));
    wide = wide || reach >= limit;
  });
  return wide;
}

void schedule_for_gpu(Phase& phase, const Kernel& kernel) {
  Schedule& schedule = phase.schedule;
  schedule.block_threads = gpu_block_threads;
  schedule.tile = schedule.lanes = packed_lanes(phase, kernel);
  if (schedule.vector_axis >= std::ssize(phase.outer)) {
    const std::int64_t length =
        example_count(phase.inner) / (phase.is_split() ? phase.outer.front().value() : 1);
    const auto within_warp =
        std::bit_ceil(static_cast<unsigned>(std::min<std::int64_t>(length, gpu_warp)));
    schedule.threads_per_row = length >= std::int64_t{4} * gpu_block_threads
                                   ? gpu_block_threads
                                   : static_cast<int>(within_warp);
  }
  schedule.wide_indices = needs_wide_indices(phase);
}

std::vector<std::string> named_sizes(const Kernel& kernel) {
  std::set<std::string> names;
  const auto note = [&](const Shape& dims) {
    for (const Dim& dim : dims) std::ranges::copy(dim.names(), std::inserter(names, names.end()));
  };
  for (const Phase& phase : kernel.phases) {
    note(phase.outer);
    note(phase.inner);
    for (const Instruction& instruction : phase.instructions) note({instruction.size});
    for_each_access(phase, [&](const Access& access) {
      note({access.offset});
      note(access.strides);
    });
  }
  return {names.begin(), names.end()};
}

}  // namespace

Kernel schedule(Kernel kernel, const Target& target) {
  for (Phase& phase : kernel.phases) collapse_axes(phase);
  const Phase& last = kernel.phases.back();
  if (const std::int64_t workers = workers_per_row(last, target); workers > 1) {
    // Runs that are whole vectors need no masked tail.
    split_rows(kernel, workers, last.inner.size() == 1 && runs_along_rows(last) ? 64 : 1);
  }
  for (Phase& phase : kernel.phases) {
    link_blocks(phase);
    phase.schedule.vector_axis = choose_vector_axis(phase);
    if (target.is_gpu) {
      schedule_for_gpu(phase, kernel);
    } else {
      schedule_for_cpu(phase, kernel, target);
    }
  }
  kernel.sizes = named_sizes(kernel);
  return kernel;
}

}  // namespace fusewright::detail
