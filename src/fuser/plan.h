#pragma once

#include <fusewright/inspect.h>

#include "fuser/region/regions.h"
#include "graph/loops/loop.h"
#include "kernel/step.h"
#include "kernel/target.h"

namespace fusewright::detail {

/// One start of a step's code, in terms of the named sizes.
struct Launch {
  int step = 0;
  int phase = 0;
  Grid tasks;
  /// The arguments after the buffers: these sizes, and then the reciprocals of these counts.
  Shape sizes = {};
  std::vector<Slots> divisors = {};
  /// Its work, for a kernel or a sort: about `cost` instructions for each of these elements.
  Shape elements = {};
  int cost = 1;
  /// True if the step writes an `Update` in its place.
  bool overwrites_input = false;
};

/// An update that waits in a slot of the arena until every step has run.
struct DeferredOutput {
  int output = 0;
  int slot = 0;
};

struct RegionPlan;
struct LoopPlan;

/// The named size that gives the bytes which the blocks of any one region need.
inline constexpr const char* region_bytes_name = "_region_bytes";
inline constexpr std::int64_t arena_alignment = 256;

/// The steps that compute a graph on one target, in order, and the memory between them.
struct Plan {
  explicit Plan(Graph planned);

  /// Simplified, and with its stores exposed.
  Graph graph;
  std::vector<Step> steps;
  /// Those of all its kernels, each after the ones that it depends on.
  std::vector<WorkerCount> worker_counts;
  /// A step that has nothing to do, whatever the named sizes are, has none.
  std::vector<Launch> launches;
  /// The bytes of each arena slot. Temporaries whose lifetimes do not overlap share one.
  std::vector<Dim> slot_bytes;
  std::vector<DeferredOutput> deferred;
  std::vector<Explanation::Refusal> refusals;
  std::vector<RegionPlan> regions;
  /// Why each large array beside a product is whole.
  std::vector<std::string> not_blocked;
  std::vector<LoopPlan> loops;

  /// Those of each region, and then of each loop.
  std::vector<const Plan*> nested() const;
  std::vector<Plan*> nested();
  bool checks_indices() const;
};

/// Plans that run on one block of rows at a time. Their inputs and outputs lie within the buffers
/// of a `RegionCall`.
struct RegionPlan {
  Blocking blocking;
  Plan body;
  /// Runs before a worker's first block. Its outputs are the `accumulators`.
  Plan start;
  std::vector<int> accumulators;
  /// Of each operand and result, along the batch axes, the rows, the columns and the workers.
  std::vector<Access> accesses;
  int first_result = 0;
  std::string unskipped;
};

/// Plans that run for each step of a loop. Their inputs are the step's number, and then one for
/// each operand of a `LoopCall`.
struct LoopPlan {
  Stepping stepping;
  /// Gives one bool, if the loop has a condition.
  Plan test;
  /// Updates the state, and writes an item of each stack.
  Plan body;
  /// Writes zeros in place of those items. It has no inputs.
  Plan skipped;
  /// Of each operand and result, along the steps.
  std::vector<Access> accesses;
};

/// The named size that gives the bytes of one of a plan's loops.
std::string loop_bytes_name(std::size_t loop);

/// `layouts` has one for each input. It may go on with those of the outputs.
Plan make_plan(const Graph& graph, const std::vector<Layout>& layouts, const Target& target,
               bool fuse, const std::vector<Update>& updates = {});

/// The layouts of inputs that are all row-major and aligned.
std::vector<Layout> row_major_layouts(const std::vector<Value>& inputs);

}  // namespace fusewright::detail
