#pragma once

// The kernel IR. There is one kind of kernel, for every target.

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "graph/primitives.h"
#include "graph/scalar.h"
#include "graph/shape.h"

namespace fusewright::detail {

/// The most arithmetic in a kernel that has no narrow place at which to cut it, in the costs of
/// primitives.
inline constexpr std::int64_t most_spelt_out_cost = 8000;

/// Where a buffer lives during a call.
struct Location {
  enum class Area : std::uint8_t { input, output, arena, fault };

  Area area = Area::input;
  /// The position of an input or an output, or a slot of the arena.
  int index = 0;
};

struct Buffer {
  enum class Role : std::uint8_t {
    input,
    number,  ///< An input of one element that is passed by value.
    output,
    scratch,  ///< Carries results from one phase to the next.
    fault,    ///< An `IndexFault`.
  };

  std::string name;
  Role role = Role::input;
  DType dtype = f32;
  Shape shape;
  /// True if its first element is known to lie on a 16-byte boundary.
  bool aligned = true;
  /// The graph node that it holds, if it is an input or an output.
  int node = -1;
  Location location = {};
};

/// What every kind of step has.
struct Interface {
  std::string name;
  std::vector<Buffer> buffers;
  /// The graph nodes that it computes.
  std::vector<int> nodes;

  int fault_buffer() const;
};

/// The element `offset + sum(strides[axis] * index[axis])` of a buffer.
struct Access {
  int buffer = -1;
  Dim offset = 0;
  std::vector<Dim> strides = {};

  friend bool operator==(const Access&, const Access&) = default;
};

/// Bit i stands for axis i.
using AxisMask = std::uint64_t;

constexpr AxisMask bit(int axis) { return AxisMask{1} << axis; }
AxisMask mask_of(const std::vector<int>& axes);

/// One value. Half precision is only loaded, stored, selected and cast: arithmetic on it is spelt
/// out in f32. Beyond the elementwise primitives, there are:
///
/// - `input`, which loads from `access`.
/// - `gather(index, guard)`, which loads `index` elements further on, and is 0 unless `guard`.
/// - `iota`, which is the position that `access` stands for.
/// - `wrap_index(index, guard, lowest)`, which is -1 unless `guard` holds and `index` lies from
///   `lowest` up to `size`. If only the second fails, it reports the fault `constant`.
/// - Reductions and scans, along the axes `over`. An f64 sum of f32 terms need only be as accurate
///   as f32 can show, however many they are. So must an f32 `cumsum` be.
/// - `matmul`, which is the element of the phase's `product`.
/// - `scatter_add(term, goes_on, start)`, a *run*: a reduction that adds terms to `start` in order
///   for as long as `goes_on` holds. Once that is false, it stays so.
/// - `result`, which a `Repeat` gives its value. It changes along the axes `over`.
struct Instruction {
  Op op = Op::constant;
  DType dtype = f32;
  std::vector<int> operands = {};
  Scalar constant = {};
  Dim size = 0;
  Access access = {};
  AxisMask over = 0;
  /// The axes along which it changes.
  AxisMask axes = 0;

  bool is_load() const { return op == Op::input || op == Op::gather; }
  /// Of a gather, or -1.
  int index() const { return op == Op::gather ? operands.front() : -1; }
  bool is_run() const { return op == Op::scatter_add; }
  bool is_reduction() const { return primitive(op).kind == Kind::reduction || is_run(); }
  bool is_scan() const { return primitive(op).kind == Kind::scan; }

  friend bool operator==(const Instruction&, const Instruction&) = default;
};

struct Store {
  int value = 0;
  Access access;
  /// It happens once for each point of these axes.
  AxisMask axes = 0;
  /// Joins the value with what is there already, unless it is `copy`.
  Op combine = Op::copy;
  /// Values that a scatter has, as a `gather` does.
  int index = -1;
  int guard = -1;
  /// The axes along which a scatter may write one element twice, and so must go in order.
  AxisMask ordered = 0;

