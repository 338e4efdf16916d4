#include "fuser/schedule/schedule.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "fuser/schedule/arrangement.h"
#include "fuser/schedule/repeats.h"
#include "fuser/schedule/short_rows.h"
#include "fuser/schedule/staging.h"
#include "fuser/schedule/sweeps.h"
#include "fuser/schedule/tiling.h"

namespace fusewright::detail {
namespace {

/// Takes one phase off a nest. What the rest of the nest needs from it goes through scratch memory.
class PhaseTaker {
 public:
  PhaseTaker(Nest nest, Kernel& kernel, const Policy& policy, int first_count)
      : rest_(std::move(nest)),
        kernel_(kernel),
        policy_(policy),
        arranged_(arrange(rest_, policy, kernel.worker_counts, kernel.buffers)) {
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
    std::vector<bool> is_found = found_values();
    for (const CentredSum& centred : arranged_.recentred) {
      // All that is left of it for the rest to compute is its centre.
      rest_.instructions[centred.sum].operands = {centred.centre};
    }
    const std::vector<bool> live = live_values(rest_, is_found);
    for (int value = 0; value < std::ssize(live); ++value) {
      if (live[value] && is_found[value]) handed_on_[value] = hand_on(own, value);
    }
    for (const CentredSum& centred : arranged_.recentred) {
      Parts& parts = recentred_[centred.sum] = {centred.form};
      for (const int part : workers_parts(own, centred))
        parts.accesses.push_back(
            store_in_scratch(own, {part, {}, own[centred.sum].axes}, bit(worker_loop_)));
    }
    add_phase(pruned(own.nest));
    return rewritten(rest_,
                     [&](NestBuilder& builder, int value, Instruction instruction) {
                       if (!live[value]) return -1;
                       if (recentred_.contains(value)) return join(builder, value, instruction);
                       return is_found[value] ? take_up(builder, value)
                                              : builder.add(std::move(instruction));
                     })
        .nest;
  }

 private:
  struct Parts {
    Op form = Op::sub;
    std::vector<Access> accesses = {};
  };

  /// The values that the rest of the nest takes from this phase, if it needs them.
  std::vector<bool> found_values() const {
    std::vector<bool> is_found;
    std::vector<bool> is_swept;
    for (const Instruction& self : rest_.instructions) {
      const auto has_operand = [&](auto is_wanted) {
        return std::ranges::any_of(self.operands, is_wanted);
      };
      is_swept.push_back(self.over != 0 || has_operand([&](int value) { return is_swept[value]; }));
      const bool is_costly = !is_cheap(self.op) || has_operand([&](int value) {
        return self.op == Op::cast && rest_.instructions[value].dtype == f64;
      });
      const bool is_finished_here = policy_.habits.stores_row_values && is_swept.back() &&
                                    is_costly && (self.axes & arranged_.inner) == 0;
      is_found.push_back(arranged_.is_available[is_found.size()] &&
                         (self.over != 0 || is_finished_here));
    }
    for (const int value : arranged_.partial) is_found[value] = true;
    return is_found;
  }

  /// Whether `sharers` threads or lanes of each worker can add these terms in f32.
  bool is_short_run(const Dim& terms, std::int64_t sharers, bool is_shared) const {
    const std::int64_t longest = longest_f32_run * sharers;
    if (is_shared && longest_share_ <= longest) return true;
    const Dim count = is_shared ? workers() : 1;
    return terms.is_constant() && count.is_constant() && terms.value() <= longest * count.value();
  }

  bool splits_rows() const { return worker_loop_ >= 0 && arranged_.serial == 0; }
  Dim workers() const { return worker_loop_ < 0 ? 1 : rest_.loops[worker_loop_]; }
  bool runs_along_rows() const { return (bit(vector_loop_) & arranged_.inner) != 0; }

  /// Whether some array in memory has an element for each term. Partial results are few beside it.
  bool reads_every_term() const {
    const std::int64_t terms = element_count(rest_.extents_of(arranged_.domain)).example();
    return std::ranges::any_of(rest_.instructions, [&](const Instruction& load) {
      return load.is_load() && load.axes == arranged_.domain &&
             (2 * element_count(kernel_.buffers[load.access.buffer].shape).example() >= terms);
    });
  }

  /// The terms of a fused sum, such as those of a product, can be far more than any array holds.
  void bound_results(WorkerCount& count) const {
    // A block of a region has few workers.
    if (policy_.target.runs_on_one_thread) return;
    Dim results = 0;
    for (const int value : arranged_.partial) {
      const Dim own = element_count(rest_.extents_of(rest_.instructions[value].axes));
      if (results == 0 || magnitude(own) > magnitude(results)) results = own;
    }
    // A bound on named sizes takes wider accumulators, since a share may then be of any length.
    if ((!results.is_constant() || !count.work.is_constant()) && reads_every_term()) return;
    count.results = results;
    count.most_results = policy_.habits.most_partial_results;
  }

  void add_workers(WorkerCount count, int first_count) {
    count.work =
        element_count(rest_.extents_of(arranged_.serial != 0 ? arranged_.serial : arranged_.inner));
    bound_results(count);
    if (count.results == 0) longest_share_ = count.longest_share;
    if (count.work.is_constant() && count.results.is_constant()) {
      worker_loop_ = rest_.add_loop(count.for_sizes());
      return;
    }
    count.name = fmt::format("_workers{}", first_count + kernel_.worker_counts.size());
    worker_loop_ = rest_.add_loop(Dim::named(count.name, count.for_sizes()));
    kernel_.worker_counts.push_back(count);
  }

