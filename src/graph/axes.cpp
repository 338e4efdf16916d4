#include "graph/axes.h"

#include <algorithm>
#include <numeric>

#include "graph/fail.h"
#include "graph/node.h"

namespace fusewright::detail {

std::vector<int> resolve_axes(std::string_view operation, const Axes& axes, const Value& x,
                              int rank) {
  std::vector<int> all(rank);
  std::iota(all.begin(), all.end(), 0);
  std::vector<int> resolved = axes.listed().value_or(all);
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