  /// An accumulator belongs to one worker, and starts as the identity of `combine`.
  bool is_accumulator() const { return combine != Op::copy && index < 0; }
  bool is_plain() const { return combine == Op::copy && index < 0; }
  std::vector<int> operands() const {
    return index < 0 ? std::vector{value} : std::vector{value, index, guard};
  }
};

/// Straight-line work. `values` lists, in order, all that the block needs but earlier reductions.
struct Block {
  std::vector<int> values;
  std::vector<Store> stores;
};

/// One sweep over the inner axes. Its values that do not change along them are per-row work, which
/// is done ahead of the sweep.
struct Sweep {
  Block body;
  std::vector<int> reductions = {};
  /// Values of the whole row that it keeps for later sweeps, and those that it takes from earlier
  /// ones.
  std::vector<int> kept = {};
  std::vector<int> recalled = {};
};

/// One number of a row's state, as four values: in a step, before the first, after a step and after
/// the last.
struct Carry {
  int current = 0;
  int start = 0;
  int next = 0;
  int last = 0;
};

/// A loop that each row takes by itself, along one of the inner axes. Each of its blocks lists only
/// the values that are not known by then.
struct Repeat {
  int axis = 0;
  bool is_reversed = false;
  /// Only its condition ends it, and the extent of its axis is a guess.
  bool is_endless = false;
  std::vector<Carry> carries = {};
  Block before = {};
  /// A step is taken unless it has a condition, and that is false for all the rows in hand.
  std::vector<Repeat> in_test = {};
  Block test = {};
  int condition = -1;
  /// Whether a step that is not taken ends it.
  bool stops = false;
  std::vector<Repeat> in_step = {};
  Block step = {};
  /// For each step that is not taken.
  Block skipped = {};
  Block after = {};
};

/// Visits these, and all that are nested in them. `Repeats` may be const.
template <typename Repeats, typename Visit>
void for_each_repeat(Repeats& repeats, const Visit& visit) {
  for (auto& repeat : repeats) {
    visit(repeat);
    for_each_repeat(repeat.in_test, visit);
    for_each_repeat(repeat.in_step, visit);
  }
}

struct CpuSchedule {
  /// The elements of an outer vector axis that make one task.
  std::int64_t tile = 1;
  /// Vectors in flight.
  int unroll = 1;
  /// Outputs bypass the cache.
  bool streams = false;
  /// It has only the careful loop, since short code matters more to it than a quicker one would.
  bool is_minor = false;
  /// If set, accesses that are contiguous along this axis, and not along the vector axis, go
  /// through transposed tiles of this many lines.
  int turned_axis = -1;
  std::int64_t turned_lines = 0;
  /// If set, this sweep asks for what the loads will read this many steps on along this axis.
  int prefetch_sweep = -1;
  int prefetch_axis = -1;
  int prefetch_steps = 0;
  /// The inner axis of which each worker takes a run, if rows are split.
  int split_axis = -1;
  /// If set, the values that sweeps keep lie in the buffers from this one on, and not on the stack.
  int first_kept_buffer = -1;
};

struct GpuSchedule {
  int block_threads = 1;
  int threads_per_row = 1;
  /// Each sweep starts with this many unrolled steps, whose part of the row can stay in registers.
  /// A loop takes any more, and keeps nothing.
  int steps = 0;
  /// If set, packs start where this access is aligned, so the first may start before the axis does.
  std::optional<Access> anchor = {};
  /// Set in the copy of a phase that runs where its `named_steps` are multiples of the lanes.
  bool sizes_are_round = false;
  /// Each warp covers `warp_rows` of the last outer axis but one, and `warp_columns` of the last.
  bool warps_are_tiles = false;
  bool wide_indices = false;
  /// No worker has more than one point of the serial axes, whatever the sizes are.
  bool takes_one_turn = false;

