#include "autodiff/slices.h"

#include <fusewright/ops.h>

#include <algorithm>
#include <map>

#include "graph/shape.h"

namespace fusewright::detail {
namespace {

struct Piece {
  Stride stride;
  Value value;
};

/// Pieces along one axis that do not overlap, in order.
struct Run {
  std::vector<Value> pieces;
  Dim end = 0;
};

/// Orders starts that count from the front before those that count from a named end.
std::pair<bool, std::int64_t> rough_position(const Piece& slice) {
  SizeBindings zeros;
  for (const std::string& name : slice.stride.start.names()) zeros[name] = 0;
  return {!zeros.empty(), slice.stride.start.substitute(zeros).value()};
}

void join_along(const Shape& shape, int axis, std::vector<Piece> slices, const Value& gap,
                std::vector<Value>& terms) {
  // Looking further back for a run would take quadratic time on many overlapping windows.
  constexpr std::size_t runs_tried = 8;
  std::ranges::stable_sort(slices, {}, rough_position);
  const DType dtype = slices.front().value.dtype();
  const auto zeros = [&](const Dim& length) {
    return full(with_size(shape, axis, length), gap, dtype);
  };
  std::vector<Run> runs;
  for (const auto& [stride, value] : slices) {
    const Dim& start = stride.start;
    const Dim end = start + value.shape()[axis];
    const auto repeats = [&](const Run& run) {
      return run.end == end && run.pieces.back().shape() == value.shape();
    };
    const std::span recent = std::span(runs).last(std::min(runs.size(), runs_tried));
    if (const auto same = std::ranges::find_if(recent, repeats); same != recent.end()) {
      same->pieces.back() += value;
      continue;
    }
    const auto open = std::ranges::find_if(
        recent, [&](const Run& run) { return is_never_negative(start - run.end); });
    Run& run = open != recent.end() ? *open : runs.emplace_back();
    if (start != run.end) run.pieces.push_back(zeros(start - run.end));
    run.pieces.push_back(value);
    run.end = end;
  }
  for (Run& run : runs) {
    if (run.end != shape[axis]) run.pieces.push_back(zeros(shape[axis] - run.end));
    terms.push_back(concat(run.pieces, axis));
  }
}

/// The sum of the pieces, each in its place. For masks that is their union.
Value joined(const Shape& shape, const std::vector<Piece>& slices, const Value& gap) {
  std::vector<Value> terms;
  std::map<int, std::vector<Piece>> by_axis;
  for (const Piece& slice : slices) {
    const auto& [axis, start, step] = slice.stride;
    if (step == 1) {
      by_axis[axis].push_back(slice);
    } else {
      terms.push_back(unslice(slice.value, axis, shape[axis], start, step));
    }
  }
  for (auto& [axis, along] : by_axis) join_along(shape, axis, std::move(along), gap, terms);
  Value total = terms.front();
  for (const Value& term : std::span(terms).subspan(1)) total += term;
  return total;
}

}  // namespace

Cotangent join_slices(const Shape& shape, const std::vector<SliceCotangent>& slices,
                      Filler filler) {
  const bool has_mask =
      filler != Filler::zero || std::ranges::any_of(slices, [](const SliceCotangent& slice) {
        return slice.cotangent.mask.defined();
      });
  std::vector<Piece> values;
  std::vector<Piece> masks;
  for (const auto& [stride, g] : slices) {
    values.push_back({stride, as_term(g, filler)});
    if (has_mask)
      masks.push_back({stride, g.mask.defined() ? g.mask : full(g.value.shape(), true)});
  }
  return {joined(shape, values, value_of(filler)), has_mask ? joined(shape, masks, 0) : Value(),
          filler == Filler::zero};
}

}  // namespace fusewright::detail