  void order_loops() {
    vector_loop_ = arranged_.vector_loop ? *arranged_.vector_loop : rest_.add_loop(1);
    const AxisMask others = arranged_.domain & ~bit(vector_loop_);
    order_ = rest_.loops_in(others & ~arranged_.inner & ~arranged_.serial);
    // Neighbouring tasks then take neighbouring lines, which lets narrow ones coalesce.
    if (worker_loop_ >= 0) {
      const bool only_stores = policy_.habits.coalesces && arranged_.partial.empty();
      const auto follows = [&](int loop) { return only_stores && bit(loop) > arranged_.serial; };
      order_.insert(std::ranges::find_if(order_, follows), worker_loop_);
    }
    if (policy_.habits.coalesces && arranged_.inner == 0 && worker_loop_ < 0) {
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
      const Dim& extent = rest_.loops[*loop];
      const bool is_padded = *loop == vector_loop_ && extent.is_constant() && arranged_.serial != 0;
      shape.insert(shape.begin(),
                   is_padded ? round_up(extent.value(), policy_.habits.padding) : extent);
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
          !is_short_run(element_count(rest_.extents_of(arranged_.serial)), 1, true))
        store.value = own.convert(store.value, f64);
      store.combine = combiner_of(sweep.op);
    }
    return store_in_scratch(own, store, is_partial ? bit(worker_loop_) : 0);
  }

  Access store_in_scratch(NestBuilder& own, Store store, AxisMask workers) {
    const auto key = std::tuple(store.value, store.axes, store.combine);
    if (!stored_.contains(key)) {
      store.access = new_scratch(own[store.value].dtype, store.axes | workers);
      stored_[key] = own.nest.stores.emplace_back(store).access;
    }
    return stored_[key];
  }

  int load(NestBuilder& builder, const Access& access) const {
    return builder.add(
        {.op = Op::input, .dtype = kernel_.buffers[access.buffer].dtype, .access = access});
  }

  int join(NestBuilder& builder, int value, const Instruction& sum) const {
    const auto& [form, accesses] = recentred_.at(value);
    std::vector<int> parts =
        mapped(accesses, [&](const Access& access) { return load(builder, access); });
    return joined_parts(builder, form, parts, sum.operands.front(), bit(worker_loop_),
                        element_count(rest_.extents_of(sum.over)));
  }

  int take_up(NestBuilder& builder, int value) const {
    const Instruction& sweep = rest_.instructions[value];
    const int stored = load(builder, handed_on_.at(value));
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
    const std::int64_t sharers = runs_along_rows() ? policy_.partial_sums(inner) : 1;
    if (!is_short_run(element_count(inner), sharers, splits_rows())) {
      nest = rewritten(nest, [](NestBuilder& builder, int /*value*/, Instruction instruction) {
               if (instruction.op != Op::sum || instruction.dtype != f32)
                 return builder.add(std::move(instruction));
               instruction.dtype = f64;
               return builder.convert(builder.add(std::move(instruction)), f32);
             }).nest;
    }
    Phase phase = divide_into_sweeps(pruned(nest), outer_count_, serial_count);
    if (worker_loop_ >= 0) phase.worker_axis = axis_of(worker_loop_);
    phase.vector_axis = axis_of(vector_loop_);
    policy_.finish(phase, kernel_);
    kernel_.phases.push_back(std::move(phase));
  }

  Nest rest_;
  Kernel& kernel_;
  const Policy& policy_;
  Arrangement arranged_;
  int worker_loop_ = -1;
  /// The most that a worker gets, whatever the named sizes are.
  std::int64_t longest_share_ = WorkerCount().longest_share;
  int vector_loop_ = 0;
  /// The loops that are the phase's axes.
  std::vector<int> order_;
  int outer_count_ = 0;
  std::map<int, Access> handed_on_;
  std::map<int, Parts> recentred_;
  std::map<std::tuple<int, AxisMask, Op>, Access> stored_;
};

void add_phases(Nest nest, Kernel& kernel, const Policy& policy, int first_count) {
  while (!nest.stores.empty()) {
    nest = tidied(nest);
    Nest staged = stage_reused_values(nest, kernel.buffers, policy);
    if (!staged.stores.empty()) {
      add_phases(std::move(staged), kernel, policy, first_count);
      nest = tidied(nest);
    }
    nest = PhaseTaker(std::move(nest), kernel, policy, first_count).take();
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
    if (const auto& product = phase.product) {
      note(product->shape());
      note({product->depth});
      for (const Access& array : {product->left, product->right, product->result})
        note_access(array);
    }
  }
  return {names.begin(), names.end()};
}

}  // namespace

Step schedule(Lowered lowered, const Policy& policy, std::vector<WorkerCount>& worker_counts) {
  if (auto* kernel = std::get_if<Kernel>(&lowered.step)) {
    if (lowered.product) {
      const std::vector<Nest> epilogue = std::exchange(lowered.nests, {});
      kernel->phases.push_back(product_phase(
          *lowered.product, epilogue.empty() ? nullptr : &epilogue.front(), *kernel, policy));
    }
    if (!lowered.repeats.empty()) {
      kernel->phases.push_back(repeating_phase(lowered, *kernel, policy,
                                               fmt::format("_workers{}", worker_counts.size())));
      lowered.nests.clear();
    }
    for (Nest& nest : lowered.nests) {
      if (policy.habits.crosses_short_rows)
        nest = unroll_short_loops(tidied(nest), policy.target.vector_bits / 32);
      add_phases(std::move(nest), *kernel, policy, static_cast<int>(worker_counts.size()));
    }
    kernel->sizes = named_sizes(*kernel);
    std::ranges::copy(kernel->worker_counts, std::back_inserter(worker_counts));
  }
  return std::move(lowered.step);
}

}  // namespace fusewright::detail
