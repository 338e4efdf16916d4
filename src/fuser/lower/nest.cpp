#include "fuser/lower/nest.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace fusewright::detail {
namespace {

/// `NestType` may be const. The second argument of `visit` is true for a store.
template <typename NestType, typename Visit>
void for_each_access_of(NestType& nest, Visit visit) {
  for (auto& instruction : nest.instructions) {
    if (instruction.is_load() || instruction.op == Op::iota) visit(instruction.access, false);
  }
  for (auto& store : nest.stores) visit(store.access, true);
}

template <typename NestType, typename Visit>
void for_each_mask(NestType& nest, Visit visit) {
  for (auto& instruction : nest.instructions) {
    visit(instruction.over);
    visit(instruction.axes);
  }
  for (auto& store : nest.stores) {
    visit(store.axes);
    visit(store.ordered);
  }
}

void renumber(Store& store, const std::vector<int>& numbers) {
  for (int* value : {&store.value, &store.index, &store.guard}) {
    if (*value >= 0) *value = numbers[*value];
  }
}

/// The mean logarithm of each loop's steps in memory, weighted by the elements that take them.
std::vector<double> typical_steps(const Nest& nest) {
  // A store that misses the cache costs a read and a write.
  constexpr double store_weight = 1.5;
  std::vector<double> totals(nest.loops.size());
  std::vector<double> weights(nest.loops.size());
  for_each_access_of(nest, [&](const Access& access, bool is_store) {
    if (access.buffer < 0) return;
    double weight = is_store ? store_weight : 1;
    for (std::size_t loop = 0; loop < totals.size(); ++loop) {
      if (access.strides[loop] != 0) weight *= static_cast<double>(magnitude(nest.loops[loop]));
    }
    for (std::size_t loop = 0; loop < totals.size(); ++loop) {
      if (access.strides[loop] == 0) continue;
      totals[loop] += weight * std::log2(magnitude(access.strides[loop]));
      weights[loop] += weight;
    }
  });
  constexpr double unmoved = 64;
  for (std::size_t loop = 0; loop < totals.size(); ++loop)
    totals[loop] = weights[loop] > 0 ? totals[loop] / weights[loop] : unmoved;
  return totals;
}

bool can_merge(const Nest& nest, int outer, int inner) {
  bool merges = true;
  for_each_access_of(nest, [&](const Access& access, bool /*is_store*/) {
    merges = merges && access.strides[outer] == access.strides[inner] * nest.loops[inner];
  });
  for_each_mask(nest, [&](AxisMask mask) {
    merges = merges && ((mask & bit(outer)) == 0) == ((mask & bit(inner)) == 0);
  });
  return merges;
}

}  // namespace

std::vector<int> Nest::loops_in(AxisMask mask) const {
  std::vector<int> found = sequence(static_cast<int>(loops.size()));
  std::erase_if(found, [&](int loop) { return (mask & bit(loop)) == 0; });
  return found;
}

Shape Nest::extents_of(AxisMask mask) const { return without_axes(loops, loops_in(~mask)); }

int Nest::add_loop(const Dim& extent) {
  loops.push_back(extent);
  for_each_access_of(*this,
                     [](Access& access, bool /*is_store*/) { access.strides.emplace_back(0); });
  return static_cast<int>(loops.size()) - 1;
}

void Nest::split_last_loop(const Dim& outer, const Dim& inner) {
  const int last = add_loop(inner);
  loops[last - 1] = outer;
  for_each_access_of(*this, [&](Access& access, bool /*is_store*/) {
    access.strides[last] =
        std::exchange(access.strides[last - 1], access.strides[last - 1] * inner);
  });
  for_each_mask(*this, [&](AxisMask& mask) { mask |= (mask & bit(last - 1)) << 1; });
}

int NestBuilder::add(Instruction instruction) {
  auto hash = static_cast<std::size_t>(instruction.op);
  const auto mix = [&](std::int64_t word) { hash = hash * 1'000'003 + word; };
  instruction.axes = 0;
  for (const int operand : instruction.operands) {
    instruction.axes |= (*this)[operand].axes;
    mix(operand);
  }
  for (int loop = 0; loop < std::ssize(instruction.access.strides); ++loop) {
    if (instruction.access.strides[loop] != 0) instruction.axes |= bit(loop);
  }
  instruction.axes = instruction.is_reduction() ? instruction.axes & ~instruction.over
                                                : instruction.axes | instruction.over;
  for (const std::int64_t word :
       {instruction.constant.bits, std::int64_t{instruction.access.buffer},
        instruction.access.offset.example()})
    mix(word);
  for (auto [same, end] = known_.equal_range(hash); same != end; ++same) {
    if ((*this)[same->second] == instruction) return same->second;
  }
  nest.instructions.push_back(std::move(instruction));
  return known_.emplace(hash, static_cast<int>(nest.instructions.size()) - 1)->second;
}

