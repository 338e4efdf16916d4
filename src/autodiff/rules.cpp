#include "autodiff/rules.h"

#include <fusewright/ops.h>

#include <limits>
#include <numbers>

#include "graph/fail.h"
#include "graph/promotion.h"
#include "graph/scalar.h"
#include "graph/views.h"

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
    case Op::tanh: return g * (1 - y * y);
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

Cotangent pull_back_stride(const Node& node, const Cotangent& g) {
  const auto& [axis, start, step] = node.stride();
  const Dim& length = node.operands.front().shape()[axis];
  if (node.op == Op::slice) return {unslice(settle(g), axis, length, start, step)};
  return {slice(settle(g), axis, start, stop_of(node.stride(), length), step)};
}

}  // namespace

Cotangent pull_back(const Value& output, int position, const Cotangent& cotangent) {
  const Node& node = Node::of(output);
  const Value& x = node.operands[position];
  switch (node.op) {
    case Op::reshape:
      return rearranged(cotangent, [&](const Value& g) { return reshape_to(g, x.shape()); });
    case Op::broadcast:
      return sum_to(cotangent, x.shape());
    case Op::sum:
      return rearranged(cotangent, [&](const Value& g) {
        return broadcast_to(expand_dims(g, node.axes()), x.shape());
      });
    case Op::slice:
    case Op::unslice:
      return pull_back_stride(node, cotangent);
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
