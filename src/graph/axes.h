#pragma once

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

Attribute to_attribute(const Axes& axes);
/// What a marker records for a reduction. Defaults are left out.
Attributes reduction_attributes(const Axes& axes, bool keep_axes);

}  // namespace fusewright::detail
