#include "fuser/schedule/arrangement.h"

#include <algorithm>
#include <limits>
#include <tuple>

#include "fuser/schedule/short_rows.h"

namespace fusewright::detail {
namespace {

/// The axis along which an access is contiguous, if its steps along `vector_axis` are long.
std::optional<int> crossing_axis_of(const Access& access, int vector_axis) {
  constexpr std::int64_t far = 16;
  const Shape& strides = access.strides;
  if (strides[vector_axis] == 0 || magnitude(strides[vector_axis]) <= far) return std::nullopt;
  const auto near = std::ranges::find(strides, Dim(1));
  return near != strides.end() ? std::optional<int>(near - strides.begin()) : std::nullopt;
}

class Arranger {
 public:
  Arranger(const Nest& nest, const Policy& policy, const std::vector<WorkerCount>& worker_counts,
           const std::vector<Buffer>& buffers)
      : nest_(nest), policy_(policy), worker_counts_(worker_counts), buffers_(buffers) {
    for (const Instruction& instruction : nest.instructions) {
      AxisMask earlier = 0;
      for (const int operand : instruction.operands)
        earlier |= swept_before_[operand] | nest.instructions[operand].over;
      swept_before_.push_back(earlier);
      if (!instruction.is_scan()) swept_again_ |= earlier & instruction.axes;
    }
  }

  Arrangement run() {
    const Instruction* lead = choose_lead();
    if (lead == nullptr) {
      arrange_store();
    } else {
      arrange_rows(*lead);
    }
    return std::move(result_);
  }

 private:
  AxisMask domain_of(const Instruction& sweep) const { return sweep.axes | sweep.over; }
  std::int64_t count_of(AxisMask loops) const {
    return magnitude(element_count(nest_.extents_of(loops)));
  }

  /// The most elements that the loops may have.
  std::int64_t reach_of(AxisMask loops) const {
    SizeBindings most;
    for (const WorkerCount& count : worker_counts_) most[count.name] = count.most;
    const Dim count = element_count(nest_.extents_of(loops)).substitute(most);
    return count.is_constant() ? count.value() : std::numeric_limits<std::int32_t>::max();
  }

  std::optional<int> fastest_of(AxisMask mask) const {
    const std::vector<int> loops = nest_.loops_in(mask);
    if (loops.empty()) return std::nullopt;
    const auto is_long = [&](int loop) {
      return magnitude(nest_.loops[loop]) >= policy_.habits.shortest_vector_loop;
    };
    const auto found = std::ranges::find_if(loops.rbegin(), loops.rend(), is_long);
    return found != loops.rend() ? *found : loops.back();
  }

  bool has_fastest(AxisMask some, AxisMask domain) const {
    return (some & bit(fastest_of(domain).value_or(0))) != 0;
  }

  /// Small sweeps go first, since a large one may be waiting for them.
  const Instruction* choose_lead() const {
    const auto rank = [&](const Instruction& sweep) {
      return std::tuple(-count_of(domain_of(sweep)),
                        sweep.is_scan() || (sweep.over & swept_again_) != 0,
                        has_fastest(sweep.over, domain_of(sweep)), -count_of(sweep.over));
    };
    const Instruction* lead = nullptr;
    for (std::size_t value = 0; value < nest_.instructions.size(); ++value) {
      const Instruction& sweep = nest_.instructions[value];
      if (sweep.over != 0 && swept_before_[value] == 0 &&
          (lead == nullptr || rank(sweep) > rank(*lead)))
        lead = &sweep;
    }
    return lead;
  }

  /// With `sweeps`, the reductions and scans along whole rows are available too.
  void find_available(bool sweeps) {
    std::vector<bool>& available = result_.is_available = {};
    for (const Instruction& instruction : nest_.instructions) {
      const bool fits = instruction.over == 0 ? (instruction.axes & ~result_.domain) == 0
                                              : sweeps && instruction.over == result_.inner &&
                                                    domain_of(instruction) == result_.domain;
      available.push_back(fits && std::ranges::all_of(instruction.operands, [&](int operand) {
                            return available[operand];
                          }));
    }
  }

  /// The reductions that are not available, though their operands are.
  std::vector<int> waiting_reductions() const {
    std::vector<int> waiting;
    for (int value = 0; value < std::ssize(nest_.instructions); ++value) {
      const Instruction& instruction = nest_.instructions[value];
      if (instruction.is_reduction() && !result_.is_available[value] &&
          result_.is_available[instruction.operands.front()])
        waiting.push_back(value);
    }
    return waiting;
  }

