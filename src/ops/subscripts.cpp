#include "ops/subscripts.h"

#include <fusewright/ops.h>

#include <algorithm>

#include "graph/node.h"
#include "process/fail.h"

namespace fusewright {
namespace detail {
namespace {

template <typename Item>
int count_among(std::span<const Subscript> items) {
  return static_cast<int>(std::ranges::count_if(
      items, [](const Subscript& one) { return std::holds_alternative<Item>(one.item); }));
}

}  // namespace

SubscriptWalk::SubscriptWalk(Value x, std::span<const Subscript> items)
    : x_(std::move(x)), picks_(count_among<Dim>(items) + count_among<Value>(items)) {
  const int indexed = picks_ + count_among<Slice>(items);
  if (indexed > x_.ndim()) fail("{} indices are too many for {}", indexed, type_of(x_));
  if (count_among<Ellipsis>(items) > 1) fail("an index may have only one '...'");
  skipped_ = x_.ndim() - indexed;
}

void SubscriptWalk::step(const Subscript& next) {
  if (const auto* range = std::get_if<Slice>(&next.item)) {
    if (range->start || range->stop || range->step != 1)
      x_ = slice(x_, axis_, range->start, range->stop, range->step);
    ++axis_;
  } else if (const auto* positions = std::get_if<Value>(&next.item)) {
    // NumPy pairs several index arrays element by element, and may move their axes to the front.
    if (picks_ > 1 && positions->ndim() > 0)
      fail("an index array can only stand beside slices; use take_along_axis, or index twice");
    x_ = take(x_, *positions, axis_);
    axis_ += positions->ndim();
  } else if (const auto* index = std::get_if<Dim>(&next.item)) {
    const Value picked =
        slice(x_, axis_, *index, *index == -1 ? std::nullopt : std::optional(*index + 1));
    if (picked.shape()[axis_] != 1)
      fail("index {} is out of range for axis {} of {}", index->str(), axis_, type_of(x_));
    x_ = squeeze(picked, axis_);
  } else if (std::holds_alternative<NewAxis>(next.item)) {
    x_ = expand_dims(x_, axis_++);
  } else {
    axis_ += skipped_;
  }
}

}  // namespace detail

// NOLINTBEGIN(readability-const-return-type)
const Value Value::operator[](const Subscript& item) const {
  return operator[](std::initializer_list<Subscript>{item});
}

const Value Value::operator[](std::initializer_list<Subscript> items) const {
  detail::SubscriptWalk walk(*this, items);
  for (const Subscript& item : items) walk.step(item);
  return walk.result();
}
// NOLINTEND(readability-const-return-type)

}  // namespace fusewright
