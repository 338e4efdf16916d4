#include "fuser/schedule.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "fuser/arrangement.h"
#include "fuser/passes.h"
#include "fuser/short_rows.h"
#include "fuser/staging.h"

namespace fusewright::detail {
namespace {

/// An f32 sum of more terms than this, one after the other, is done in f64.
constexpr std::int64_t longest_f32_run = 256;

bool is_short_run(const Dim& terms, const Dim& sharers) {
  return terms.is_constant() && sharers.is_constant() &&
         terms.value() <= longest_f32_run * sharers.value();
}

/// Takes one phase off a nest. What the rest of the nest needs from it goes through scratch memory.
class PhaseTaker {
 public:
  PhaseTaker(Nest nest, Kernel& kernel, const Target& target, int first_count)
      : rest_(std::move(nest)),
        kernel_(kernel),
        target_(target),
        arranged_(arrange(rest_, target, kernel.worker_counts, kernel.buffers)) {
    if (arranged_.workers) add_workers(*arranged_.workers, first_count);
    order_loops();
  }

  /// Returns the rest.
  Nest take() {
    NestBuilder own = rewritten(rest_);
    own.nest.stores.clear();
    const AxisMask outer = arranged_.domain & ~arranged_.inner;
    std::erase_if(rest_.stores, [&](const Store& store) {
      const bool fits = store.axes == arranged_.domain || (store.axes == outer && !splits_rows());
      if (!fits || !std::ranges::all_of(store.operands(),
                                        [&](int value) { return arranged_.is_available[value]; }))
        return false;
      own.nest.stores.push_back(store);
      return true;
    });
    std::vector<bool> is_found(rest_.instructions.size());
    for (std::size_t value = 0; value < is_found.size(); ++value)
      is_found[value] = arranged_.is_available[value] && rest_.instructions[value].over != 0;
    for (const int value : arranged_.partial) is_found[value] = true;
    const std::vector<bool> live = live_values(rest_, is_found);
    for (int value = 0; value < std::ssize(live); ++value) {
      if (live[value] && is_found[value]) handed_on_[value] = hand_on(own, value);
    }
    add_phase(pruned(own.nest));
    return rewritten(rest_,
                     [&](NestBuilder& builder, int value, Instruction instruction) {
                       if (!live[value]) return -1;
                       return is_found[value] ? take_up(builder, value)
                                              : builder.add(std::move(instruction));
                     })
        .nest;
  }

 private:
  bool splits_rows() const { return worker_loop_ >= 0 && arranged_.serial == 0; }
  Dim workers() const { return worker_loop_ < 0 ? 1 : rest_.loops[worker_loop_]; }
  bool runs_along_rows() const { return (bit(vector_loop_) & arranged_.inner) != 0; }

  void add_workers(WorkerCount count, int first_count) {
    count.work =
        element_count(rest_.extents_of(arranged_.serial != 0 ? arranged_.serial : arranged_.inner));
    if (count.work.is_constant()) {
      worker_loop_ = rest_.add_loop(count.for_work(count.work.value()));
      return;
    }
    count.name = fmt::format("_workers{}", first_count + kernel_.worker_counts.size());
    worker_loop_ = rest_.add_loop(Dim::named(count.name, count.for_work(count.work.example())));
    kernel_.worker_counts.push_back(count);
  }

  void order_loops() {
    vector_loop_ = arranged_.vector_loop ? *arranged_.vector_loop : rest_.add_loop(1);
    const AxisMask others = arranged_.domain & ~bit(vector_loop_);
    order_ = rest_.loops_in(others & ~arranged_.inner & ~arranged_.serial);
    // Neighbouring GPU threads then take neighbouring lines, which lets narrow ones coalesce.
    if (worker_loop_ >= 0) order_.push_back(worker_loop_);
    if (target_.is_gpu && arranged_.inner == 0 && worker_loop_ < 0) {
      const int crossing = crossing_axis(rest_.instructions, vector_loop_).value_or(-1);
      std::ranges::stable_partition(order_, [&](int loop) { return loop != crossing; });
    }
    if (!runs_along_rows()) order_.push_back(vector_loop_);
    if (order_.empty()) order_.push_back(rest_.add_loop(1));
    outer_count_ = static_cast<int>(order_.size());
    for (const AxisMask loops : {arranged_.serial, arranged_.inner})
      std::ranges::copy(rest_.loops_in(others & loops), std::back_inserter(order_));
    if (runs_along_rows()) order_.push_back(vector_loop_);
  }

