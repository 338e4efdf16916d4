#pragma once

// Regions: parts of a graph that run on one block of rows at a time.

#include "graph/graph.h"
#include "kernel/target.h"

namespace fusewright::detail {

/// The named sizes of a block. Its columns are `column_step` for each of the second, if that
/// divides them all, and otherwise just the second.
inline constexpr const char* block_rows_name = "_rows";
inline constexpr const char* block_columns_name = "_columns";
inline constexpr std::int64_t column_step = 16;

/// How a region is divided.
struct Blocking {
  /// Each block has one position along these axes.
  Shape batch;
  Dim rows;
  /// If set, a block takes only a range of these.
  std::optional<Dim> columns;
  /// True if each thread takes whole blocks, and false if the blocks run in turn.
  bool is_parallel = false;
  /// At each position of the batch, this many workers take the blocks in rotation. Each has
  /// accumulators of its own. With none, every block is a task.
  std::int64_t workers = 0;
  /// A block has about `block_bytes` of temporaries, and at least `least_rows`.
  Dim row_bytes;
  std::int64_t block_bytes = 0;
  std::int64_t least_rows = 1;

  /// Every block starts at a multiple of this.
  std::int64_t row_step() const { return least_rows % 8 == 0 ? least_rows / 8 : least_rows; }
  /// Names that `sizes` lacks count as their examples.
  std::int64_t block_rows(const SizeBindings& sizes = {}) const;
};

/// An operand or a result of a region.
struct Port {
  /// For the batch axes, the rows, the columns and the workers, the axis of the array along which
  /// they lie, or -1.
  std::vector<int> axes;
  /// How a block's part is joined with those before it, unless this is `copy`.
  Op combine = Op::copy;
};

struct Region {
  Blocking blocking;
  /// From a block of each operand to a block of each result.
  Trace body;
  /// Fills a worker's accumulators, which are the results that are joined.
  Trace start;
  /// With `columns`, two operands follow those of the body: where each row's range begins and ends.
  std::vector<Port> operands;
  std::vector<Port> results;
  std::vector<Node> result_types;
  /// Why it leaves out no columns, if something looked like a mask.
  std::string unskipped;
};

struct Blocked {
  /// Nothing if there are no regions.
  std::optional<Graph> graph;
  std::vector<Region> regions;
  /// Why each other large array beside a product is whole.
  std::vector<std::string> refusals;
};

/// Replaces parts of a simplified graph with `region` nodes, where that saves time or much memory.
Blocked find_regions(const Graph& graph, const Target& target);

/// For each node, whether it is a product that is better computed again, in blocks, than stored.
std::vector<bool> products_worth_repeating(const Graph& graph, const Target& target);

}  // namespace fusewright::detail
