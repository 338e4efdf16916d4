// Decides where in a kernel's loops each value is computed, and lays out their tapes.

#include "fuser/schedule/repeats.h"

namespace fusewright::detail {
namespace {

template <typename Visit>
void for_each_store(std::vector<Repeat>& repeats, const Visit& visit) {
  for_each_repeat(repeats, [&](Repeat& repeat) {
    for (Block* block : {&repeat.step, &repeat.skipped, &repeat.after})
      std::ranges::for_each(block->stores, visit);
  });
}

/// Lists each value in the outermost block that can compute it.
class ValuePlacer {
 public:
  ValuePlacer(const Phase& phase, const Kernel& kernel)
      : phase_(phase), is_known_(phase.instructions.size()), axes_(phase.row_axes()) {
    is_filled_ = mapped(kernel.buffers,
                        [](const Buffer& buffer) { return buffer.role != Buffer::Role::scratch; });
  }

  void place(Repeat& repeat) {
    repeat.before.values = take(mapped(repeat.carries, &Carry::start), false);
    // A single step may be a branch that is not taken.
    if (phase_.extent(repeat.axis) != 1)
      std::ranges::copy(take(all_results(repeat), true), std::back_inserter(repeat.before.values));

    ValuePlacer inside = *this;
    inside.axes_ |= bit(repeat.axis);
    for (const Carry& carry : repeat.carries) inside.is_known_[carry.current] = true;
    repeat.skipped.values = ValuePlacer(inside).take(stored_by(repeat.skipped), false);
    for (Repeat& inner : repeat.in_test) inside.place(inner);
    if (repeat.condition >= 0) repeat.test.values = inside.take({repeat.condition}, false);
    for (Repeat& inner : repeat.in_step) inside.place(inner);
    repeat.step.values = inside.take(step_results(repeat), false);

    for (const Carry& carry : repeat.carries) is_known_[carry.last] = true;
    for (const Store& store : repeat.step.stores) is_filled_[store.access.buffer] = true;
    repeat.after.values = take(stored_by(repeat.after), false);
  }

 private:
  static std::vector<int> stored_by(const Block& block) {
    std::vector<int> values;
    for (const Store& store : block.stores)
      std::ranges::copy(store.operands(), std::back_inserter(values));
    return values;
  }

  static std::vector<int> step_results(const Repeat& repeat) {
    std::vector<int> values = stored_by(repeat.step);
    for (const Carry& carry : repeat.carries) values.push_back(carry.next);
    return values;
  }

  static std::vector<int> all_results(const Repeat& outermost) {
    std::vector<int> values;
    const std::span<const Repeat> all(&outermost, 1);
    for_each_repeat(all, [&](const Repeat& repeat) {
      std::ranges::copy(step_results(repeat), std::back_inserter(values));
      for (const Carry& carry : repeat.carries) values.push_back(carry.start);
      if (repeat.condition >= 0) values.push_back(repeat.condition);
    });
    return values;
  }

  /// An index is checked only by a step that is taken.
  bool can_come_early(const Instruction& one) const {
    return one.op != Op::result && one.op != Op::wrap_index && (one.axes & ~axes_) == 0 &&
           (!one.is_load() || is_filled_[one.access.buffer]) &&
           std::ranges::all_of(one.operands, [&](int operand) { return is_known_[operand]; });
  }

  /// The values that `results` need and that are not known, in order. They then are.
  std::vector<int> take(const std::vector<int>& results, bool only_early) {
    const std::vector<Instruction>& instructions = phase_.instructions;
    std::vector<bool> is_needed(instructions.size());
    for (const int value : results) is_needed[value] = true;
    for (auto value = std::ssize(instructions) - 1; value >= 0; --value) {
      if (!is_needed[value] || is_known_[value]) continue;
      for (const int operand : instructions[value].operands) is_needed[operand] = true;
    }
    std::vector<int> values;
    for (int value = 0; value < std::ssize(instructions); ++value) {
      if (!is_needed[value] || is_known_[value] ||
          (only_early && !can_come_early(instructions[value])))
        continue;
      values.push_back(value);
      is_known_[value] = true;
    }
    return values;
  }

