#pragma once

#include <vector>

#include "graph/node.h"

namespace fusewright::detail {

/// A gradient on its way back. It stands for `where(mask, value, 0)`, but the mask is applied as
/// late as possible: an infinite or NaN derivative of an untaken branch is then selected away,
/// where a zero multiplied by it would give NaN.
struct Cotangent {
  /// Undefined if there is no gradient.
  Value value = {};
  /// Undefined if every element counts. Otherwise bool, of the value's shape.
  Value mask = {};
  /// True if the value is already zero wherever the mask is false.
  bool settled = false;
};

/// The value with the mask applied.
Value settle(const Cotangent& cotangent);
/// Narrows the mask to where `condition` holds too.
Cotangent restrict_to(const Cotangent& cotangent, const Value& condition);
/// What stands for the masked elements of a term, when cotangents are added.
enum class Filler : std::uint8_t {
  zero,
  /// Adding -0.0 changes no bits, so where a mask turns out to be constant the addition goes too.
  /// The total then has to be masked again.
  minus_zero,
};
inline Value value_of(Filler filler) { return filler == Filler::zero ? Value(0) : Value(-0.0); }
Value as_term(const Cotangent& cotangent, Filler filler);
Cotangent accumulate(const Cotangent& a, const Cotangent& b, Filler filler);
/// Whether the mask comes from a condition that was broadcast along these axes. Others, such as
/// that of `relu`, seldom rule out a whole row, and are not worth a reduction.
bool has_mask_constant_along(const Cotangent& cotangent, const std::vector<int>& axes);
/// `value`, which mixes the elements of `source` along some axes and keeps the others. Under such a
/// mask, a row counts if any of its elements does. Mixing the last axes allows any number of others
/// in their place.
Cotangent mixed_along(const std::vector<int>& axes, const Cotangent& source, const Value& value);
/// The other operand of a product, with zeros in the lines that are not `taken`. Those may hold
/// NaN, which a cotangent of zero would not cancel. `vmap` knows it by its marker.
Value without_untaken(const Value& operand, const Value& taken);
inline constexpr std::string_view without_untaken_name = "without_untaken";
/// The adjoint of broadcasting from `shape`.
Cotangent sum_to(const Cotangent& cotangent, const Shape& shape);

}  // namespace fusewright::detail
