#include "autodiff/cotangent.h"

#include <fusewright/ops.h>

#include <algorithm>
#include <span>

#include "graph/graph.h"
#include "graph/operations/promotion.h"
#include "graph/shape.h"

namespace fusewright::detail {
namespace {

/// The axes of a reshape's operand among which one of its own axes moves.
std::vector<int> axes_beneath(const Node& reshape, int axis) {
  const Shape& from = reshape.operands.front().shape();
  const Dim before = element_count({reshape.shape.begin(), reshape.shape.begin() + axis});
  const Dim through = before * reshape.shape[axis];
  std::vector<int> axes;
  Dim count = 1;
  for (int other = 0; other < std::ssize(from); ++other) {
    const Dim start = std::exchange(count, count * from[other]);
    if (!exact_quotient(before, count) && !exact_quotient(start, through)) axes.push_back(other);
  }
  return axes;
}

/// Apart from how it was narrowed, or placed among other masks. It gives up after `allowance`
/// nodes.
bool is_constant_along(const Value& x, int axis, int& allowance) {
  const Node& node = Node::of(x);
  if (node.shape[axis] == 1 || node.op == Op::constant) return true;
  if (--allowance < 0) return false;
  std::vector<int> beneath{axis};
  if (node.op == Op::reshape) {
    beneath = axes_beneath(node, axis);
  } else if (node.op == Op::transpose) {
    beneath = {node.axes()[axis]};
  } else if (node.kind() == Kind::reduction) {
    beneath = sequence(node.operands.front().ndim());
    std::erase_if(beneath, [&](int other) { return std::ranges::count(node.axes(), other) > 0; });
    beneath = {beneath[axis]};
  } else if (node.op != Op::call && node.kind() != Kind::elementwise && !is_scatter(node) &&
             (node.kind() != Kind::view || node.op == Op::windows || node.op == Op::gather)) {
    return false;
  }
  const auto holds_for = [&](const Value& operand) {
    return std::ranges::all_of(
        beneath, [&](int other) { return is_constant_along(operand, other, allowance); });
  };
  if (is_scatter(node)) return holds_for(node.operands.back());
  return node.op == Op::bit_and ? std::ranges::any_of(node.operands, holds_for)
                                : std::ranges::all_of(computed_from(node), holds_for);
}

}  // namespace

Value settle(const Cotangent& cotangent) {
  return cotangent.mask.defined() && !cotangent.settled ? where(cotangent.mask, cotangent.value, 0)
                                                        : cotangent.value;
}

Cotangent restrict_to(const Cotangent& cotangent, const Value& condition) {
  return {cotangent.value, cotangent.mask.defined() ? cotangent.mask & condition : condition};
}

Value as_term(const Cotangent& cotangent, Filler filler) {
  if (filler == Filler::zero || !cotangent.mask.defined()) return settle(cotangent);
  return where(cotangent.mask, cotangent.value, value_of(filler));
}

Cotangent accumulate(const Cotangent& a, const Cotangent& b, Filler filler) {
  if (!a.value.defined()) return b;
  const bool has_masks = a.mask.defined() && b.mask.defined();
  if (has_masks && is_same(a.mask, b.mask))
    return {a.value + b.value, a.mask, a.settled && b.settled};
  const Value total = as_term(a, filler) + as_term(b, filler);
  return has_masks ? Cotangent{total, a.mask | b.mask, filler == Filler::zero} : Cotangent{total};
}

bool has_mask_constant_along(const Cotangent& cotangent, const std::vector<int>& axes) {
  return cotangent.mask.defined() && std::ranges::all_of(axes, [&](int axis) {
           int allowance = 200;
           return is_constant_along(cotangent.mask, axis, allowance);
         });
}

Cotangent mixed_along(const std::vector<int>& axes, const Cotangent& source, const Value& value) {
  if (!has_mask_constant_along(source, axes)) return {value};
  const Value rows = any(source.mask, axes, keepdims);
  Shape lined_up = rows.shape();
  lined_up.resize(value.ndim(), 1);
  return {value, broadcast_to(reshape_to(rows, lined_up), value.shape())};
}

Value without_untaken(const Value& operand, const Value& taken) {
  return mark({.name = without_untaken_name, .is_internal = true}, {operand, taken},
              where(taken, operand, 0));
}

Cotangent sum_to(const Cotangent& cotangent, const Shape& shape) {
  const Shape& wide = cotangent.value.shape();
  if (wide == shape) return cotangent;
  const auto added = std::ssize(wide) - std::ssize(shape);
  std::vector<int> axes;
  for (int axis = 0; axis < std::ssize(wide); ++axis) {
    if (axis < added || shape[axis - added] != wide[axis]) axes.push_back(axis);
  }
  const auto restore = [&](const Value& kept) {
    return added == 0 ? kept : reshape_to(kept, shape);
  };
  return {restore(sum(settle(cotangent), axes, keepdims)),
          cotangent.mask.defined() ? restore(any(cotangent.mask, axes, keepdims)) : Value(), true};
}

}  // namespace fusewright::detail
