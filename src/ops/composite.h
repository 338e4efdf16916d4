#pragma once

// Helpers that turn a formula into a named operation.

#include <fusewright/ops.h>

#include <functional>

#include "graph/node.h"

namespace fusewright::detail {

using Formula = std::function<Value(const Value&)>;

/// `x` as a float of at least 32 bits.
Value widened(const Value& x);
/// Rounds the result of a widened computation to the dtype that `arguments` promote to.
Value narrowed(const Value& result, const std::vector<Value>& arguments);

/// `x` less its mean, and the sum of the squares of that, with the axes kept.
struct Deviations {
  Value values;
  Value squares;
};
Deviations deviations_of(const Value& x, const Axes& axis);

/// For each element of the last two axes, its column less its row.
Value diagonal_numbers(const Shape& shape);

/// Along the last axis. A row of minus infinities gives zeros, and not NaN.
Value softmax_or_zeros(const Value& x);

/// A floating-point function of one operand. Half precision is computed in f32 and rounded once.
/// `slope` replaces the derived derivative, if given.
Value unary(Call call, const Value& x, const Formula& formula, const Formula& slope = {});

}  // namespace fusewright::detail
