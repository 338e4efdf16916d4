#pragma once

// The memory and the threads that a plan needs. `kernel/counting.h` says why these are templates.

#include "fuser/plan.h"
#include "fuser/region/block_sizes.h"

namespace fusewright::detail {

/// In elements times their cost: about twenty microseconds, below which waking threads does not
/// pay.
inline constexpr std::int64_t least_shared_work = 300'000;

/// Of all the slots, for sizes that include the derived ones.
template <typename Bindings>
auto arena_bytes(const Plan& plan, const Bindings& sizes) {
  NumberIn<Bindings> total = 0;
  for (const Dim& bytes : plan.slot_bytes)
    total = kept(sizes, total + round_up(number_for(sizes, bytes), arena_alignment));
  return total;
}

/// With the sizes of the largest block, and the worker counts that then serve every block.
template <typename Bindings>
Bindings with_largest_block(const RegionPlan& region, const Bindings& given) {
  const Blocking& blocking = region.blocking;
  Bindings sizes = with_block(blocking, given, rows_in_block(blocking, given),
                              number_for(given, blocking.columns.value_or(0)));
  for (const WorkerCount& count : region.body.worker_counts)
    sizes[count.name] = count_workers(count, sizes);
  return sizes;
}

/// The temporaries of one block.
template <typename Bindings>
auto block_bytes(const RegionPlan& region, const Bindings& sizes) {
  return arena_bytes(region.body, with_largest_block(region, sizes));
}

template <typename Bindings>
NumberIn<Bindings> blocks_at_once(const RegionPlan& region, const Bindings& sizes,
                                  const NumberIn<Bindings>& threads) {
  if (!region.blocking.is_parallel) return 1;
  // Named sizes may make a block far larger than was planned.
  const auto fitting = Target().very_large_bytes / larger(block_bytes(region, sizes), 1);
  const auto wanted = smaller(threads, tasks_of(region.blocking, sizes));
  return kept(sizes, larger(smaller(wanted, larger(fitting, 1) + 1), 1));
}

/// Whether a region has enough temporaries to repay waking the other threads.
template <typename Bindings>
auto is_worth_sharing(const Blocking& blocking, const Bindings& sizes) {
  constexpr std::int64_t least_bytes = 64 << 10;
  return number_for(sizes, blocking.row_bytes * blocking.rows * element_count(blocking.batch)) >=
         least_bytes;
}

template <typename Bindings>
Bindings with_derived_sizes(const Plan& plan, Bindings sizes, const NumberIn<Bindings>& threads);

/// The memory of all three plans, and of the condition.
template <typename Bindings>
auto loop_bytes(const LoopPlan& loop, const Bindings& sizes, const NumberIn<Bindings>& threads) {
  NumberIn<Bindings> total = loop.stepping.has_test() ? arena_alignment : 0;
  for (const Plan* plan : {&loop.test, &loop.body, &loop.skipped})
    total = total + arena_bytes(*plan, with_derived_sizes(*plan, sizes, threads));
  return kept(sizes, total);
}

/// With the plan's worker counts, and the bytes of its regions and its loops.
template <typename Bindings>
Bindings with_derived_sizes(const Plan& plan, Bindings sizes, const NumberIn<Bindings>& threads) {
  for (const WorkerCount& count : plan.worker_counts)
    sizes[count.name] = count_workers(count, sizes);
  NumberIn<Bindings> bytes = 0;
  for (const RegionPlan& region : plan.regions) {
    const auto each = block_bytes(region, sizes);
    bytes = kept(sizes, larger(bytes, each * blocks_at_once(region, sizes, threads)));
  }
  sizes[region_bytes_name] = bytes;
  for (std::size_t i = 0; i < plan.loops.size(); ++i)
    sizes[loop_bytes_name(i)] = loop_bytes(plan.loops[i], sizes, threads);
  return sizes;
}

}  // namespace fusewright::detail