  const Phase& phase_;
  std::vector<bool> is_known_;
  /// By buffer. A tape is filled once its loop has ended.
  std::vector<bool> is_filled_;
  AxisMask axes_;
};

/// The workers, the rows and then the steps.
Phase with_axes_in_order(Lowered& lowered) {
  Nest& nest = lowered.nests.front();
  const int step_axes = static_cast<int>(nest.loops.size() - lowered.row_loops.size());
  for_each_store(lowered.repeats, [&](const Store& store) { nest.stores.push_back(store); });
  std::vector<int> order = lowered.row_loops;
  if (order.empty()) order.push_back(nest.add_loop(1));
  order.insert(order.begin(), nest.add_loop(1));
  const int first_step = static_cast<int>(order.size());
  std::ranges::copy(sequence(step_axes), std::back_inserter(order));
  nest = with_loops(std::move(nest), order);

  Phase phase;
  phase.outer = {1};
  phase.serial.assign(nest.loops.begin() + 1, nest.loops.begin() + first_step);
  phase.inner.assign(nest.loops.begin() + first_step, nest.loops.end());
  phase.worker_axis = 0;
  phase.vector_axis = first_step - 1;
  phase.instructions = std::move(nest.instructions);
  phase.repeats = std::move(lowered.repeats);
  auto next = nest.stores.begin();
  for_each_store(phase.repeats, [&](Store& store) { store = *next++; });
  for_each_repeat(phase.repeats, [&](Repeat& repeat) { repeat.axis += first_step; });
  return phase;
}

/// Gives each worker's rows their own places. They lie side by side, as the lanes or the threads
/// that use them do.
void widen_tapes(Phase& phase, Kernel& kernel, std::int64_t rows_in_hand, bool coalesces) {
  const Dim side_by_side = coalesces ? phase.workers() : rows_in_hand;
  const auto widen = [&](Access& access) {
    const Buffer& tape = kernel.buffers[access.buffer];
    if (tape.role != Buffer::Role::scratch) return;
    access.offset = access.offset * side_by_side;
    for (Dim& stride : access.strides) stride = stride * side_by_side;
    access.strides[phase.worker_axis] = coalesces ? 1 : element_count(tape.shape) * rows_in_hand;
    access.strides[phase.vector_axis] = rows_in_hand > 1 ? 1 : 0;
  };
  for (Instruction& instruction : phase.instructions) {
    if (instruction.is_load()) widen(instruction.access);
  }
  for_each_store(phase.repeats, [&](Store& store) { widen(store.access); });
  for (Buffer& tape : kernel.buffers) {
    if (tape.role == Buffer::Role::scratch) tape.shape.push_back(phase.workers() * rows_in_hand);
  }
}

}  // namespace

Phase repeating_phase(Lowered& lowered, Kernel& kernel, const Policy& policy,
                      const std::string& workers_name) {
  Phase phase = with_axes_in_order(lowered);
  ValuePlacer placer(phase, kernel);
  for (Repeat& repeat : phase.repeats) placer.place(repeat);

  Dim tape_bytes = 0;
  for (const Buffer& buffer : kernel.buffers) {
    if (buffer.role == Buffer::Role::scratch)
      tape_bytes = tape_bytes + element_count(buffer.shape) * size_of(buffer.dtype);
  }
  WorkerCount count = policy.share_loops(phase, tape_bytes);
  count.work = element_count(phase.serial);
  if (count.work.is_constant() && count.results.is_constant()) {
    phase.outer = {count.for_sizes()};
  } else {
    count.name = workers_name;
    phase.outer = {Dim::named(count.name, count.for_sizes())};
    kernel.worker_counts.push_back(count);
  }
  widen_tapes(phase, kernel, count.grain, policy.habits.coalesces);
  return phase;
}

}  // namespace fusewright::detail
