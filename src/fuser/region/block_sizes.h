#pragma once

// How many rows a region's blocks have. `kernel/counting.h` says why these are templates.

#include "fuser/region/regions.h"
#include "kernel/counting.h"

namespace fusewright::detail {

/// Up to this many threads, the order of a region's sums does not depend on how many there are.
inline constexpr std::int64_t least_tasks = 8;

template <typename Bindings>
auto rows_in_block(const Blocking& blocking, const Bindings& sizes) {
  const auto at_least_one = [&](const Dim& size) { return larger(number_for(sizes, size), 1); };
  const auto count = kept(sizes, at_least_one(blocking.rows));
  const auto fitting = blocking.block_bytes / at_least_one(blocking.row_bytes);
  const auto height = kept(sizes, larger(fitting / blocking.least_rows, 1) * blocking.least_rows);
  if (blocking.columns || !blocking.is_parallel) return kept(sizes, smaller(count, height));
  // Few blocks should divide evenly among the threads.
  const auto sharers = kept(
      sizes,
      larger(blocking.workers, ceil_div(least_tasks, at_least_one(element_count(blocking.batch)))));
  const auto blocks = kept(sizes, larger((count / height + sharers / 2) / sharers, 1) * sharers);
  const auto even = round_up(kept(sizes, ceil_div(count, blocks)), blocking.row_step());
  return kept(sizes, smaller(count, larger(blocking.least_rows, even)));
}

/// At each position of the batch.
template <typename Bindings>
NumberIn<Bindings> workers_of(const Blocking& blocking, const Bindings& sizes) {
  if (blocking.workers > 0) return blocking.workers;
  return kept(sizes, ceil_div(number_for(sizes, blocking.rows), rows_in_block(blocking, sizes)));
}

template <typename Bindings>
auto tasks_of(const Blocking& blocking, const Bindings& sizes) {
  return kept(sizes,
              number_for(sizes, element_count(blocking.batch)) * workers_of(blocking, sizes));
}

/// With the named sizes of a block that has so many rows and columns.
template <typename Bindings>
Bindings with_block(const Blocking& blocking, Bindings sizes, const NumberIn<Bindings>& rows,
                    const NumberIn<Bindings>& columns) {
  const bool is_round = blocking.columns && is_multiple_of(*blocking.columns, column_step);
  sizes[block_rows_name] = rows;
  sizes[block_columns_name] = is_round ? columns / column_step : columns;
  return sizes;
}

/// Ranges of columns are rounded outward to this, so that blocks come in few widths.
template <typename Number>
Number range_step(const Number& columns) {
  constexpr std::int64_t most_widths = 128;
  return round_up(ceil_div(columns, most_widths), column_step);
}

}  // namespace fusewright::detail
