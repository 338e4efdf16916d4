#pragma once

#include <memory>
#include <optional>

#include "fuser/lower/nest.h"
#include "kernel/target.h"

namespace fusewright::detail {

/// An f32 sum adds at most this many terms one after the other.
inline constexpr std::int64_t longest_f32_run = 256;

/// The rows of a reduction, as they bear on sharing them among workers.
struct Rows {
  std::int64_t count = 1;
  /// For a named length, the most that it may be.
  std::int64_t length = 1;
  /// True if a row's elements are neighbours in memory, and false if the rows are.
  bool contiguous = true;
  /// True if a result is needed for another sweep, which splitting would move out of the cache.
  bool swept_again = false;
  /// True if the elements are the partial results of earlier workers.
  bool are_partial = false;
  /// What the first sweep loads of a row. A named length counts as its example.
  std::int64_t bytes = 0;
  /// True if workers would make two sweeps over their shares, which then must stay on the chip.
  bool are_recentred = false;
  /// The arithmetic for each element.
  std::int64_t cost = 0;
};

/// A policy's answers that are the same for every kernel.
struct Habits {
  /// A few threads that walk far are slow, so long scans are split and scatters are sorted.
  bool needs_many_threads = false;
  /// Neighbouring tasks run side by side, and do best on neighbouring memory.
  bool coalesces = false;
  /// A later phase would repeat a row's costly values in each thread, so they are stored.
  bool stores_row_values = false;
  /// A sum that waits for a maximum or a mean shares its sweep, since no cache serves a second.
  bool recentres = false;
  /// Short rows are unrolled, or go through transposed tiles, so that lanes lie across them.
  bool crosses_short_rows = false;
  /// Half precision is staged as it is, and widened after each load.
  bool stages_half_precision = false;
  /// Staging is another launch, which fewer elements would not repay.
  std::int64_t least_staged_elements = 0;
  /// Along a shorter loop, most lanes would be empty.
  std::int64_t shortest_vector_loop = 0;
  /// Accumulators are padded to a multiple of this, so that their last vector needs no mask.
  int padding = 1;
  /// How many partial results all the workers of a reduction may leave.
  std::int64_t most_partial_results = 0;
  /// If set, workers take a transposed array this many rows at a time, to use whole cache lines.
  std::int64_t crossing_rows = 0;
  /// A task makes all of one update of a scatter before the next, since caches fetch whole lines.
  bool scatters_in_memory_order = false;
};

/// What a target decides about a kernel's phases.
class Policy {
 public:
  Policy(const Target& target, const Habits& habits) : target(target), habits(habits) {}
  virtual ~Policy() = default;

  /// How to share each row, if that pays. The name and the work are left unset.
  virtual std::optional<WorkerCount> split(const Rows& rows) const = 0;
  /// How to share `serial` rows among workers that have `accumulators` values for each element of a
  /// row, if they can hold those. There are `groups` such sets of rows.
  virtual std::optional<WorkerCount> accumulate(std::int64_t groups, std::int64_t serial,
                                                const Dim& row_length, int accumulators) const = 0;
  /// How to share `repeats` copies of some `elements` among workers, who each load just once what
  /// the copies have in common, if that pays.
  virtual std::optional<WorkerCount> repeat(std::int64_t elements, std::int64_t repeats) const = 0;
  /// Fills in the schedule of a phase that has repeats, and says how to share its rows. The grain
  /// is the rows that a worker has in hand, and each of those needs `tape_bytes`.
  virtual WorkerCount share_loops(Phase& phase, const Dim& tape_bytes) const = 0;

  /// At least how many partial sums a sweep along contiguous rows keeps.
  virtual std::int64_t partial_sums(const Shape& inner) const = 0;
  /// Fills in the schedule and the blocks' values, given the vector axis. It may add scratch.
  virtual void finish(Phase& phase, Kernel& kernel) const = 0;

  const Target target;
  const Habits habits;
};

std::unique_ptr<Policy> cpu_policy(const Target& target);
std::unique_ptr<Policy> gpu_policy(const Target& target);

inline std::unique_ptr<Policy> policy_for(const Target& target) {
  return target.is_gpu ? gpu_policy(target) : cpu_policy(target);
}

}  // namespace fusewright::detail
