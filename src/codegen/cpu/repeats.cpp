// Loops whose state stays in registers, with lanes across rows.

#include "codegen/cpu/repeats.h"

#include "codegen/cpu/library.h"

namespace fusewright::detail::cpu {
namespace {

constexpr std::int64_t steps_between_checks = 4096;
/// Each step's items lie far from the last, where the processor would not look for them.
constexpr int steps_prefetched = 8;

class RepeatEmitter {
 public:
  RepeatEmitter(Builder& builder, const Kernel& kernel, const Phase& phase)
      : builder_(builder),
        kernel_(kernel),
        phase_(phase),
        blocks_(builder, kernel, phase),
        until_check_(builder.variable(builder.index(steps_between_checks))) {}

  void emit_worker(const Vec& worker) {
    Scope scope{std::vector<std::optional<Vec>>(phase_.axis_count()),
                std::vector<std::optional<Vec>>(phase_.instructions.size())};
    scope.position[phase_.worker_axis] = worker;
    const std::int64_t tile = phase_.cpu().tile;
    const Vec tiles_in_line = (extent(phase_.vector_axis) + (tile - 1)) / tile;
    const Vec tiles = tiles_in_line *
                      blocks_.size(element_count({phase_.serial.begin(), phase_.serial.end() - 1}));
    const Vec workers = blocks_.size(phase_.workers());
    builder_.count(
        {worker * tiles / workers, (worker + 1) * tiles / workers}, [&](const Vec& number) {
          Vec line = number / tiles_in_line;
          for (int axis = phase_.vector_axis - 1; axis >= phase_.first_serial(); --axis) {
            scope.position[axis] = line % extent(axis);
            line = line / extent(axis);
          }
          emit_tile(scope, number % tiles_in_line * tile);
        });
  }

 private:
  Vec extent(int axis) const { return blocks_.size(phase_.extent(axis)); }

  void emit_tile(const Scope& outside, const Vec& first) {
    const std::int64_t tile = phase_.cpu().tile;
    const Dim& rows = phase_.extent(phase_.vector_axis);
    const Vec end = extent(phase_.vector_axis);
    const auto emit_rows = [&](const Vec& position, bool is_whole) {
      Scope scope = outside;
      scope.position[phase_.vector_axis] = position;
      if (is_whole) {
        scope.parts = phase_.cpu().unroll;
      } else if (!is_multiple_of(rows, phase_.lanes)) {
        scope.mask = builder_.mask_for(end - position);
        scope.last_lane = end - position - 1;
      }
      for (const Repeat& repeat : phase_.repeats) emit(scope, repeat);
    };
    const auto whole = [&] { emit_rows(first, true); };
    const auto partial = [&] {
      builder_.count(
          {first, end}, [&](const Vec& position) { emit_rows(position, false); }, phase_.lanes);
    };
    if (is_multiple_of(rows, tile)) return whole();
    if (rows.is_constant() && rows.value() < tile) return partial();
    builder_.when(first + tile <= end, whole, partial);
  }

  void emit_block(Scope& scope, const Block& block) {
    Maths careful(false);
    blocks_.compute(scope, block.values, careful);
    blocks_.store(scope, block);
  }

  void prefetch_items(const Scope& scope, const Repeat& repeat) {
    for (const int value : repeat.step.values) {
      if (phase_.instructions[value].op != Op::input || scope.mask) continue;
      Access ahead = phase_.instructions[value].access;
      const Dim& stride = ahead.strides[repeat.axis];
      if (kernel_.buffers[ahead.buffer].role == Buffer::Role::scratch || stride == 0 ||
          ahead.strides[phase_.vector_axis] != 1)
        continue;
      ahead.offset = ahead.offset + stride * (repeat.is_reversed ? -1 : 1) * steps_prefetched;
      builder_.prefetch(blocks_.place(scope, ahead), scope.parts);
    }
  }

  /// A bad index ends the kernel too, since the loop may be waiting for what it could not read.
  void check_now_and_then() {
    builder_.set(until_check_, builder_.get(until_check_) - 1);
    builder_.when(builder_.get(until_check_) != 0, {}, [&] {
      builder_.set(until_check_, builder_.index(steps_between_checks));
      builder_.leave_if(builder_.ask(stop_checker) != 0);
      if (kernel_.fault_buffer() < 0) return;
      Place fault = blocks_.start_of(kernel_.fault_buffer());
      fault.stride = builder_.index(0);
      builder_.leave_if(builder_.any(builder_.load(fault, 1) != 0));
    });
  }

  void emit(Scope& outside, const Repeat& repeat) {
    emit_block(outside, repeat.before);
    const std::vector<Variable> state = mapped(repeat.carries, [&](const Carry& carry) {
      const bool varies = (phase_.instructions[carry.current].axes & bit(phase_.vector_axis)) != 0;
      return builder_.variable(varies ? outside[carry.start] : outside[carry.start].part(0),
                               varies ? outside.parts : 1);
    });
    const Vec count = repeat.is_endless ? builder_.index(std::numeric_limits<std::int64_t>::max())
                                        : extent(repeat.axis);
    const auto scope_after = [&](const Vec& steps) {
      Scope scope = outside;
      scope.position[repeat.axis] = repeat.is_reversed ? count - 1 - steps : steps;
      return scope;
    };
    const auto skip = [&](const Vec& steps) {
      Scope scope = scope_after(steps);
      emit_block(scope, repeat.skipped);
    };

    const Variable done = builder_.variable(builder_.index(0));
    const Variable limit = builder_.variable(count);
    const auto turn = [&] {
      const Vec steps = builder_.get(done);
      Scope scope = scope_after(steps);
      for (auto own = state.begin(); const Carry& carry : repeat.carries)
        scope.values[carry.current] = builder_.get(*own++);
      for (const Repeat& inner : repeat.in_test) emit(scope, inner);
      emit_block(scope, repeat.test);
      const auto step = [&] {
        prefetch_items(scope, repeat);
        for (const Repeat& inner : repeat.in_step) emit(scope, inner);
        emit_block(scope, repeat.step);
        for (auto own = state.begin(); const Carry& carry : repeat.carries)
          builder_.set(*own++, scope[carry.next]);
      };
      builder_.set(done, steps + 1);
      if (repeat.condition < 0) {
        step();
      } else {
        const Vec goes_on = scope[repeat.condition];
        builder_.when(builder_.any(scope.mask ? goes_on & *scope.mask : goes_on), step,
                      [&] { repeat.stops ? builder_.set(limit, steps) : skip(steps); });
      }
      if (phase_.extent(repeat.axis) != 1) check_now_and_then();
    };
    builder_.loop([&] { return builder_.get(done) < builder_.get(limit); }, turn);
    if (repeat.stops && !repeat.skipped.stores.empty())
      builder_.count({builder_.get(limit), count}, skip);

    for (auto own = state.begin(); const Carry& carry : repeat.carries)
      outside.values[carry.last] = builder_.get(*own++);
    emit_block(outside, repeat.after);
  }

  Builder& builder_;
  const Kernel& kernel_;
  const Phase& phase_;
  BlockEmitter blocks_;
  Variable until_check_;
};

}  // namespace

void emit_repeats(Builder& builder, const Kernel& kernel, const Phase& phase, const Range& tasks) {
  RepeatEmitter emitter(builder, kernel, phase);
  builder.count(tasks, [&](const Vec& worker) { emitter.emit_worker(worker); });
}

}  // namespace fusewright::detail::cpu
