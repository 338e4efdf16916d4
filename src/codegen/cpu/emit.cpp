// The loops of a phase.

#include "codegen/cpu/emit.h"

#include <algorithm>

#include "codegen/cpu/blocks.h"
#include "codegen/cpu/lanes.h"
#include "codegen/cpu/operations.h"
#include "codegen/cpu/product/product.h"
#include "codegen/cpu/repeats.h"
#include "kernel/picks.h"

namespace fusewright::detail::cpu {
namespace {

/// After an unusual operand, this many steps are taken carefully, since more tend to follow.
constexpr int careful_steps = 8;

class PhaseEmitter {
 public:
  PhaseEmitter(Builder& builder, const Kernel& kernel, const Phase& phase)
      : builder_(builder), phase_(phase), schedule_(phase.cpu()), blocks_(builder, kernel, phase) {}

  void emit(const Range& tasks) {
    Scope scope{std::vector<std::optional<Vec>>(phase_.axis_count()),
                std::vector<std::optional<Vec>>(phase_.instructions.size())};
    hoist_all(scope);
    if (phase_.product)
      return emit_product(builder_, *phase_.product, blocks_, tasks, epilogue(scope));
    builder_.count(tasks, [&](const Vec& task) { emit_task(scope, task); });
    if (schedule_.streams) builder_.fence();
  }

 private:
  using Compute = std::function<void(Scope&, Maths&)>;
  /// Finishes one step of a vector loop, once its values are known to be right.
  using Finish = std::function<void(Scope&)>;

  Vec size(const Dim& dim) const { return blocks_.size(dim); }
  Range whole(int axis) const { return {builder_.index(0), size(phase_.extent(axis))}; }

  /// This worker's share of `total`, in multiples of `granule`.
  Range share_of(const Scope& scope, const Dim& total, std::int64_t granule) const {
    if (phase_.worker_axis < 0) return {builder_.index(0), size(total)};
    const Vec worker = scope.position[phase_.worker_axis].value_or(Vec());
    const Vec granules = (size(total) + (granule - 1)) / granule;
    const auto start_of = [&](const Vec& number) {
      return number * granules / size(phase_.workers()) * granule;
    };
    return {start_of(worker), at_most(start_of(worker + 1), size(total))};
  }

  void hoist(Scope& scope, const Block& block) {
    Maths careful(false);
    blocks_.compute(scope, block.values, careful);
  }

  void hoist_all(Scope& scope) {
    for (const Block* block : phase_.blocks()) hoist(scope, *block);
  }

  Scope one_vector(Scope scope, const Vec& position, const Vec& end) {
    scope.position[phase_.vector_axis] = position;
    if (!is_multiple_of(phase_.extent(phase_.vector_axis), phase_.lanes))
      scope.mask = builder_.mask_for(end - position);
    if (scope.mask) scope.last_lane = end - position - 1;
    return scope;
  }

  /// Steps along the vector axis: hopefully and unrolled while it can, and otherwise one masked
  /// vector at a time. Nothing is stored before `finish`, so a step can be abandoned and redone.
  void vector_loop(const Scope& outside, const Range& range, const Compute& compute,
                   const Finish& finish) {
    const int step = phase_.lanes * schedule_.unroll;
    const Dim& extent = phase_.extent(phase_.vector_axis);
    const Variable next = builder_.variable(range.begin);
    const Variable careful_until = builder_.variable(range.begin);
    bool needs_careful_loop = !is_multiple_of(extent, step);
    const auto hopeful_step = [&] {
      Scope scope = outside;
      scope.position[phase_.vector_axis] = builder_.get(next);
      scope.parts = schedule_.unroll;
      Maths maths(true);
      compute(scope, maths);
      const auto succeed = [&] {
        finish(scope);
        builder_.set(next, builder_.get(next) + step);
      };
      const std::optional<Vec>& unusual = maths.unusual();
      if (!unusual) return succeed();
      needs_careful_loop = true;
      builder_.when(~builder_.any(*unusual), succeed, [&] {
        builder_.set(careful_until, builder_.get(next) + careful_steps * step);
      });
    };
    const auto careful_step = [&] {
      Scope scope = one_vector(outside, builder_.get(next), range.end);
      Maths maths(false);
      compute(scope, maths);
      finish(scope);
      builder_.set(next, builder_.get(next) + phase_.lanes);
    };
    const auto can_hope = [&] {
      return (builder_.get(next) + step <= range.end) &
             (builder_.get(next) >= builder_.get(careful_until));
    };
    const auto has_more = [&] { return builder_.get(next) < range.end; };
    if (schedule_.is_minor) return builder_.loop(has_more, careful_step);
    builder_.loop(has_more, [&] {
      if (!extent.is_constant() || extent.value() >= step) builder_.loop(can_hope, hopeful_step);
      if (needs_careful_loop) builder_.loop([&] { return has_more() & ~can_hope(); }, careful_step);
    });
  }

