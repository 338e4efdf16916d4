#include "codegen/cuda/blocks.h"

#include <algorithm>

#include "codegen/cuda/expressions.h"
#include "fuser/packs.h"
#include "graph/evaluate.h"

namespace fusewright::detail::cuda {
namespace {

constexpr AxisMask all_axes = ~AxisMask{0};

std::string guarded(const std::string& condition) {
  return condition.empty() ? "" : "if (" + condition + ") ";
}
std::string identity(Op combiner, DType dtype) {
  return literal(identity_of(combiner, dtype), dtype);
}

std::string joined(Op combiner, DType dtype, const std::string& a, const std::string& b) {
  return expression(combiner, dtype, dtype, {a, b});
}

std::string combiner_for(const Instruction& sweep) {
  return fmt::format("[]({0} a, {0} b) -> {0} {{ return {1}; }}", value_type(sweep.dtype),
                     joined(combiner_of(sweep.op), sweep.dtype, "a", "b"));
}

}  // namespace

std::string both(const std::string& a, const std::string& b) {
  return a.empty() || b.empty() ? a + b : a + " && " + b;
}

BlockEmitter::BlockEmitter(Writer& writer, const Kernel& kernel, const Phase& phase)
    : writer_(writer),
      kernel_(kernel),
      phase_(phase),
      schedule_(phase.schedule),
      lane_name_(writer.names().take("lane")),
      values_(phase.instructions.size()) {}

int BlockEmitter::lanes_of(const Block& block) const {
  return &block == &phase_.row && phase_.runs_along_rows() ? 1 : schedule_.lanes;
}

std::string BlockEmitter::slot(const Visit& visit) const {
  if (visit.step.empty()) return lane_.empty() ? "0" : lane_;
  return lane_.empty() ? visit.step
                       : fmt::format("{} * {} + {}", visit.step, schedule_.lanes, lane_);
}

std::string BlockEmitter::offset(const Access& access) const {
  std::vector<std::string> terms;
  if (access.offset != 0) terms.push_back(writer_.size(access.offset));
  for (int axis = 0; axis < std::ssize(access.strides); ++axis) {
    const Dim& stride = access.strides[axis];
    if (stride == 0) continue;
    const bool moves = axis == schedule_.vector_axis && !lane_.empty();
    const std::string index =
        moves ? fmt::format("({} + {})", writer_.axis(axis), lane_) : writer_.axis(axis);
    terms.push_back(stride == 1 ? index : index + " * " + writer_.size(stride));
  }
  return terms.empty() ? "0" : fmt::format("{}", fmt::join(terms, " + "));
}

std::string BlockEmitter::element(const Access& access, int index) const {
  const std::string& buffer = writer_.buffer(access.buffer);
  if (kernel_.buffers[access.buffer].role == Buffer::Role::number) return buffer;
  const bool is_moved =
      index >= 0 && (at(index).op != Op::constant || at(index).constant.bits != 0);
  return fmt::format("{}[{}{}]", buffer, offset(access), is_moved ? " + " + values_[index] : "");
}

void BlockEmitter::define(int value, const std::string& text) {
  values_[value] = writer_.names().numbered("v");
  writer_.line("const {} {} = {};", value_type(at(value).dtype), values_[value], text);
}

std::string BlockEmitter::load(const Access& access) {
  const std::optional<Field> field = packed_field(kernel_, phase_, access);
  if (!field) return element(access);
  const std::string& buffer = writer_.buffer(access.buffer);
  const std::string address = buffer + " + " + offset(field->record);
  std::string& record = records_[address];
  if (record.empty()) {
    record = writer_.names().take(buffer + "_record");
    writer_.line("const auto {} = load_pack<{}>({});", record, field->width, address);
  }
  return fmt::format("{}.at[{}]", record, field->position);
}

std::string BlockEmitter::scan(int value) {
  const Instruction& sweep = at(value);
  const std::string& carry = totals_.at(value);
  std::string term = values_[sweep.operands.back()];
  if (sweep.op == Op::recurrence) {
    std::vector<std::string> positions;
    for (int axis = phase_.first_inner(); axis < phase_.axis_count(); ++axis)
      positions.push_back(writer_.axis(axis));
    return fmt::format("{0} = {1} == 0 ? {2} : {3} * {0} + {2}", carry, fmt::join(positions, " + "),
                       term, values_[sweep.operands.front()]);
  }
  const Op combiner = combiner_of(sweep.op);
  if (schedule_.threads_per_row == 1)
    return carry + " = " + joined(combiner, sweep.dtype, carry, term);
  if (!visit_.is_inside.empty())
    term = fmt::format("{} ? {} : {}", visit_.is_inside, term, identity(combiner, sweep.dtype));
  return fmt::format("row_scan<{}, {}>({}, {}, {})", schedule_.threads_per_row,
                     value_type(sweep.dtype), term, carry, combiner_for(sweep));
}

std::string BlockEmitter::spell(int value) {
  const Instruction& instruction = at(value);
  std::vector<std::string> operands;
  operands.reserve(instruction.operands.size());
  for (const int operand : instruction.operands) operands.push_back(values_[operand]);
  if (instruction.op == Op::iota) return offset(instruction.access);
  if (packs_.contains(value)) return fmt::format("{}.at[{}]", packs_.at(value), lane_);
  if (instruction.op == Op::input) return load(instruction.access);
  if (instruction.op == Op::gather)
    return fmt::format("{} ? {} : 0", operands[1],
                       element(instruction.access, instruction.operands[0]));
  if (instruction.op == Op::wrap_index) {
    return fmt::format("wrap_index({}, {}, {}, {})", fmt::join(operands, ", "),
                       writer_.size(instruction.size), instruction.constant.bits,
                       writer_.buffer(kernel_.fault_buffer()));
  }
  if (instruction.is_scan()) return scan(value);
  return expression(instruction.op, instruction.dtype, at(instruction.operands.back()).dtype,
                    operands);
}

void BlockEmitter::compute(const Block& block, AxisMask known) {
  const auto is_ready = [&](int value) { return !values_[value].empty(); };
  for (const int value : block.values) {
    const Instruction& instruction = at(value);
    if (is_ready(value) || (instruction.axes & ~known) != 0 ||
        !std::ranges::all_of(instruction.operands, is_ready))
      continue;
    if (instruction.op == Op::constant) {
      values_[value] = literal(instruction.constant, instruction.dtype);
    } else if (instruction.op == Op::size) {
      values_[value] = writer_.size(instruction.size);
    } else {
      define(value, spell(value));
    }
  }
}

void BlockEmitter::scoped(const std::function<void()>& body) {
  const auto outside = std::pair(values_, records_);
  body();
  std::tie(values_, records_) = outside;
}

void BlockEmitter::load_packs(const Block& block) {
  for (const int value : block.values) {
    const Access& access = at(value).access;
    if (at(value).op != Op::input || !is_packed(kernel_, phase_, access, schedule_.lanes)) continue;
    const std::string& buffer = writer_.buffer(access.buffer);
    packs_[value] = writer_.names().take(buffer + "_pack");
    writer_.line("const auto {} = load_pack<{}>({} + {}{}{});", packs_[value], schedule_.lanes,
                 buffer, offset(access), visit_.count.empty() ? "" : ", ", visit_.count);
  }
}

void BlockEmitter::for_lanes(int lanes, const std::vector<const Store*>& stores,
                             const std::function<void()>& each_lane, const ValueOf& value_of) {
  std::map<const Store*, std::string> packs;
  for (const Store* store : stores) {
    if (!is_packed(kernel_, phase_, store->access, lanes)) continue;
    packs[store] = writer_.names().take(writer_.buffer(store->access.buffer) + "_pack");
    writer_.line("Pack<{}, {}> {};", memory_type(kernel_.buffers[store->access.buffer].dtype),
                 lanes, packs[store]);
  }
  if (lanes > 1) writer_.open_unrolled(lane_ = lane_name_, lanes);
  each_lane();
  for (const Store* store : stores) {
    if (packs.contains(store)) {
      writer_.line("{}.at[{}] = {};", packs[store], lane_, value_of(*store));
      continue;
    }
    const std::string target = element(store->access, store->index);
    const bool adds = store->index >= 0 && store->combine != Op::copy;
    writer_.line("{}{} = {};",
                 guarded(both(visit_.is_own, store->guard < 0 ? "" : values_[store->guard])),
                 target,
                 adds ? joined(store->combine, at(store->value).dtype, target, value_of(*store))
                      : value_of(*store));
  }
  if (lanes > 1) writer_.close();
  lane_.clear();
  for (const Store* store : stores) {
    if (!packs.contains(store)) continue;
    writer_.line("{}store_pack({} + {}, {}{}{});", guarded(visit_.is_own),
                 writer_.buffer(store->access.buffer), offset(store->access), packs[store],
                 visit_.count.empty() ? "" : ", ", visit_.count);
  }
}

void BlockEmitter::emit_block(const Block& block, const Pass& pass, const Visit& visit) {
  visit_ = visit;
  const int lanes = lanes_of(block);
  if (lanes > 1) {
    compute(block, ~bit(schedule_.vector_axis));
    load_packs(block);
  }
  std::vector<const Store*> stores;
  for (const Store& store : block.stores) {
    if (!store.is_accumulator()) stores.push_back(&store);
  }
  const auto join_into = [&](const std::string& condition, const std::string& total, Op combiner,
                             int term) {
    writer_.line("{}{} = {};", guarded(condition), total,
                 joined(combiner, at(term).dtype, total, values_[term]));
  };
  const auto each_lane = [&] {
    for (const int value : pass.recalled)
      values_[value] = fmt::format("{}[{}]", kept_rows_.at(value), slot(visit));
    compute(block, all_axes);
    for (const int value : pass.kept)
      writer_.line("{}[{}] = {};", kept_rows_.at(value), slot(visit), values_[value]);
    for (const int value : pass.reductions)
      join_into(visit.is_inside, totals_.at(value), combiner_of(at(value).op),
                at(value).operands.front());
    for (const Store& store : block.stores) {
      if (store.is_accumulator())
        join_into(visit.is_own, fmt::format("{}[{}]", accumulators_.at(&store), slot(visit)),
                  store.combine, store.value);
    }
  };
  for_lanes(lanes, stores, each_lane, [&](const Store& store) { return values_[store.value]; });
  packs_.clear();
}

void BlockEmitter::emit_row(const Visit& visit) {
  if (!phase_.row.stores.empty()) emit_block(phase_.row, {}, visit);
}

void BlockEmitter::emit_step(const Pass& pass, const Visit& visit) {
  scoped([&] { emit_block(pass.body, pass, visit); });
}

void BlockEmitter::begin(const Pass& pass) {
  compute(pass.body, phase_.row_axes());
  for (const int value : pass.kept) {
    kept_rows_[value] = writer_.names().numbered("kept");
    writer_.line("{} {}[{}];", value_type(at(value).dtype), kept_rows_[value],
                 schedule_.steps * schedule_.lanes);
  }
  std::vector<int> sweeps = pass.reductions;
  std::ranges::copy_if(pass.body.values, std::back_inserter(sweeps),
                       [&](int value) { return at(value).is_scan(); });
  for (const int value : sweeps) {
    totals_[value] = writer_.names().numbered("total");
    writer_.line("{} {} = {};", value_type(at(value).dtype), totals_[value],
                 identity(combiner_of(at(value).op), at(value).dtype));
  }
}

void BlockEmitter::end(const Pass& pass) {
  for (const int value : pass.reductions) {
    const std::string& total = totals_.at(value);
    define(value, schedule_.threads_per_row == 1
                      ? total
                      : fmt::format("row_reduce<{}>({}, {})", schedule_.threads_per_row, total,
                                    combiner_for(at(value))));
  }
}

void BlockEmitter::declare_accumulators() {
  const std::string counter = writer_.names().take("slot");
  for (const Block* block : phase_.blocks()) {
    const int count = lanes_of(*block) * (block == &phase_.row ? 1 : schedule_.steps);
    for (const Store& store : block->stores) {
      if (!store.is_accumulator()) continue;
      const std::string& name = accumulators_[&store] = writer_.names().numbered("accumulator");
      const DType dtype = at(store.value).dtype;
      writer_.line("{} {}[{}];", value_type(dtype), name, count);
      writer_.open_unrolled(counter, count);
      writer_.line("{}[{}] = {};", name, counter, identity(store.combine, dtype));
      writer_.close();
    }
  }
}

void BlockEmitter::store_accumulators(const Block& block, const Visit& visit) {
  visit_ = visit;
  std::vector<const Store*> stores;
  for (const Store& store : block.stores) {
    if (store.is_accumulator()) stores.push_back(&store);
  }
  if (stores.empty()) return;
  for_lanes(
      lanes_of(block), stores, [] {},
      [&](const Store& store) {
        return fmt::format("{}[{}]", accumulators_.at(&store), slot(visit));
      });
}

}  // namespace fusewright::detail::cuda
