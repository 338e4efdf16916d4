#include "codegen/cpu/emit.h"

#include <algorithm>

#include "codegen/cpu/operations.h"

namespace fusewright::detail::cpu {
namespace {

/// After an unusual operand, this many steps are taken carefully, since more tend to follow.
constexpr int careful_steps = 8;

Op combining_op(Op reduction) { return reduction == Op::sum ? Op::add : Op::bit_or; }

/// What is known at one depth of the loops.
struct Scope {
  /// Each axis's index, once its loop has been entered. That of the vector axis is the first
  /// lane's.
  std::vector<std::optional<Vec>> position;
  std::vector<std::optional<Vec>> values;
  int parts = 1;
  std::optional<Vec> mask = {};

  bool knows(AxisMask axes) const {
    for (std::size_t axis = 0; axis < position.size(); ++axis) {
      if (((axes >> axis) & 1) != 0 && !position[axis]) return false;
    }
    return true;
  }
};

class PhaseEmitter {
 public:
  PhaseEmitter(Builder& builder, const Kernel& kernel, const Phase& phase)
      : builder_(builder), kernel_(kernel), phase_(phase), schedule_(phase.schedule) {
    for (int i = 0; i < std::ssize(kernel.buffers); ++i)
      buffers_.push_back(builder.buffer_argument(i, kernel.buffers[i].name));
    for (int i = 0; i < std::ssize(kernel.sizes); ++i)
      sizes_.emplace(kernel.sizes[i], builder.size_argument(i));
  }

  void emit(const Vec& begin, const Vec& end) {
    Scope scope{std::vector<std::optional<Vec>>(phase_.axis_count()),
                std::vector<std::optional<Vec>>(phase_.instructions.size())};
    hoist_all(scope);
    count(begin, end, [&](const Vec& task) { emit_task(scope, task); });
    if (schedule_.streams) builder_.fence();
  }

 private:
  /// Finishes one step of a vector loop, once its values are known to be right.
  using Finish = std::function<void(Scope&)>;

  bool is_vectorised_over_rows() const { return schedule_.vector_axis < std::ssize(phase_.outer); }

  Vec size(const Dim& dim) {
    Vec total = builder_.index(0);
    for (const DimTerm& term : DimTerm::split(dim)) {
      Vec product = builder_.index(term.coefficient);
      for (const NamedSize& factor : term.factors) product = product * sizes_.at(factor.name);
      total = total + product;
    }
    return total;
  }

  void count(const Vec& begin, const Vec& end, const std::function<void(const Vec&)>& body) {
    const Variable counter = builder_.variable(begin);
    builder_.loop([&] { return builder_.get(counter) < end; },
                  [&] {
                    const Vec current = builder_.get(counter);
                    body(current);
                    builder_.set(counter, current + 1);
                  });
  }

  Place place(const Scope& scope, const Access& access) {
    Vec offset = size(access.offset);
    for (std::size_t axis = 0; axis < access.strides.size(); ++axis) {
      const Dim& stride = access.strides[axis];
      const std::optional<Vec>& position = scope.position[axis];
      if (stride != 0 && position)
        offset = offset + (stride == 1 ? *position : *position * size(stride));
    }
    return {buffers_[access.buffer], kernel_.buffers[access.buffer].dtype, offset,
            size(access.strides[schedule_.vector_axis]), scope.mask};
  }

  static Vec value_of(const Scope& scope, int value) { return scope.values[value].value_or(Vec()); }

  /// Emits those of `values` whose loops have all been entered.
  void compute(Scope& scope, const std::vector<int>& values, Maths& maths) {
    for (const int value : values) {
      const Instruction& instruction = phase_.instructions[value];
      const auto is_ready = [&](int operand) { return scope.values[operand].has_value(); };
      if (is_ready(value) || !scope.knows(instruction.axes) ||
          !std::ranges::all_of(instruction.operands, is_ready))
        continue;
      std::vector<Vec> operands(instruction.operands.size());
      std::ranges::transform(instruction.operands, operands.begin(),
                             [&](int operand) { return value_of(scope, operand); });
      if (instruction.op == Op::constant) {
        scope.values[value] = builder_.constant(instruction.constant, instruction.dtype);
      } else if (instruction.op == Op::size) {
        scope.values[value] = builder_.splat(size(instruction.size));
      } else if (instruction.op == Op::input) {
        scope.values[value] = builder_.load(place(scope, instruction.access), scope.parts);
      } else {
        scope.values[value] = emit_operation(instruction.op, instruction.dtype, operands, maths);
      }
    }
  }

  void hoist(Scope& scope, const Block& block) {
    Maths careful(false);
    compute(scope, block.values, careful);
  }

  void hoist_all(Scope& scope) {
    for (const Pass& pass : phase_.passes) hoist(scope, pass.body);
    hoist(scope, phase_.row);
  }

  void store(const Scope& scope, const Block& block) {
    for (const Store& store : block.stores) {
      const bool streamed =
          schedule_.streams && kernel_.buffers[store.access.buffer].role == Buffer::Role::output;
      builder_.store(place(scope, store.access), value_of(scope, store.value), scope.parts,
                     streamed);
    }
  }

