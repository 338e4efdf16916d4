#include "autodiff/rules.h"

#include <fusewright/ops.h>

#include <limits>
#include <numbers>

#include "graph/operations/axes.h"
#include "graph/operations/products.h"
#include "graph/operations/promotion.h"
#include "graph/operations/windows.h"
#include "graph/scalar.h"
#include "graph/shape.h"
#include "process/fail.h"

namespace fusewright::detail {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double two_over_root_pi = 2 * std::numbers::inv_sqrtpi;

Value power_by_base(const Value& g, const Value& x, const Value& e) {
  const Value p = pow(x, e - 1);
  // pow(x, 0) is constant, but at x == 0 the formula would give 0 * inf. Masking on e == 0 alone
  // would lose the second derivative in e.
  return where((e == 0) & ~(abs(p) < infinity), 0, g * e * p);
}

Value power_by_exponent(const Value& g, const Value& x, const Value& e, const Value& y) {
  return where((x == 0) & (e >= 0), 0, g * y * log(x));
}

/// sqrt(x * x + 1), without overflow.
Value hypot_one(const Value& x) { return where(abs(x) > 1e9, abs(x), sqrt(x * x + 1)); }

/// `1 - y * y` cancels as `y` nears 1. Avoiding that takes an exponential, which f64 is worth.
Value tanh_slope(const Value& x, const Value& y) {
  if (x.dtype() != f64) return 1 - y * y;
  const Value e = exp(2 * where(x < 0, x, -x));
  return 4 * e / ((1 + e) * (1 + e));
}

/// x / (a * a + b * b), without overflow or underflow.
Value over_squared_norm(const Value& x, const Value& a, const Value& b) {
  const Value scale = stop_gradient(maximum(abs(a), abs(b)));
  const Value u = a / scale;
  const Value v = b / scale;
  return x / scale / (u * u + v * v) / scale;
}

/// `g` times the derivative of `y = op(a, b)` in its first or second operand.
Value chain(Op op, bool first, const Value& g, const Value& a, const Value& b, const Value& y) {
  // clang-format off
  switch (op) {
    case Op::copy:
    case Op::add: return g;
    case Op::neg: return -g;
    case Op::sub: return first ? g : -g;
    case Op::mul: return g * (first ? b : a);
    case Op::div: return first ? g / b : -(g / b) * y;
    case Op::fmod: return first ? g : -g * round((a - y) / b);
    case Op::abs: return where(a == 0, 0, where(a < 0, -g, g));
    case Op::copysign: return first ? where(a == 0, 0, where((a < 0) ^ (y < 0), -g, g)) : Value();
    case Op::sqrt: return g * 0.5 / y;
    case Op::exp: return g * y;
    case Op::expm1: return g * exp(a);
    case Op::log: return g / a;
    case Op::log2: return g / a * std::numbers::log2e;
    case Op::log10: return g / a * std::numbers::log10e;
    case Op::log1p: return g / (1 + a);
    case Op::pow: return first ? power_by_base(g, a, b) : power_by_exponent(g, a, b, y);
    case Op::sin: return g * cos(a);
    case Op::cos: return -g * sin(a);
    case Op::tan: return g * (1 + y * y);
    case Op::asin: return g / sqrt((1 - a) * (1 + a));
    case Op::acos: return -g / sqrt((1 - a) * (1 + a));
    case Op::atan: return g / (1 + a * a);
    case Op::atan2: return g * over_squared_norm(first ? b : -a, a, b);
    case Op::sinh: return g * cosh(a);
    case Op::cosh: return g * sinh(a);
    case Op::tanh: return g * tanh_slope(a, y);
    case Op::asinh: return g / hypot_one(a);
    case Op::acosh: return g / (sqrt(a - 1) * sqrt(a + 1));
    case Op::atanh: return g / ((1 - a) * (1 + a));
    case Op::erf: return g * two_over_root_pi * exp(-(a * a));
    case Op::erfc: return g * -two_over_root_pi * exp(-(a * a));
    case Op::floor:
    case Op::ceil:
    case Op::round:
    case Op::trunc: return {};
    default: internal_error(fmt::format("{} has no derivative", primitive(op).name));
  }
  // clang-format on
}

Value chain(const Value& y, bool first, const Value& g) {
  const Node& node = Node::of(y);
  const Value& a = node.operands.front();
  const Value& b = node.operands.back();
  if (!is_half(node.dtype) || is_cheap(node.op)) return chain(node.op, first, g, a, b, y);
  // A formula of several steps is computed in f32 and rounded once.
  return cast(chain(node.op, first, cast(g, f32), cast(a, f32), cast(b, f32), cast(y, f32)),
              node.dtype);
}

/// Applies a rearrangement to the value and to its mask alike.
template <typename Rearrange>
Cotangent rearranged(const Cotangent& g, Rearrange rearrange) {
  return {rearrange(g.value), g.mask.defined() ? rearrange(g.mask) : Value(), g.settled};
}

/// For the adjoint of a view that may read an element many times. An element counts if any of its
/// copies does.
template <typename Add>
Cotangent added_up(const Cotangent& g, Add add) {
  return {add(settle(g)), g.mask.defined() ? add(cast(g.mask, i32)) != 0 : Value(), true};
}

/// Each element's predecessor along a scan, and `fill` for the first.
Value previous(const Value& x, Along along, double fill) {
  const Dim& size = x.shape()[along.axis];
  const Value edge = full(with_size(x.shape(), along.axis, 1), fill, x.dtype());
  return along.reversed ? slice(concat({x, edge}, along.axis), along.axis, 1, {})
                        : slice(concat({edge, x}, along.axis), along.axis, 0, size);
}

/// The cotangent of `b` in `h[i] = a[i] * h[i - 1] + b[i]`.
Value recur_back(const Value& a, const Value& g, Along along) {
  const Along back{along.axis, !along.reversed};
  return linear_recurrence(previous(a, back, 0), g, back.axis, back.reversed);
}

/// The product of all the other elements. Nothing is divided, so zeros are right at every order.
Value product_of_others(const Value& x, const std::vector<int>& axes) {
  const Value rows = merged_last(x, axes);
  const int last = rows.ndim() - 1;
  const Value others = cumprod(previous(rows, {last}, 1), last) *
                       cumprod(previous(rows, {last, true}, 1), last, true);
  const std::vector<int> order = axes_moved_last(x.ndim(), axes);
  Shape moved = mapped(order, [&](int axis) { return x.shape()[axis]; });
  return transpose(reshape(others, moved), inverse_of(order));
}

Cotangent pull_back_reduction(const Value& output, const Cotangent& cotangent) {
  const Node& node = Node::of(output);
  const Value& x = node.operands.front();
  const auto spread = [&](const Value& reduced) {
    return broadcast_to(expand_dims(reduced, node.axes()), x.shape());
  };
  if (node.op == Op::sum) return rearranged(cotangent, spread);
  const DType wide = is_half(node.dtype) ? f32 : node.dtype;
  const Value mask = cotangent.mask.defined() ? spread(cotangent.mask) : Value();
  if (node.op == Op::prod)
    return {
        cast(spread(cotangent.value) * product_of_others(cast(x, wide), node.axes()), node.dtype),
        mask};
  // Ties share the cotangent. The extreme of a row with NaNs is each of them.
  const Value chosen = (x == spread(output)) | not_equal(x, x);
  const Value share = cotangent.value / sum(cast(chosen, wide), node.axes());
  return restrict_to({spread(cast(share, node.dtype)), mask}, chosen);
}

Cotangent pull_back_gather(const Node& node, const Cotangent& cotangent) {
  const Value& x = node.operands[0];
  const Value& index = node.operands[1];
  const int axis = node.along().axis;
  if (const Dim& count = node.shape[axis]; !count.is_constant() || count != 1)
    return added_up(cotangent, [&](const Value& g) {
      return scatter_add(full(x.shape(), 0, g.dtype()), index, g, axis);
    });
  const DType dtype = index_dtype_for(x.shape()[axis]);
  // With one pick in each row, a comparison takes the place of an array of zeros.
  return restrict_to(
      rearranged(cotangent, [&](const Value& g) { return broadcast_to(g, x.shape()); }),
      cast(index, dtype) == iota(x.shape(), axis, dtype));
}

Cotangent pull_back_scatter(const Node& node, bool to_array, const Cotangent& cotangent) {
  const Value& index = node.operands[1];
  const int axis = node.along().axis;
  const bool adds = node.op == Op::scatter_add;
  if (to_array) {
    return adds ? cotangent : rearranged(cotangent, [&](const Value& g) {
      return scatter(g, index, false, axis);
    });
  }
  Cotangent picked =
      rearranged(cotangent, [&](const Value& g) { return take_along_axis(g, index, axis); });
  const Dim& count = index.shape()[axis];
  if (adds || (count.is_constant() && count == 1)) return picked;
  const Value turn = iota(index.shape(), axis);
  const Value last_writer = scatter(full(node.shape, 0, i64), index, turn, axis);
  return restrict_to(picked, take_along_axis(last_writer, index, axis) == turn);
}

Cotangent pull_back_matmul(const Node& node, int position, const Cotangent& cotangent) {
  const int summed = static_cast<int>(node.shape.size()) - 1 - position;
  const int kept = static_cast<int>(node.shape.size()) - 2 + position;
  Value other = node.operands[1 - position];
  if (has_mask_constant_along(cotangent, {kept}) && !has_mask_constant_along(cotangent, {summed}))
    other = without_untaken(other, any(cotangent.mask, kept, keepdims));
  const Value left = position == 0 ? settle(cotangent) : swap_last_two(other);
  const Value right = position == 0 ? swap_last_two(other) : settle(cotangent);
  // The gradient then lies in memory as the array behind the operand does.
  return mixed_along({summed}, cotangent,
                     is_transposed(node.operands[position])
                         ? swap_last_two(matmul(swap_last_two(right), swap_last_two(left)))
                         : matmul(left, right));
}

Value pull_back_scan(const Value& output, int position, const Value& g) {
  const Node& node = Node::of(output);
  const Along& along = node.along();
  if (node.op == Op::cumsum) return cumsum(g, along.axis, !along.reversed);
  if (is_half(node.dtype)) {
    // Either factor below may overflow where their product does not.
    const Value a = cast(node.operands.front(), f32);
    const Value wide =
        node.op == Op::cumprod
            ? cumprod(a, along.axis, along.reversed)
            : linear_recurrence(a, cast(node.operands.back(), f32), along.axis, along.reversed);
    return cast(pull_back_scan(Node::of(wide).operands.front(), position, cast(g, f32)),
                node.dtype);
  }
  const Value carried = recur_back(node.operands[0], g, along);
  return position == 0 ? carried * previous(output, along, node.op == Op::cumprod ? 1 : 0)
                       : carried;
}

Cotangent pull_back_convolution(const Value& output, int position, const Cotangent& cotangent) {
  const Role found = role_found_by(Node::of(output).op);
  const auto wanted = static_cast<Role>(position < found ? position : position + 1);
  std::array<Value, 3> arrays = by_role(output);
  arrays[found] = settle(cotangent);
  const std::vector<int> in_sample = sequence(output.ndim() - 1, 1);
  if (wanted == weight_role && has_mask_constant_along(cotangent, in_sample) &&
      !has_mask_constant_along(cotangent, {0})) {
    Value& other = arrays[found == image_role ? result_role : image_role];
    other = without_untaken(other, any(cotangent.mask, in_sample, keepdims));
  }
  const bool keeps_samples = found != weight_role && wanted != weight_role;
  return mixed_along(keeps_samples ? in_sample : sequence(output.ndim()), cotangent,
                     convolve(wanted, arrays, Node::of(output).convolution()));
}

}  // namespace

