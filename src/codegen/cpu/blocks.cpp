#include "codegen/cpu/blocks.h"

#include <algorithm>

#include "codegen/cpu/lanes.h"
#include "codegen/cpu/library.h"
#include "codegen/cpu/operations.h"

namespace fusewright::detail::cpu {

bool Scope::knows(AxisMask axes) const {
  for (int axis = 0; axis < std::ssize(position); ++axis) {
    if ((axes & bit(axis)) != 0 && !position[axis]) return false;
  }
  return true;
}

BlockEmitter::BlockEmitter(Builder& builder, const Kernel& kernel, const Phase& phase)
    : builder_(builder),
      kernel_(kernel),
      phase_(phase),
      plain_loads_(plain_loads(phase)),
      tiles_(builder, kernel, phase) {
  for (int i = 0; i < std::ssize(kernel.buffers); ++i)
    buffers_.push_back(builder.buffer_argument(i, kernel.buffers[i].name));
  for (int i = 0; i < std::ssize(kernel.sizes); ++i)
    sizes_.emplace(kernel.sizes[i], builder.size_argument(i));
  int next_buffer = phase.cpu().first_kept_buffer;
  for (const Sweep& sweep : phase.sweeps) {
    for (const int value : sweep.kept)
      kept_rows_[value] = next_buffer >= 0
                              ? buffers_[next_buffer++]
                              : builder.stack_array(phase.instructions[value].dtype,
                                                    element_count(padded_row()).value());
  }
}

Vec BlockEmitter::size(const Dim& dim) const {
  Vec total = builder_.index(0);
  for (const DimTerm& term : DimTerm::split(dim)) {
    Vec product = builder_.index(term.coefficient);
    for (const NamedSize& factor : term.factors) product = product * sizes_.at(factor.name);
    total = total + product;
  }
  return total;
}

Place BlockEmitter::start_of(int buffer) const {
  return {buffers_[buffer], kernel_.buffers[buffer].dtype, builder_.index(0), builder_.index(1)};
}

Place BlockEmitter::place_in(const Scope& scope, llvm::Value* base, DType dtype,
                             const Access& access) const {
  Vec offset = size(access.offset);
  for (std::size_t axis = 0; axis < access.strides.size(); ++axis) {
    const Dim& stride = access.strides[axis];
    const std::optional<Vec>& position = scope.position[axis];
    if (stride != 0 && position)
      offset = offset + (stride == 1 ? *position : *position * size(stride));
  }
  const Dim& stride = access.strides[phase_.vector_axis];
  return {base, dtype, offset, size(stride), stride == 0 ? std::nullopt : scope.mask};
}

Place BlockEmitter::place(const Scope& scope, const Access& access) const {
  const Buffer& buffer = kernel_.buffers[access.buffer];
  Place result = place_in(scope, buffers_[access.buffer], buffer.dtype, access);
  // A tape has places for just the rows in hand, and for all their lanes.
  if (!phase_.repeats.empty() && buffer.role == Buffer::Role::scratch) {
    result.offset =
        result.offset - scope.position[phase_.vector_axis].value_or(Vec()) * result.stride;
    result.mask.reset();
  }
  return result;
}

void BlockEmitter::cover(Scope scope, const Range& lines, const Range& columns,
                         const std::function<void()>& body) {
  const auto locate = [&](const Access& access, const Vec& line, const Vec& column) {
    scope.position[phase_.cpu().turned_axis] = line;
    scope.position[phase_.vector_axis] = column;
    return place(scope, access);
  };
  tiles_.cover(lines, columns, locate, body);
}

Place BlockEmitter::turned_place(const Scope& scope, const Access& access, bool is_store) const {
  return tiles_.place(access, is_store, scope.position[phase_.cpu().turned_axis].value_or(Vec()),
                      scope.position[phase_.vector_axis].value_or(Vec()));
}

Shape BlockEmitter::padded_row() const {
  Shape shape = phase_.inner;
  if (phase_.runs_along_rows()) {
    if (shape.back().is_constant()) shape.back() = round_up(shape.back().value(), builder_.lanes());
  } else {
    shape.emplace_back(phase_.cpu().tile);
  }
  return shape;
}

Place BlockEmitter::kept_place(const Scope& scope, int value) const {
  const Instruction& instruction = phase_.instructions[value];
  const Shape strides = row_major_strides(padded_row());
  Access access{.strides = Shape(phase_.first_inner(), 0)};
  for (int axis = phase_.first_inner(); axis < phase_.axis_count(); ++axis)
    access.strides.push_back(
        (instruction.axes & bit(axis)) != 0 ? strides[axis - phase_.first_inner()] : 0);
  Place result = place_in(scope, kept_rows_.at(value), instruction.dtype, access);
  result.stride = builder_.index(varies(value) ? 1 : 0);
  result.mask.reset();
  return result;
}

bool BlockEmitter::varies(int value) const {
  return (phase_.instructions[value].axes & bit(phase_.vector_axis)) != 0;
}

Place BlockEmitter::indirect_place(const Scope& scope, const Access& access, int index,
                                   int guard) const {
  Place result = place(scope, access);
  if (varies(index)) {
    result.index = scope[index];
  } else {
    result.offset = result.offset + builder_.first_lane(scope[index]);
  }
  if (varies(index) || varies(guard)) result.mask = scope.mask;
  const Instruction& condition = phase_.instructions[guard];
  if (condition.op != Op::constant || condition.constant.bits == 0)
    result.mask = result.mask ? *result.mask & scope[guard] : scope[guard];
  return result;
}

void BlockEmitter::compute(Scope& scope, const std::vector<int>& values, Maths& maths) const {
  const auto is_ready = [&](int value) { return scope.values[value].has_value(); };
  for (const int value : values) {
    const Instruction& instruction = phase_.instructions[value];
    if (!is_ready(value) && scope.knows(instruction.axes) &&
        std::ranges::all_of(instruction.operands, is_ready))
      scope.values[value] = emit(scope, value, maths);
  }
}

Vec BlockEmitter::emit(const Scope& scope, int value, Maths& maths) const {
  const Instruction& instruction = phase_.instructions[value];
  const std::vector<int>& operands = instruction.operands;
  if (instruction.op == Op::constant)
    return builder_.constant(instruction.constant, instruction.dtype);
  if (instruction.op == Op::size) return builder_.splat(size(instruction.size));
  if (instruction.op == Op::iota) return iota(scope, instruction);
  if (instruction.op == Op::input) return load(scope, instruction.access);
  if (instruction.op == Op::gather)
    return builder_.load(indirect_place(scope, instruction.access, operands[0], operands[1]),
                         scope.parts);
  if (instruction.op == Op::wrap_index) return wrap_index(scope, instruction, maths);
  if (instruction.is_scan()) return scan(scope, value);
  const std::vector<Vec> known = mapped(operands, [&](int operand) { return scope[operand]; });
  return emit_operation(instruction.op, instruction.dtype, known, maths);
}

Vec BlockEmitter::load(const Scope& scope, const Access& access) const {
  if (phase_.is_turned(access))
    return builder_.load(turned_place(scope, access, false), scope.parts);
  const std::optional<Field> field =
      field_of(access, phase_.vector_axis, plain_loads_, widest_record);
  if (field && field->fills_squares(builder_.lanes()))
    return load_wide_field(place(scope, field->record), *field, scope.parts, scope.last_lane);
  return field && !scope.mask && shuffles_pay(builder_, *field)
             ? load_field(place(scope, field->record), *field, scope.parts)
             : builder_.load(place(scope, access), scope.parts);
}

Vec BlockEmitter::iota(const Scope& scope, const Instruction& instruction) const {
  const DType dtype = instruction.dtype;
  const Place line = place_in(scope, nullptr, dtype, instruction.access);
  const Vec first = builder_.splat(convert(line.offset, dtype));
  if (instruction.access.strides[phase_.vector_axis] == 0) return first;
  Vec numbers{&builder_, dtype, scope.parts};
  for (int part = 0; part < scope.parts; ++part)
    numbers.parts[part] = (builder_.lane_numbers(dtype) + part * builder_.lanes())[0];
  return first + numbers * builder_.splat(convert(line.stride, dtype));
}

Vec BlockEmitter::wrap_index(const Scope& scope, const Instruction& instruction,
                             Maths& maths) const {
  const Vec index = scope[instruction.operands[0]];
  const Vec guard = scope[instruction.operands[1]];
  const Vec bound = builder_.splat(size(instruction.size));
  const Vec wrapped = select(index < 0, index + bound, index);
  const Vec fits = (index >= scope[instruction.operands[2]]) & (index < bound);
  const Vec fails = scope.mask ? guard & ~fits & *scope.mask : guard & ~fits;
  if (maths.is_hopeful()) {
    // The index itself may be wrong here.
    maths.note_unusual(fails);
  } else {
    builder_.when(~builder_.any(fails), {}, [&] {
      const Vec culprit =
          across_lanes(Op::maximum, select(fails, index, identity_for(builder_, Op::maximum, i64)));
      builder_.notify(fault_reporter, buffers_[kernel_.fault_buffer()],
                      {builder_.index(instruction.constant.bits), builder_.first_lane(culprit),
                       size(instruction.size)});
    });
  }
  return select(guard & fits, wrapped, -1);
}

Vec BlockEmitter::scan(const Scope& scope, int value) const {
  const Instruction& instruction = phase_.instructions[value];
  const Op combiner = combiner_of(instruction.op);
  Vec carry = builder_.get(carries_.at(value));
  Vec term = scope[instruction.operands.back()];
  if (instruction.op == Op::recurrence) {
    // The first factor is not used, even if it is infinite.
    Vec steps = builder_.index(0);
    for (int axis = phase_.first_inner(); axis < phase_.axis_count(); ++axis)
      steps = steps + scope.position[axis].value_or(steps);
    return select(steps == 0, term, scope[instruction.operands.front()] * carry + term);
  }
  if (!phase_.runs_along_rows()) return emit_join(combiner, carry, term);
  if (scope.mask)
    term = select(*scope.mask, term, identity_for(builder_, combiner, instruction.dtype));
  return running_totals(combiner, carry, term, scope.parts);
}

bool BlockEmitter::is_streamed(const Store& store) const {
  return phase_.cpu().streams && store.index < 0 &&
         kernel_.buffers[store.access.buffer].role == Buffer::Role::output;
}

std::vector<Store> BlockEmitter::store_whole_records(const Scope& scope,
                                                     std::vector<Store> stores) const {
  std::vector<Access> accesses;
  for (const Store& store : stores) {
    if (store.is_plain() && !phase_.is_turned(store.access)) accesses.push_back(store.access);
  }
  for (const Access& access : accesses) {
    const std::optional<Field> field =
        field_of(access, phase_.vector_axis, accesses, widest_record);
    if (!field || field->position != 0) continue;
    const bool is_wide = field->fills_squares(builder_.lanes());
    if (!is_wide && (scope.mask || !shuffles_pay(builder_, *field))) continue;
    const int count = is_wide ? field->span : field->width;
    std::vector<Vec> fields;
    std::vector<Store> rest = stores;
    bool streamed = false;
    for (Access next = access; std::ssize(fields) < count; next.offset = next.offset + 1) {
      const auto found = std::ranges::find(rest, next, &Store::access);
      if (found == rest.end()) break;
      fields.push_back(scope[found->value]);
      streamed = is_streamed(*found);
      rest.erase(found);
    }
    if (std::ssize(fields) < count) continue;
    if (is_wide) {
      store_wide_records(place(scope, access), fields, scope.parts, scope.last_lane);
    } else {
      store_records(place(scope, access), fields, scope.parts, streamed);
    }
    stores = std::move(rest);
  }
  return stores;
}

void BlockEmitter::store(const Scope& scope, const Block& block) const {
  for (const Store& store : store_whole_records(scope, block.stores)) {
    if (store.is_plain() && phase_.is_turned(store.access)) {
      builder_.store(turned_place(scope, store.access, true), scope[store.value], scope.parts,
                     false);
      continue;
    }
    Place target = store.index < 0 ? place(scope, store.access)
                                   : indirect_place(scope, store.access, store.index, store.guard);
    if (store.is_accumulator() && target.mask &&
        is_multiple_of(kernel_.buffers[store.access.buffer].shape.back(), builder_.lanes()))
      target.mask.reset();
    const Vec value =
        store.combine == Op::copy
            ? scope[store.value]
            : emit_join(store.combine, builder_.load(target, scope.parts), scope[store.value]);
    builder_.store(target, value, scope.parts, is_streamed(store));
  }
}

void BlockEmitter::begin(const Scope& scope, const Sweep& sweep) {
  carries_.clear();
  for (const int value : sweep.body.values) {
    const Instruction& scan = phase_.instructions[value];
    if (scan.is_scan())
      carries_[value] =
          builder_.variable(identity_for(builder_, combiner_of(scan.op), scan.dtype), scope.parts);
  }
}

void BlockEmitter::recall(Scope& scope, const Sweep& sweep) const {
  for (const int value : sweep.recalled) {
    if (!scope.values[value] && scope.knows(phase_.instructions[value].axes))
      scope.values[value] = builder_.load(kept_place(scope, value), scope.parts);
  }
}

void BlockEmitter::prefetch(const Scope& scope) const {
  const CpuSchedule& schedule = phase_.cpu();
  std::vector<Access> accesses = plain_loads_;
  // An epilogue writes runs that are too short for the processor to fetch ahead by itself.
  for (const Store& store : phase_.product ? phase_.row.stores : std::vector<Store>())
    accesses.push_back(store.access);
  for (Access& access : accesses) {
    const Dim& stride = access.strides[schedule.prefetch_axis];
    if (stride == 0 || access.strides[phase_.vector_axis] != 1) continue;
    access.offset = access.offset + stride * schedule.prefetch_steps;
    builder_.prefetch(place(scope, access), scope.parts);
  }
}

void BlockEmitter::finish_step(const Scope& scope, const Sweep& sweep) const {
  store(scope, sweep.body);
  if (&sweep - phase_.sweeps.data() == phase_.cpu().prefetch_sweep && !scope.mask) prefetch(scope);
  for (const int value : sweep.kept)
    builder_.store(kept_place(scope, value), scope[value], scope.parts, false);
  for (const auto& [value, carry] : carries_)
    builder_.set(carry, phase_.runs_along_rows() ? last_lane(scope[value]) : scope[value]);
}

}  // namespace fusewright::detail::cpu