  /// Steps along the vector axis: hopefully and unrolled while it can, and otherwise one masked
  /// vector at a time. Nothing is stored before `finish`, so a step can be abandoned and redone.
  void vector_loop(const Scope& outside, const Vec& begin, const Vec& end,
                   const std::vector<int>& values, const Finish& finish) {
    const int step = schedule_.lanes * schedule_.unroll;
    const Dim& extent = phase_.extent(schedule_.vector_axis);
    const Variable next = builder_.variable(begin);
    const Variable careful_until = builder_.variable(begin);
    bool needs_careful_loop = !is_multiple_of(extent, step);
    const auto enter = [&](int parts) {
      Scope scope = outside;
      scope.position[schedule_.vector_axis] = builder_.get(next);
      scope.parts = parts;
      return scope;
    };
    const auto hopeful_step = [&] {
      Scope scope = enter(schedule_.unroll);
      Maths maths(true);
      compute(scope, values, maths);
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
      Scope scope = enter(1);
      if (!is_multiple_of(extent, schedule_.lanes))
        scope.mask = builder_.first_lanes(at_most(end - builder_.get(next), schedule_.lanes));
      Maths maths(false);
      compute(scope, values, maths);
      finish(scope);
      builder_.set(next, builder_.get(next) + schedule_.lanes);
    };
    const auto can_hope = [&] {
      return (builder_.get(next) + step <= end) &
             (builder_.get(next) >= builder_.get(careful_until));
    };
    const auto has_more = [&] { return builder_.get(next) < end; };
    builder_.loop(has_more, [&] {
      if (!extent.is_constant() || extent.value() >= step) builder_.loop(can_hope, hopeful_step);
      if (needs_careful_loop) builder_.loop([&] { return has_more() & ~can_hope(); }, careful_step);
    });
  }

  void emit_task(Scope scope, Vec task) {
    Vec first = builder_.index(0);
    for (int axis = static_cast<int>(phase_.outer.size()) - 1; axis >= 0; --axis) {
      const bool tiled = axis == schedule_.vector_axis;
      const Vec extent = size(phase_.outer[axis]);
      const Vec count = tiled ? (extent + (schedule_.tile - 1)) / schedule_.tile : extent;
      const Vec position = axis == 0 ? task : task % count;
      if (axis > 0) task = task / count;
      if (tiled) {
        first = position * schedule_.tile;
      } else {
        scope.position[axis] = position;
      }
    }
    hoist_all(scope);
    if (!is_vectorised_over_rows()) return emit_row(scope);
    const Vec last = at_most(first + schedule_.tile, size(phase_.outer.back()));
    const std::vector<int> known_ahead =
        phase_.passes.empty() ? phase_.row.values : std::vector<int>();
    vector_loop(scope, first, last, known_ahead, [&](Scope& inside) { emit_row(inside); });
  }

  void emit_row(Scope& scope) {
    for (const Pass& pass : phase_.passes) emit_pass(scope, pass);
    hoist(scope, phase_.row);
    store(scope, phase_.row);
  }

  void emit_pass(Scope& scope, const Pass& pass) {
    const bool over_rows = is_vectorised_over_rows();
    std::vector<Variable> totals;
    totals.reserve(pass.reductions.size());
    for (const int reduction : pass.reductions) {
      totals.push_back(
          builder_.variable(builder_.constant({}, phase_.instructions[reduction].dtype),
                            over_rows ? scope.parts : schedule_.unroll));
    }
    sweep(scope, pass.body, static_cast<int>(phase_.outer.size()), [&](Scope& inside) {
      store(inside, pass.body);
      for (std::size_t i = 0; i < totals.size(); ++i) {
        const Instruction& reduction = phase_.instructions[pass.reductions[i]];
        Vec term = value_of(inside, reduction.operands.front());
        if (inside.mask) term = select(*inside.mask, term, 0);
        Vec total = builder_.get(totals[i]);
        total.count = inside.parts;
        builder_.set(totals[i], combine(combining_op(reduction.op), total, term), false);
      }
    });
    for (std::size_t i = 0; i < totals.size(); ++i) {
      const Vec total = builder_.get(totals[i]);
      scope.values[pass.reductions[i]] =
          over_rows ? total
                    : builder_.across_lanes(
                          combining_op(phase_.instructions[pass.reductions[i]].op), total);
    }
  }

  /// Loops over the inner axes from `axis` on.
  void sweep(Scope scope, const Block& body, int axis, const Finish& finish) {
    hoist(scope, body);
    if (axis == phase_.axis_count()) return finish(scope);
    Vec begin = builder_.index(0);
    Vec end = size(phase_.extent(axis));
    if (phase_.is_split() && axis == std::ssize(phase_.outer)) {
      const std::int64_t all_workers = phase_.outer.front().value() * phase_.split_granule;
      const Vec run = (end + (all_workers - 1)) / all_workers * phase_.split_granule;
      begin = scope.position.front().value_or(begin) * run;
      end = at_most(begin + run, end);
    }
    if (axis == schedule_.vector_axis) return vector_loop(scope, begin, end, body.values, finish);
    count(begin, end, [&](const Vec& position) {
      scope.position[axis] = position;
      sweep(scope, body, axis + 1, finish);
    });
  }

  Builder& builder_;
  const Kernel& kernel_;
  const Phase& phase_;
  const Schedule& schedule_;
  std::vector<llvm::Value*> buffers_;
  std::map<std::string, Vec> sizes_;
};

}  // namespace

void emit_phase(Builder& builder, const Kernel& kernel, const Phase& phase,
                const std::string& name) {
  builder.define(name, [&](const Vec& begin, const Vec& end) {
    PhaseEmitter(builder, kernel, phase).emit(begin, end);
  });
}

}  // namespace fusewright::detail::cpu