std::vector<Cotangent> pull_back_concat(const Node& node, const Cotangent& cotangent) {
  const int axis = node.along().axis;
  std::vector<Cotangent> pieces;
  Dim start = 0;
  for (const Value& piece : node.operands) {
    const Dim stop = start + piece.shape()[axis];
    pieces.push_back(
        rearranged(cotangent, [&](const Value& g) { return slice(g, axis, start, stop); }));
    start = stop;
  }
  return pieces;
}

std::optional<Cotangent> pull_back_terms(const Node& node, int position,
                                         const Cotangent& cotangent) {
  constexpr std::int64_t longest_side = 8;
  if (node.op != Op::matmul || !cotangent.mask.defined() || is_half(node.dtype))
    return std::nullopt;
  // Term (i, k, j) is a[i, k] * b[k, j].
  const Value operand = expand_dims(node.operands[position], position == 0 ? -1 : -3);
  const Value other = expand_dims(node.operands[1 - position], position == 0 ? -3 : -1);
  const Shape terms = broadcast_shapes("matmul", std::vector{operand, other});
  const auto is_short = [](const Dim& side) {
    return side.is_constant() && side.value() <= longest_side;
  };
  if (!std::all_of(terms.end() - 3, terms.end(), is_short)) return std::nullopt;
  const Cotangent summed = sum_to({expand_dims(cotangent.value, -2) * other,
                                   broadcast_to(expand_dims(cotangent.mask, -2), terms)},
                                  operand.shape());
  return rearranged(summed,
                    [&](const Value& g) { return reshape_to(g, node.operands[position].shape()); });
}