  Access new_scratch(DType dtype, AxisMask loops) {
    Access access{static_cast<int>(kernel_.buffers.size()), 0, Shape(rest_.loops.size(), 0)};
    Shape shape;
    for (auto loop = order_.rbegin(); loop != order_.rend(); ++loop) {
      if ((loops & bit(*loop)) == 0) continue;
      access.strides[*loop] = element_count(shape);
      // A CPU can then update an accumulator's last vector without a mask.
      const Dim& extent = rest_.loops[*loop];
      const bool is_padded =
          !target_.is_gpu && *loop == vector_loop_ && extent.is_constant() && arranged_.serial != 0;
      shape.insert(shape.begin(),
                   is_padded ? round_up(extent.value(), target_.vector_bits / 32) : extent);
    }
    kernel_.buffers.push_back({"", Buffer::Role::scratch, dtype, shape});
    return access;
  }

  /// Stores a reduction or a scan, or each worker's part of a reduction.
  Access hand_on(NestBuilder& own, int value) {
    const Instruction& sweep = rest_.instructions[value];
    Store store{value, {}, sweep.axes};
    const bool is_partial = !arranged_.is_available[value];
    if (is_partial && arranged_.serial != 0) {
      store.value = sweep.operands.front();
      if ((sweep.over & arranged_.inner) != 0)
        store.value = own.reduce(sweep.op, store.value, arranged_.inner);
      if (sweep.op == Op::sum && sweep.dtype == f32 &&
          !is_short_run(element_count(rest_.extents_of(arranged_.serial)), workers()))
        store.value = own.convert(store.value, f64);
      store.combine = combiner_of(sweep.op);
    }
    store.access =
        new_scratch(own[store.value].dtype, sweep.axes | (is_partial ? bit(worker_loop_) : 0));
    return own.nest.stores.emplace_back(store).access;
  }

  int take_up(NestBuilder& builder, int value) const {
    const Instruction& sweep = rest_.instructions[value];
    const Access& access = handed_on_.at(value);
    const int stored = builder.add(
        {.op = Op::input, .dtype = kernel_.buffers[access.buffer].dtype, .access = access});
    if (arranged_.is_available[value]) return stored;
    const DType working = sweep.op == Op::sum && sweep.dtype == f32 ? f64 : sweep.dtype;
    return builder.convert(
        builder.reduce(sweep.op, builder.convert(stored, working), bit(worker_loop_)), sweep.dtype);
  }

  void add_phase(Nest nest) {
    nest = with_loops(std::move(nest), order_);
    const auto axis_of = [&](int loop) {
      return static_cast<int>(std::ranges::find(order_, loop) - order_.begin());
    };
    const int serial_count = std::popcount(arranged_.serial);
    const Shape inner(nest.loops.begin() + outer_count_ + serial_count, nest.loops.end());
    const Dim sharers = (splits_rows() ? workers() : 1) *
                        (runs_along_rows() ? policy_for(target_).partial_sums(inner) : 1);
    if (!is_short_run(element_count(inner), sharers)) {
      nest = rewritten(nest, [](NestBuilder& builder, int /*value*/, Instruction instruction) {
               if (instruction.op != Op::sum || instruction.dtype != f32)
                 return builder.add(std::move(instruction));
               instruction.dtype = f64;
               return builder.convert(builder.add(std::move(instruction)), f32);
             }).nest;
    }
    Phase phase = divide_into_passes(pruned(nest), outer_count_, serial_count);
    if (worker_loop_ >= 0) phase.worker_axis = axis_of(worker_loop_);
    phase.schedule.vector_axis = axis_of(vector_loop_);
    policy_for(target_).finish(phase, kernel_, target_);
    kernel_.phases.push_back(std::move(phase));
  }