int NestBuilder::size(const Dim& size, DType dtype) {
  return convert(size.is_constant() ? constant({size.value()}, i64)
                                    : add({.op = Op::size, .dtype = i64, .size = size}),
                 dtype);
}

int NestBuilder::apply(Op op, std::vector<int> operands) {
  const DType dtype = (*this)[operands.back()].dtype;
  if (op == Op::where) return add({.op = op, .dtype = dtype, .operands = std::move(operands)});
  const DType working = is_half(dtype) ? f32 : dtype;
  for (int& operand : operands) operand = convert(operand, working);
  if (is_comparison(op)) return add({.op = op, .dtype = bool_, .operands = std::move(operands)});
  return convert(add({.op = op, .dtype = working, .operands = std::move(operands)}), dtype);
}

int NestBuilder::convert(int value, DType dtype) {
  const Instruction source = (*this)[value];
  if (source.dtype == dtype) return value;
  if (source.op == Op::constant)
    return constant(detail::convert(source.constant, source.dtype, dtype), dtype);
  // Widening lost nothing, so the narrow value serves as well.
  if (source.op == Op::cast && (source.dtype == i64 || source.dtype == f64) &&
      (*this)[source.operands.front()].dtype == (source.dtype == i64 ? i32 : f32))
    return convert(source.operands.front(), dtype);
  // Half precision converts exactly to f32, and integers reach it exactly through f64.
  if (is_half(source.dtype) && dtype != f32) return convert(convert(value, f32), dtype);
  if (is_half(dtype) && !is_floating(source.dtype))
    return convert(convert(value, size_of(source.dtype) < 4 ? f32 : f64), dtype);
  return add({.op = Op::cast, .dtype = dtype, .operands = {value}});
}

NestBuilder rewritten(const Nest& nest, const Rewrite& rewrite) {
  NestBuilder builder(nest.loops);
  std::vector<int> numbers;
  for (Instruction instruction : nest.instructions) {
    for (int& operand : instruction.operands) operand = numbers[operand];
    const int value = static_cast<int>(numbers.size());
    numbers.push_back(rewrite ? rewrite(builder, value, std::move(instruction))
                              : builder.add(std::move(instruction)));
  }
  builder.nest.stores = nest.stores;
  for (Store& store : builder.nest.stores) renumber(store, numbers);
  return builder;
}

std::vector<bool> live_values(const Nest& nest, const std::vector<bool>& given) {
  std::vector<bool> live(nest.instructions.size());
  for (const Store& store : nest.stores) {
    for (const int value : store.operands()) live[value] = true;
  }
  for (auto value = std::ssize(live) - 1; value >= 0; --value) {
    if (!live[value] || (!given.empty() && given[value])) continue;
    for (const int operand : nest.instructions[value].operands) live[operand] = true;
  }
  return live;
}

int cost_again(const Instruction& instruction, bool is_scattered, const std::vector<int>& costs,
               const std::vector<bool>& stored, int most) {
  int cost = primitive(instruction.op).cost;
  if (instruction.is_load()) cost += is_scattered ? most : 1;
  for (const int operand : instruction.operands) cost += stored[operand] ? 1 : costs[operand];
  return std::min(cost, most);
}

Nest pruned(const Nest& nest) {
  const std::vector<bool> live = live_values(nest);
  return rewritten(nest,
                   [&](NestBuilder& builder, int value, Instruction instruction) {
                     return live[value] ? builder.add(std::move(instruction)) : -1;
                   })
      .nest;
}

Nest with_loops(Nest nest, const std::vector<int>& order) {
  const auto reorder = [&](Shape& by_loop) {
    by_loop = mapped(order, [&](int loop) { return by_loop[loop]; });
  };
  reorder(nest.loops);
  for_each_access_of(nest, [&](Access& access, bool /*is_store*/) { reorder(access.strides); });
  for_each_mask(nest, [&](AxisMask& mask) {
    const AxisMask old = std::exchange(mask, 0);
    for (int loop = 0; loop < std::ssize(order); ++loop) {
      if ((old & bit(order[loop])) != 0) mask |= bit(loop);
    }
  });
  return nest;
}

Nest tidied(const Nest& nest) {
  Nest result = pruned(nest);
  AxisMask used = 0;
  for_each_mask(result, [&](AxisMask mask) { used |= mask; });
  std::vector<int> order = result.loops_in(used);
  const std::vector<double> steps = typical_steps(result);
  std::ranges::stable_sort(order, std::greater(), [&](int loop) { return steps[loop]; });
  for (auto i = std::ssize(order) - 1; i > 0; --i) {
    if (!can_merge(result, order[i - 1], order[i])) continue;
    result.loops[order[i]] = result.loops[order[i - 1]] * result.loops[order[i]];
    order.erase(order.begin() + i - 1);
  }
  return with_loops(std::move(result), order);
}

}  // namespace fusewright::detail