  /// This many threads on a multiprocessor still have 128 registers each.
  static constexpr int largest_block = 512;
  static constexpr int warp_rows = 8;
  static constexpr int warp_columns = 4;
};

/// The places that tasks take along an axis: `reach / width` of them, rounded up.
struct Slots {
  Dim reach;
  std::int64_t width = 1;

  std::int64_t count(const SizeBindings& sizes = {}) const {
    return ceil_div(reach.substitute(sizes).value(), width);
  }
};

/// A CPU's tasks, or a GPU's rows of threads: `factor` of them for each place.
struct Grid {
  std::vector<Slots> axes;
  int factor = 1;

  std::int64_t count(const SizeBindings& sizes = {}) const;
};

/// A matrix product that a CPU computes in tiles of registers.
struct Product {
  /// What it accumulates in. Operands of other dtypes are converted as they are packed.
  DType dtype = f32;
  Shape batch;
  Dim rows;
  Dim columns;
  Dim depth;
  /// Their strides are along the batch axes, and then along their own two.
  Access left;
  Access right;
  /// With no buffer, only a few rows exist at a time, on the stack.
  Access result;
  /// It adds to what the result's buffer holds.
  bool accumulates = false;

  /// A tile has this many rows, of this many vectors each.
  int tile_rows = 1;
  int tile_vectors = 1;
  /// The part of the right operand that stays in a core's cache, while the rows go by.
  std::int64_t block_depth = 1;
  std::int64_t block_columns = 1;
  /// A packed operand is copied to the stack, part by part, in the order in which tiles read it.
  bool packs_left = false;
  bool packs_right = false;
  /// The rows of the left operand that are packed together.
  std::int64_t packed_rows = 1;

  Shape shape() const;
};

/// One launch. For each point of the outer axes in parallel, and each of the serial axes in turn:
/// the sweeps over the inner axes, and then the row block. Axes are numbered in that order.
struct Phase {
  /// Never empty.
  Shape outer;
  Shape serial;
  Shape inner;
  /// If set, this outer axis counts workers. They share the serial axes or, without any, each row.
  int worker_axis = -1;
  std::vector<Instruction> instructions;
  std::vector<Sweep> sweeps;
  Block row;
  /// The axis along which neighbouring lanes lie: the last outer one, or the last inner one.
  int vector_axis = 0;
  /// Elements in a CPU vector, or that one GPU thread handles at a time.
  int lanes = 1;
  std::variant<CpuSchedule, GpuSchedule> schedule;
  /// If set, the last outer axis counts its columns and the others its rows. The row block is then
  /// its *epilogue*, which takes each few rows as they are finished.
  std::optional<Product> product = {};
  /// If there are any, they are all its work. Its one outer axis counts workers, the serial axes
  /// count rows, and the vector axis is the last of those. Its scratch buffers are *tapes*, which
  /// hold a value for each step, but only for the rows that each worker has in hand.
  std::vector<Repeat> repeats = {};

  const CpuSchedule& cpu() const { return std::get<CpuSchedule>(schedule); }
  CpuSchedule& cpu() { return std::get<CpuSchedule>(schedule); }
  const GpuSchedule& gpu() const { return std::get<GpuSchedule>(schedule); }
  GpuSchedule& gpu() { return std::get<GpuSchedule>(schedule); }