  Nest rest_;
  Kernel& kernel_;
  const Target& target_;
  Arrangement arranged_;
  int worker_loop_ = -1;
  int vector_loop_ = 0;
  /// The loops that are the phase's axes.
  std::vector<int> order_;
  int outer_count_ = 0;
  std::map<int, Access> handed_on_;
};

/// A scatter takes its updates in order, which leaves a GPU few threads. With this, each row has
/// many, and each of them applies only the updates to its own share of the elements.
Nest with_owners(Nest nest) {
  constexpr std::int64_t threads_wanted = std::int64_t{1} << 16;
  const AxisMask ordered = nest.stores.front().ordered;
  const std::int64_t most =
      std::min(threads_wanted / magnitude(element_count(nest.extents_of(~ordered))),
               magnitude(element_count(nest.extents_of(ordered))) / 16);
  // Strides are seldom multiples of these primes.
  for (const std::int64_t owners : {1021, 251, 61, 13}) {
    if (owners > most) continue;
    const int loop = nest.add_loop(owners);
    NestBuilder builder = rewritten(nest);
    Store& store = builder.nest.stores.front();
    const int owner = builder.add(
        {.op = Op::iota, .dtype = i64, .access = {-1, 0, with_size(Shape(loop + 1, 0), loop, 1)}});
    const int is_own = builder.apply(
        Op::eq, {builder.apply(Op::fmod, {store.index, builder.size(owners)}), owner});
    store.guard = builder.apply(Op::bit_and, {store.guard, is_own});
    store.axes |= bit(loop);
    return builder.nest;
  }
  return nest;
}

void add_phases(Nest nest, Kernel& kernel, const Target& target, int first_count) {
  while (!nest.stores.empty()) {
    nest = tidied(nest);
    Nest staged = stage_reused_values(nest, kernel.buffers, target);
    if (!staged.stores.empty()) {
      add_phases(std::move(staged), kernel, target, first_count);
      nest = tidied(nest);
    }
    nest = PhaseTaker(std::move(nest), kernel, target, first_count).take();
  }
}

std::vector<std::string> named_sizes(const Kernel& kernel) {
  std::set<std::string> names;
  const auto note = [&](const Shape& dims) {
    for (const Dim& dim : dims) std::ranges::copy(dim.names(), std::inserter(names, names.end()));
  };
  const auto note_access = [&](const Access& access) {
    note({access.offset});
    note(access.strides);
  };
  for (const Phase& phase : kernel.phases) {
    for (int axis = 0; axis < phase.axis_count(); ++axis) note({phase.extent(axis)});
    for (const Instruction& instruction : phase.instructions) {
      note({instruction.size});
      note_access(instruction.access);
    }
    for_each_access(phase, note_access);
  }
  return {names.begin(), names.end()};
}

}  // namespace

Kernel schedule(Lowered lowered, const Target& target, int first_count) {
  Kernel& kernel = lowered.kernel;
  if (kernel.sort) {
    const Shape keys = kernel.buffers.front().shape;
    kernel.buffers.insert(kernel.buffers.end(), 2, {"", Buffer::Role::scratch, i64, keys});
  }
  for (Nest& nest : lowered.nests) {
    if (!target.is_gpu) {
      nest = unroll_short_loops(tidied(nest), target.vector_bits / 32);
    } else if (nest.stores.front().ordered != 0) {
      nest = with_owners(std::move(nest));
    }
    add_phases(std::move(nest), kernel, target, first_count);
  }
  kernel.sizes = named_sizes(kernel);
  return std::move(kernel);
}

}  // namespace fusewright::detail