  /// Sets the positions along the axes from `first` up to `end`, given their row-major position.
  /// Returns the tile of the vector axis, if it is among them.
  Range unravel(Scope& scope, Vec rest, int first, int end) {
    Range tile;
    for (int axis = end - 1; axis >= first; --axis) {
      const bool is_tiled = axis == phase_.vector_axis;
      const Vec extent = size(phase_.extent(axis));
      const Vec slots = is_tiled ? (extent + (schedule_.tile - 1)) / schedule_.tile : extent;
      const Vec position = axis == first ? rest : rest % slots;
      if (axis > first) rest = rest / slots;
      if (is_tiled) {
        tile = {position * schedule_.tile, at_most((position + 1) * schedule_.tile, extent)};
      } else {
        scope.position[axis] = position;
      }
    }
    return tile;
  }

  Epilogue epilogue(const Scope& outside) {
    if (phase_.row.stores.empty()) return {};
    return [this, outside](const Vec& row, const Range& columns, const Place& elements) {
      const auto product = std::ranges::find(phase_.instructions, Op::matmul, &Instruction::op) -
                           phase_.instructions.begin();
      Scope scope = outside;
      unravel(scope, row, 0, phase_.vector_axis);
      hoist_all(scope);
      const auto compute = [&](Scope& inside, Maths& maths) {
        Place place = elements + inside.position[phase_.vector_axis].value_or(Vec());
        place.mask = inside.mask;
        inside.values[product] = builder_.load(place, inside.parts);
        blocks_.compute(inside, phase_.row.values, maths);
      };
      vector_loop(scope, columns, compute, [&](Scope& inside) {
        emit_row(inside);
        if (schedule_.prefetch_axis >= 0 && !inside.mask) blocks_.prefetch(inside);
      });
    };
  }

  void emit_task(Scope scope, const Vec& task) {
    const Range tile = unravel(scope, task, 0, phase_.first_serial());
    hoist_all(scope);
    if (phase_.serial.empty()) {
      if (schedule_.turned_axis < 0) return emit_rows(scope, tile);
      return blocks_.cover(scope, whole(schedule_.turned_axis), tile,
                           [&] { emit_rows(scope, tile); });
    }
    for (const Store* store : phase_.stores()) {
      if (store->is_accumulator()) clear(scope, *store, tile, phase_.first_inner());
    }
    const auto emit_lines = [&](const Range& lines) {
      builder_.count(lines, [&](const Vec& position) {
        unravel(scope, position, phase_.first_serial(), phase_.first_inner());
        hoist_all(scope);
        emit_rows(scope, tile);
      });
    };
    const Range share = share_of(scope, element_count(phase_.serial),
                                 std::max<std::int64_t>(1, schedule_.turned_lines));
    if (schedule_.turned_axis < 0) return emit_lines(share);
    builder_.count(
        share,
        [&](const Vec& first) {
          const Range lines{first, at_most(first + schedule_.turned_lines, share.end)};
          blocks_.cover(scope, lines, tile, [&] { emit_lines(lines); });
        },
        schedule_.turned_lines);
  }

  /// Starts an accumulator, looping over its inner axes from `axis` on.
  void clear(Scope scope, const Store& store, const Range& tile, int axis) {
    const auto write = [&](const Scope& inside) {
      const Place place = blocks_.place(inside, store.access);
      builder_.store(place, identity_for(builder_, store.combine, place.dtype), 1, false);
    };
    if (store.access.strides[phase_.vector_axis] == 0) return write(scope);
    if (axis < phase_.axis_count() - 1) {
      return builder_.count(whole(axis), [&](const Vec& position) {
        scope.position[axis] = position;
        clear(scope, store, tile, axis + 1);
      });
    }
    const Range range = phase_.runs_along_rows() ? whole(axis) : tile;
    builder_.count(
        range, [&](const Vec& position) { write(one_vector(scope, position, range.end)); },
        phase_.lanes);
  }

