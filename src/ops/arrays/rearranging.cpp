// Rearrangements that move, repeat or hide elements.

#include <algorithm>

#include "graph/operations/axes.h"
#include "graph/operations/promotion.h"
#include "graph/shape.h"
#include "graph/size_watch.h"
#include "ops/composite.h"
#include "process/fail.h"

namespace fusewright {

using namespace detail;

namespace {

void require_counts(std::string_view operation, const Shape& counts) {
  for (const Dim& count : counts) {
    SizeWatch::require({count}, [&] {
      return fmt::format("{}: the counts {} must not be negative", operation, shape_string(counts));
    });
  }
}

/// With `whole`, the copies follow each other. Otherwise those of each element do.
Value repeated_along(const Value& x, int axis, const Dim& count, bool whole) {
  if (count == 1) return x;
  const int added = whole ? axis : axis + 1;
  const Value spaced = expand_dims(x, added);
  return reshape(broadcast_to(spaced, with_size(spaced.shape(), added, count)),
                 with_size(x.shape(), axis, x.shape()[axis] * count));
}

Value rolled(const Value& x, int axis, std::int64_t shift) {
  const Dim& size = x.shape()[axis];
  if (size == 0 || shift == 0) return x;
  const Dim plain = shift > 0 ? size - shift : 0 - Dim(shift);
  // A named size stays so if the shift goes round at most once.
  const bool is_short = SizeWatch::decide(shift > 0 ? plain : size - plain).value_or(true);
  const Dim cut = is_short ? plain : (0 - Dim(shift)) % size;
  return concat({slice(x, axis, cut, {}), slice(x, axis, 0, cut)}, axis);
}

Dim smaller_of(const Dim& a, const Dim& b) {
  const std::optional<bool> is_first = SizeWatch::decide(b - a);
  if (!is_first) return std::min(fixed_size("diagonal", a), fixed_size("diagonal", b));
  return *is_first ? a : b;
}

Value triangle(std::string_view name, const Value& x, std::int64_t k, bool is_lower) {
  if (x.ndim() < 2) fail("{}: {} needs two axes or more", name, type_of(x));
  const Value numbers = diagonal_numbers(x.shape());
  return where(is_lower ? numbers <= k : numbers >= k, x, false);
}

}  // namespace

Value moveaxis(const Value& x, const Axes& source, const Axes& destination) {
  const std::vector<int> from = source.listed().value_or(std::vector<int>());
  const std::vector<int> to = destination.listed().value_or(std::vector<int>());
  if (resolve_axes("moveaxis", from, x).size() != resolve_axes("moveaxis", to, x).size())
    fail("moveaxis: {} axes cannot go to {} places", from.size(), to.size());
  std::vector<int> order(x.ndim(), -1);
  for (std::size_t i = 0; i < from.size(); ++i)
    order[resolve_axis("moveaxis", to[i], x)] = resolve_axis("moveaxis", from[i], x);
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if (std::ranges::count(order, axis) == 0) *std::ranges::find(order, -1) = axis;
  }
  return transpose(x, order);
}

Value roll(const Value& x, const PerAxis& shift, const Axes& axis) {
  const std::optional<std::vector<int>>& listed = axis.listed();
  if (!listed) return reshape(roll(flatten(x), shift, 0), x.shape());
  const std::vector<std::int64_t>& shifts = shift.values;
  const std::size_t count = shifts.size() == 1 ? listed->size() : shifts.size();
  if (listed->size() != count && listed->size() != 1)
    fail("roll: {} shifts do not match {} axes", shifts.size(), listed->size());
  Value result = strengthened(x);
  for (std::size_t i = 0; i < count; ++i)
    result = rolled(result, resolve_axis("roll", (*listed)[i % listed->size()], x),
                    shifts[i % shifts.size()]);
  return result;
}

Value repeat(const Value& x, const Shape& repeats, std::optional<Axis> axis) {
  if (!axis) return repeat(flatten(x), repeats, 0);
  const int along = resolve_axis("repeat", *axis, x);
  require_counts("repeat", repeats);
  if (repeats.size() == 1) return repeated_along(x, along, repeats.front(), false);
  if (x.shape()[along] != repeats.size())
    fail("repeat: {} counts do not match axis {} of {}", repeats.size(), *axis, type_of(x));
  std::vector<Value> runs{slice(x, along, 0, 0)};
  for (std::size_t i = 0; i < repeats.size(); ++i)
    runs.push_back(repeated_along(slice(x, along, i, i + 1), along, repeats[i], false));
  return concat(runs, along);
}

Value tile(const Value& x, const Shape& reps) {
  require_counts("tile", reps);
  const int count = static_cast<int>(reps.size());
  Value result = expand_dims(x, sequence(std::max(0, count - x.ndim())));
  for (int i = 0; i < count; ++i)
    result = repeated_along(result, result.ndim() - count + i, reps[i], true);
  return result;
}

Value diagonal(const Value& x, std::int64_t offset, Axis axis1, Axis axis2) {
  if (x.ndim() < 2) fail("diagonal: {} needs two axes or more", type_of(x));
  resolve_axes("diagonal", {axis1, axis2}, x);
  const Value matrices = moveaxis(x, {axis1, axis2}, {-2, -1});
  const Dim first_row = 0 - Dim(std::min<std::int64_t>(offset, 0));
  const Dim first_column = std::max<std::int64_t>(offset, 0);
  const Dim& width = matrices.shape().back();
  const Dim count = smaller_of(matrices.shape().end()[-2] - first_row, width - first_column);
  if (!SizeWatch::decide(count - 1).value_or(true)) return slice(flatten(matrices, -2), -1, 0, 0);
  if (width.is_constant() && count.is_constant()) {
    const Dim start = first_row * width + first_column;
    const std::int64_t step = width.value() + 1;
    return slice(flatten(matrices, -2), -1, start, start + (count - 1) * step + 1, step);
  }
  // A slice's step cannot be named.
  const Value columns = iota(with_size(Shape(x.ndim(), 1), x.ndim() - 2, count), -2) + first_column;
  return squeeze(take_along_axis(slice(matrices, -2, first_row, first_row + count), columns), -1);
}

Value diag(const Value& x, std::int64_t k) {
  if (x.ndim() == 2) return diagonal(x, k);
  if (x.ndim() != 1) fail("diag: {} must have one axis or two", type_of(x));
  const Dim extra = k < 0 ? 0 - Dim(k) : k;
  const Dim side = x.shape().front() + extra;
  check_shape("diag", {side, side});
  const Value by_column = k == 0 ? x : unslice(x, 0, side, k > 0 ? extra : 0);
  return where(diagonal_numbers({side, side}) == k, by_column, false);
}

Value tril(const Value& x, std::int64_t k) { return triangle("tril", x, k, true); }

Value triu(const Value& x, std::int64_t k) { return triangle("triu", x, k, false); }

}  // namespace fusewright
