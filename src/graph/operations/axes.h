#pragma once

#include <fmt/format.h>
#include <fusewright/apply.h>
#include <fusewright/ops.h>

#include <string_view>
#include <vector>

namespace fusewright::detail {

/// Sorted and non-negative. Throws for an axis that is out of range for `rank` axes, or repeated.
std::vector<int> resolve_axes(std::string_view operation, const Axes& axes, const Value& x,
                              int rank);
inline std::vector<int> resolve_axes(std::string_view operation, const Axes& axes, const Value& x) {
  return resolve_axes(operation, axes, x, x.ndim());
}

inline int resolve_axis(std::string_view operation, int axis, const Value& x) {
  return resolve_axes(operation, axis, x).front();
}

/// The elements that a reduction of `x` joins into each result.
Dim reduced_count(const Value& x, const std::vector<int>& axes);
std::vector<int> axes_moved_last(int rank, const std::vector<int>& axes);
/// The order that undoes a transpose.
std::vector<int> inverse_of(const std::vector<int>& order);
/// `to` is its position in the result.
Value axis_moved(const Value& x, int from, int to);
/// Moves `axes` to the end, and merges them into one.
Value merged_last(const Value& x, const std::vector<int>& axes);

Attribute to_attribute(const Axes& axes);
/// What a marker records for a reduction. Defaults are left out.
Attributes reduction_attributes(const Axes& axes, bool keep_axes);

}  // namespace fusewright::detail

template <>
struct fmt::formatter<fusewright::Axis> : fmt::formatter<int> {};