  void arrange_store() {
    const Store& store = nest_.stores.front();
    result_.domain = store.axes;
    if (store.index < 0 && turn_short_rows()) return;
    result_.inner = store.ordered;
    result_.vector_loop = fastest_of(store.axes & ~store.ordered);
    find_available(false);
    if (store.ordered != 0 && policy_.habits.scatters_in_memory_order) follow_updates(store);
    if (store.ordered != 0 || !result_.vector_loop) return;
    std::optional<int> crossing = crossing_axis(nest_.instructions, *result_.vector_loop);
    if (!crossing && store.index < 0) repeat_shared_loads(*result_.vector_loop);
    if (policy_.habits.crossing_rows == 0) return;
    for (const Store& other : nest_.stores) {
      if (!crossing && other.is_plain())
        crossing = crossing_axis_of(other.access, *result_.vector_loop);
    }
    if (!crossing || (store.axes & bit(*crossing)) == 0) return;
    result_.serial = bit(*crossing);
    result_.workers = {.name = "",
                       .work = 0,
                       .grain = policy_.habits.crossing_rows,
                       .most = std::numeric_limits<std::int32_t>::max()};
  }

  /// Takes a scatter's updates in the order in which they lie. Lanes across rows, or narrow
  /// columns of every row in turn, would miss the cache at each step.
  void follow_updates(const Store& store) {
    if (!has_fastest(store.ordered, store.axes)) {
      std::swap(result_.inner, result_.serial);
    } else if (std::ranges::all_of(nest_.instructions, suits_one_lane)) {
      result_.vector_loop.reset();
    }
  }

  /// Lets each worker walk the loop along which most loads stand still, so that it makes them once.
  void repeat_shared_loads(int vector_loop) {
    const auto shared_along = [&](int loop) {
      const auto count = std::ranges::count_if(nest_.instructions, [&](const Instruction& load) {
        const bool is_in_domain = load.axes != 0 && (load.axes & ~result_.domain) == 0;
        return load.is_load() && is_in_domain && (load.axes & bit(loop)) == 0;
      });
      return std::pair(count, count_of(bit(loop)));
    };
    const std::vector<int> loops = nest_.loops_in(result_.domain & ~bit(vector_loop));
    const auto best = std::ranges::max_element(loops, {}, shared_along);
    if (best == loops.end() || shared_along(*best).first == 0) return;
    result_.workers = policy_.repeat(count_of(result_.domain & ~bit(*best)), count_of(bit(*best)));
    if (result_.workers) result_.serial = bit(*best);
  }

  /// Lays the lanes across rows, if those are short and the domain has both of the last loops.
  bool turn_short_rows() {
    const int last = static_cast<int>(nest_.loops.size()) - 1;
    if (!policy_.habits.crosses_short_rows || !turns_short_rows(nest_)) return false;
    const AxisMask last_two = bit(last) | bit(last - 1);
    if ((result_.domain & last_two) != last_two) return false;
    result_.inner = bit(last);
    result_.vector_loop = last - 1;
    find_available(true);
    return true;
  }

  void arrange_rows(const Instruction& lead) {
    const AxisMask domain = result_.domain = domain_of(lead);
    const AxisMask outer = domain & ~lead.over;
    const auto has = [&](auto is_wanted) {
      return std::ranges::any_of(nest_.instructions, is_wanted);
    };
    const bool is_sequential = has([&](const Instruction& other) {
      return (other.op == Op::recurrence || other.is_run()) && other.over == lead.over;
    });
    result_.inner = lead.over;
    if (std::countr_zero(lead.over) + 1 == std::ssize(nest_.loops) && turn_short_rows()) return;
    result_.vector_loop = fastest_of(is_sequential ? outer : domain);
    const bool contiguous = !is_sequential && has_fastest(lead.over, domain);
    const bool has_scan =
        has([&](const Instruction& other) { return other.is_scan() && other.over == lead.over; });
    if (!has_scan && !is_sequential && split_rows(lead, contiguous)) return;
    find_available(true);
    if (contiguous) add_accumulators();
  }