  int first_serial() const { return static_cast<int>(outer.size()); }
  int first_inner() const { return static_cast<int>(outer.size() + serial.size()); }
  int axis_count() const { return first_inner() + static_cast<int>(inner.size()); }
  const Dim& extent(int axis) const {
    if (axis < first_serial()) return outer[axis];
    return axis < first_inner() ? serial[axis - outer.size()] : inner[axis - first_inner()];
  }
  AxisMask row_axes() const { return bit(first_inner()) - 1; }
  bool splits_rows() const { return worker_axis >= 0 && serial.empty(); }
  bool runs_along_rows() const { return vector_axis >= first_inner(); }
  Dim workers() const { return worker_axis < 0 ? 1 : outer[worker_axis]; }
  std::vector<const Block*> blocks() const;
  std::vector<const Store*> stores() const;
  /// The values that it stores, or hands from step to step.
  std::vector<int> results() const;
  bool is_run(int axis) const;
  /// Whether it has an accumulator for each element of a row.
  bool accumulates_rows() const;
  Slots slots(int axis) const;
  Grid grid() const;
  /// Nothing if that depends on a named size.
  std::optional<std::int64_t> packs_in_row() const;
  /// The axes of named length by whose slots a thread must divide, to find its place. The launch
  /// passes their reciprocals after the named sizes, since a GPU has no instruction that divides.
  std::vector<int> divided_axes() const;

  /// For an access that has no index and is no accumulator.
  bool is_turned(const Access& access) const;
};

/// A named size that the runtime derives from others: one worker for each `grain` of `work`, and
/// from 1 to `most` of them, or more if one would get over `longest_share`. Any count gives the
/// right result, but a longer share may lose accuracy or speed.
struct WorkerCount {
  std::string name;
  Dim work;
  std::int64_t grain = 1;
  std::int64_t most = 1;
  std::int64_t longest_share = std::numeric_limits<std::int64_t>::max();
  /// Where several workers take several turns each, their count is a multiple of this.
  std::int64_t multiple = 1;
  /// Each worker leaves this many partial results. Above all else, there are no more workers than
  /// leave `most_results` together, and at least one.
  Dim results = 0;
  std::int64_t most_results = 0;

  /// Names that `sizes` lacks count as their examples.
  std::int64_t for_sizes(const SizeBindings& sizes = {}) const;
};

/// A step whose code is generated.
struct Kernel : Interface {
  /// The named sizes, which are arguments after the buffers.
  std::vector<std::string> sizes;
  /// They must not change the code, since they are no part of its key.
  std::vector<WorkerCount> worker_counts;
  std::vector<Phase> phases;
};

/// Visits the access of every load and store.
template <typename Visit>
void for_each_access(const Phase& phase, Visit visit) {
  for (const Instruction& instruction : phase.instructions) {
    if (instruction.is_load()) visit(instruction.access);
  }
  for (const Store* store : phase.stores()) visit(store->access);
}

/// The second argument of `visit` is true for a store.
template <typename Visit>
void for_each_turned_access(const Phase& phase, Visit visit) {
  for (const Instruction& instruction : phase.instructions) {
    if (instruction.op == Op::input && phase.is_turned(instruction.access))
      visit(instruction.access, false);
  }
  for (const Store* store : phase.stores()) {
    if (store->is_plain() && phase.is_turned(store->access)) visit(store->access, true);
  }
}

/// An access as one field of records that follow each other along an axis.
struct Field {
  /// The access of the first field in use.
  Access record;
  int position = 0;
  /// The fields from the first in use to the last, and those in a whole record.
  int span = 1;
  int width = 1;
  /// How many fields are in use.
  int used = 1;

  /// Whether squares of so many records and fields are worth transposing.
  bool fills_squares(int lanes) const { return span > 4 && span >= lanes && 2 * used >= span; }
};

inline constexpr std::int64_t widest_record = 1024;

/// Nothing unless `access` takes steps of at most `widest` along `axis`. `others` are the accesses
/// that may be its fellow fields.
std::optional<Field> field_of(const Access& access, int axis, const std::vector<Access>& others,
                              std::int64_t widest = 16);
/// The values that a sweep stores or reduces.
std::vector<int> results_of(const Phase& phase, const Sweep& sweep);
/// The accesses of the loads that have no index and no guard.
std::vector<Access> plain_loads(const Phase& phase);

}  // namespace fusewright::detail
