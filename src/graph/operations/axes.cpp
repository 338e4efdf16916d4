#include "graph/operations/axes.h"

#include <algorithm>

#include "graph/node.h"
#include "graph/shape.h"
#include "process/fail.h"

namespace fusewright::detail {

std::vector<int> resolve_axes(std::string_view operation, const Axes& axes, const Value& x,
                              int rank) {
  std::vector<int> resolved = axes.listed().value_or(sequence(rank));
  for (int& axis : resolved) {
    if (axis < -rank || axis >= rank)
      fail("{}: axis {} is out of range for {}", operation, axis, type_of(x));
    if (axis < 0) axis += rank;
  }
  std::ranges::sort(resolved);
  if (const auto repeated = std::ranges::adjacent_find(resolved); repeated != resolved.end()) {
    fail("{}: axis {} of {} is given twice", operation, *repeated, type_of(x));
  }
  return resolved;
}

Dim reduced_count(const Value& x, const std::vector<int>& axes) {
  Dim count = 1;
  for (const int axis : axes) count = count * x.shape()[axis];
  return count;
}

std::vector<int> axes_moved_last(int rank, const std::vector<int>& axes) {
  std::vector<int> order = sequence(rank);
  std::ranges::stable_partition(order,
                                [&](int axis) { return !std::ranges::binary_search(axes, axis); });
  return order;
}

std::vector<int> inverse_of(const std::vector<int>& order) {
  std::vector<int> inverse(order.size());
  for (int axis = 0; axis < std::ssize(order); ++axis) inverse[order[axis]] = axis;
  return inverse;
}

Value axis_moved(const Value& x, int from, int to) {
  if (from == to) return x;
  std::vector<int> order = sequence(x.ndim());
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return transpose(x, order);
}

Value merged_last(const Value& x, const std::vector<int>& axes) {
  Shape shape = without_axes(x.shape(), axes);
  shape.push_back(reduced_count(x, axes));
  return reshape(transpose(x, axes_moved_last(x.ndim(), axes)), shape);
}

Attribute to_attribute(const Axes& axes) {
  const auto& listed = axes.listed();
  if (!listed) return {};
  if (listed->size() == 1) return std::int64_t{listed->front()};
  return Shape(listed->begin(), listed->end());
}

Attributes reduction_attributes(const Axes& axes, bool keep_axes) {
  Attributes attributes;
  if (axes.listed()) attributes["axis"] = to_attribute(axes);
  if (keep_axes) attributes["keepdims"] = true;
  return attributes;
}

}  // namespace fusewright::detail