  /// Shares each row among workers, if the policy wants that.
  bool split_rows(const Instruction& lead, bool contiguous) {
    find_available(false);
    std::vector<int> partial = waiting_reductions();
    std::erase_if(partial, [&](int value) {
      return nest_.instructions[value].over != lead.over ||
             domain_of(nest_.instructions[value]) != result_.domain;
    });
    // A column's worker has no place for its share.
    std::vector<CentredSum> recentred;
    if (policy_.habits.recentres && contiguous) recentred = centred_sums(nest_, partial);
    const std::int64_t reach = reach_of(lead.over);
    std::int64_t cost = 0;
    for (const Instruction& instruction : nest_.instructions)
      cost += instruction.axes == result_.domain ? primitive(instruction.op).cost : 0;
    result_.workers = policy_.split(
        {count_of(result_.domain & ~lead.over), reach, contiguous, (lead.over & swept_again_) != 0,
         joins_workers(nest_, lead, buffers_),
         count_of(lead.over) * bytes_loaded_for(lead.operands.front()), !recentred.empty(), cost});
    if (!result_.workers) return false;
    // Each phase then leaves fewer partial results than it was given.
    WorkerCount& workers = *result_.workers;
    workers.most = std::clamp<std::int64_t>(reach / workers.grain, 1, workers.most);
    // A worker takes whole lines of a reduction down columns, and accumulates them.
    if (!contiguous) std::swap(result_.inner, result_.serial);
    result_.partial = std::move(partial);
    result_.recentred = std::move(recentred);
    return true;
  }

  /// For each element of the domain.
  std::int64_t bytes_loaded_for(int value) const {
    const std::vector<bool> is_needed = live_values({{}, nest_.instructions, {{value, {}}}});
    std::int64_t bytes = 0;
    for (int other = 0; other <= value; ++other) {
      const Instruction& load = nest_.instructions[other];
      if (is_needed[other] && load.is_load() && load.axes == result_.domain)
        bytes += size_of(load.dtype);
    }
    return bytes;
  }

  /// Takes on the reductions across rows.
  void add_accumulators() {
    const AxisMask inner = result_.inner;
    const AxisMask outer = result_.domain & ~inner;
    AxisMask serial = 0;
    std::vector<int> accumulated;
    int per_element = 0;
    for (const int value : waiting_reductions()) {
      const Instruction& reduction = nest_.instructions[value];
      const AxisMask along_rows = reduction.over & inner;
      const bool fits = (domain_of(reduction) == result_.domain || domain_of(reduction) == outer) &&
                        (along_rows == 0 || along_rows == inner);
      if (!fits || (reduction.over & outer) == 0 ||
          (serial != 0 && serial != (reduction.over & outer)))
        continue;
      serial = reduction.over & outer;
      accumulated.push_back(value);
      if ((reduction.axes & inner) != 0) ++per_element;
    }
    if (accumulated.empty()) return;
    result_.workers = policy_.accumulate(count_of(outer & ~serial), count_of(serial),
                                         element_count(nest_.extents_of(inner)), per_element);
    if (!result_.workers) return;
    result_.serial = serial;
    result_.partial = accumulated;
  }

  const Nest& nest_;
  const Policy& policy_;
  const std::vector<WorkerCount>& worker_counts_;
  const std::vector<Buffer>& buffers_;
  /// For each value, the loops of the reductions and scans that it depends on.
  std::vector<AxisMask> swept_before_;
  /// The loops that are walked again with the result of a sweep along them.
  AxisMask swept_again_ = 0;
  Arrangement result_;
};

}  // namespace

Arrangement arrange(const Nest& nest, const Policy& policy,
                    const std::vector<WorkerCount>& worker_counts,
                    const std::vector<Buffer>& buffers) {
  return Arranger(nest, policy, worker_counts, buffers).run();
}

bool suits_one_lane(const Instruction& instruction) {
  const bool is_quick = instruction.operands.empty() || instruction.is_load() ||
                        instruction.op == Op::wrap_index || is_cheap(instruction.op);
  return is_quick && instruction.over == 0 && !is_half(instruction.dtype);
}

bool joins_workers(const Nest& nest, const Instruction& reduction,
                   const std::vector<Buffer>& buffers) {
  const Instruction* term = &nest.instructions[reduction.operands.front()];
  if (term->op == Op::cast) term = &nest.instructions[term->operands.front()];
  return term->is_load() && buffers[term->access.buffer].role == Buffer::Role::scratch;
}

std::optional<int> crossing_axis(const std::vector<Instruction>& instructions, int vector_axis) {
  for (const Instruction& instruction : instructions) {
    if (instruction.op != Op::input) continue;
    if (const std::optional<int> axis = crossing_axis_of(instruction.access, vector_axis))
      return axis;
  }
  return std::nullopt;
}

}  // namespace fusewright::detail