  /// Works out the indices of a later row, and asks for what they pick.
  void prefetch_picks(Scope ahead, const Range& tile) {
    const int axis = schedule_.prefetch_axis;
    ahead.position[axis] = at_most(ahead.position[axis].value_or(Vec()) + schedule_.prefetch_steps,
                                   size(phase_.extent(axis)) - 1);
    for (std::size_t value = 0; value < ahead.values.size(); ++value) {
      if ((phase_.instructions[value].axes & bit(axis)) != 0) ahead.values[value].reset();
    }
    Maths hopeful(true);
    blocks_.compute(ahead, phase_.row.values, hopeful);
    const auto prefetch = [&](const Vec& position) {
      ahead.position[phase_.vector_axis] = position;
      for (const auto& [access, index] : picked_rows(phase_))
        builder_.prefetch(blocks_.place(ahead, access) + builder_.first_lane(ahead[index]), 2);
    };
    builder_.count(tile, prefetch, std::int64_t{2} * phase_.lanes);
  }

  /// One row, or a tile of them if lanes lie across rows.
  void emit_rows(Scope& scope, const Range& tile) {
    if (phase_.runs_along_rows()) return emit_row(scope);
    if (phase_.sweeps.empty() && schedule_.prefetch_axis >= 0) prefetch_picks(scope, tile);
    const auto compute = [&](Scope& inside, Maths& maths) {
      if (phase_.sweeps.empty()) blocks_.compute(inside, phase_.row.values, maths);
    };
    vector_loop(scope, tile, compute, [&](Scope& inside) { emit_row(inside); });
  }

  void emit_row(Scope& scope) {
    for (const Sweep& sweep : phase_.sweeps) emit_sweep(scope, sweep);
    hoist(scope, phase_.row);
    blocks_.store(scope, phase_.row);
  }

  void emit_sweep(Scope& scope, const Sweep& sweep) {
    const bool along_rows = phase_.runs_along_rows();
    hoist(scope, sweep.body);
    blocks_.begin(scope, sweep);
    std::map<int, Variable> totals;
    for (const int value : sweep.reductions) {
      const Instruction& reduction = phase_.instructions[value];
      totals[value] = builder_.variable(
          identity_for(builder_, combiner_of(reduction.op), reduction.dtype), scope.parts);
    }
    loop_from(scope, sweep, phase_.first_inner(), [&](Scope& inside) {
      blocks_.finish_step(inside, sweep);
      for (const auto& [value, variable] : totals) {
        const Instruction& reduction = phase_.instructions[value];
        const Op combiner = combiner_of(reduction.op);
        Vec term = inside[reduction.operands.front()];
        if (along_rows && inside.mask)
          term = select(*inside.mask, term, identity_for(builder_, combiner, term.dtype));
        if (along_rows) term = across_parts(combiner, term, inside.parts);
        builder_.set(variable,
                     emit_join(combiner, builder_.get(variable), convert(term, reduction.dtype)));
      }
    });
    for (const auto& [value, variable] : totals) {
      const Vec total = builder_.get(variable);
      scope.values[value] =
          along_rows ? across_lanes(combiner_of(phase_.instructions[value].op), total) : total;
    }
  }

  /// Loops over the inner axes from `axis` on.
  void loop_from(Scope scope, const Sweep& sweep, int axis, const Finish& finish) {
    const auto compute = [&](Scope& inside, Maths& maths) {
      blocks_.recall(inside, sweep);
      blocks_.compute(inside, sweep.body.values, maths);
    };
    Maths careful(false);
    compute(scope, careful);
    if (axis == phase_.axis_count()) return finish(scope);
    const bool is_vector = axis == phase_.vector_axis;
    const Range range =
        axis == schedule_.split_axis
            ? share_of(scope, phase_.extent(axis), is_vector ? phase_.lanes * schedule_.unroll : 1)
            : whole(axis);
    if (is_vector) return vector_loop(scope, range, compute, finish);
    builder_.count(range, [&](const Vec& position) {
      scope.position[axis] = position;
      loop_from(scope, sweep, axis + 1, finish);
    });
  }

  Builder& builder_;
  const Phase& phase_;
  const CpuSchedule& schedule_;
  BlockEmitter blocks_;
};

}  // namespace

void emit_phase(Builder& builder, const Kernel& kernel, const Phase& phase,
                const std::string& name) {
  builder.define(name, phase.lanes, [&](const Vec& begin, const Vec& end) {
    if (!phase.repeats.empty()) return emit_repeats(builder, kernel, phase, {begin, end});
    PhaseEmitter(builder, kernel, phase).emit({begin, end});
  });
}

}  // namespace fusewright::detail::cpu