Cotangent pull_back(const Value& output, int position, const Cotangent& cotangent) {
  const Node& node = Node::of(output);
  const Value& x = node.operands[position];
  if (node.kind() == Kind::reduction) return pull_back_reduction(output, cotangent);
  switch (node.op) {
    case Op::reshape:
      return rearranged(cotangent, [&](const Value& g) { return reshape_to(g, x.shape()); });
    case Op::transpose:
      return rearranged(cotangent,
                        [&](const Value& g) { return transpose(g, inverse_of(node.axes())); });
    case Op::broadcast:
      return sum_to(cotangent, x.shape());
    case Op::windows:
      return added_up(cotangent, [&](const Value& g) {
        return fold(g, node.window(), x.shape()[node.window().axis]);
      });
    case Op::matmul:
      return pull_back_matmul(node, position, cotangent);
    case Op::conv_input:
    case Op::conv_weight:
    case Op::conv:
      return pull_back_convolution(output, position, cotangent);
    case Op::gather:
      return pull_back_gather(node, cotangent);
    case Op::scatter:
    case Op::scatter_add:
      return pull_back_scatter(node, position == 0, cotangent);
    case Op::cumsum:
    case Op::cumprod:
    case Op::recurrence:
      return mixed_along({node.along().axis}, cotangent,
                         pull_back_scan(output, position, settle(cotangent)));
    case Op::cast:
      return {convert_to(cotangent.value, {x.dtype()}), cotangent.mask, cotangent.settled};
    case Op::where:
      return restrict_to(cotangent, position == 1 ? node.operands[0] : ~node.operands[0]);
    case Op::maximum:
    case Op::minimum: {
      const Value& other = node.operands[1 - position];
      const Value loses = node.op == Op::maximum ? x < other : x > other;
      return restrict_to(
          {where(x == other, cotangent.value * 0.5, cotangent.value), cotangent.mask}, ~loses);
    }
    default:
      return {chain(output, position == 0, cotangent.value), cotangent.mask};
  }
}

}  // namespace fusewright::detail
