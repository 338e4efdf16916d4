// Operations on sequences of samples.

#include <bit>

#include "graph/operations/axes.h"
#include "graph/operations/promotion.h"
#include "graph/size_watch.h"
#include "ops/composite.h"
#include "process/fail.h"

namespace fusewright {

using namespace detail;

Value searchsorted(const Value& a, const Value& v, const std::string& side) {
  constexpr std::int64_t longest_named = (std::int64_t{1} << 32) - 1;
  if (a.ndim() != 1)
    fail("searchsorted: the sorted array must have one axis, but is {}", type_of(a));
  if (side != "left" && side != "right")
    fail(R"(searchsorted: side must be "left" or "right", not "{}")", side);
  const Dim& size = a.shape().front();
  for (const Dim& margin : size.is_constant() ? Shape() : Shape{size - 1, longest_named - size}) {
    SizeWatch::require({margin}, [&] {
      return fmt::format("searchsorted: the named length of {} must be from 1 to {}", type_of(a),
                         longest_named);
    });
  }
  // NaN counts as the largest value, as it does in a sort.
  const auto is_less = [](const Value& x, const Value& y) {
    return (x < y) | (isnan(y) & !isnan(x));
  };
  // Each step finds one bit of the number of elements that come first.
  Value count = full(v.shape(), 0, i64);
  const auto longest =
      static_cast<std::uint64_t>(size.is_constant() ? size.value() : longest_named);
  for (std::uint64_t step = std::bit_floor(longest); step > 0; step /= 2) {
    const Value more = minimum(count + step, Value(size));
    const Value last = take(a, more - 1, 0);
    count = where(side == "left" ? is_less(last, v) : !is_less(v, last), more, count);
  }
  return mark({"searchsorted", {{"side", side}}}, {a, v}, count);
}

Value interp(const Value& x, const Value& xp, const Value& fp, const Value& left,
             const Value& right) {
  if (xp.ndim() != 1 || fp.shape() != xp.shape() || xp.shape().front() == 0)
    fail("interp: xp and fp must be vectors of one length, and not empty, but are {} and {}",
         type_of(xp), type_of(fp));
  const Value at = widened(x);
  const Value places = widened(xp);
  const Value heights = widened(fp);
  const Value next = clip(searchsorted(places, at, "right"), 1, Value(xp.shape().front() - 1));
  const Value start = places[next - 1];
  const Value width = places[next] - start;
  const Value base = heights[next - 1];
  Value result =
      where(width == 0, heights[next], base + (at - start) / width * (heights[next] - base));
  result = where(at < places[0], left.defined() ? left : heights[0], result);
  result = where(at > places[-1], right.defined() ? right : heights[-1], result);
  return mark({"interp"}, {x, xp, fp, left, right}, narrowed(result, {x, xp, fp}));
}

Value diff(const Value& x, std::int64_t n, Axis axis) {
  if (n < 0) fail("diff: the order must not be negative, but is {}", n);
  const int along = resolve_axis("diff", axis, x);
  Value result = x;
  for (std::int64_t order = 0; order < n && result.shape()[along] != 0; ++order) {
    const Value later = slice(result, along, 1, {});
    const Value earlier = slice(result, along, 0, -1);
    result = x.dtype() == bool_ ? later != earlier : later - earlier;
  }
  return result;
}

}  // namespace fusewright
