#pragma once

// Views that need nothing but strides.

#include <optional>
#include <unordered_map>

#include "graph/graph.h"

namespace fusewright::detail {

/// How a tensor lies in memory.
struct Layout {
  Shape strides;
  bool aligned = true;
  /// An output is joined with what its memory holds, unless this is `copy`.
  Op combine = Op::copy;
};

/// By node. One that is not listed is row-major and aligned.
using Layouts = std::unordered_map<int, Layout>;

struct Strided {
  Shape shape;
  Shape strides;
  Dim offset = 0;
};

/// The strides of the same elements in another shape, if there are any.
std::optional<Shape> reshaped_strides(const Strided& from, const Shape& shape);

/// Whether a view only changes strides.
inline bool only_strides(Op op) { return op >= Op::reshape && op <= Op::slice; }

/// What lies beneath a value's reshapes, broadcasts, transposes and slices.
Value array_behind(Value view);
int array_behind(const Graph& graph, int view);

/// Where the elements of `view` lie in the array behind it, which is row-major if `layout` is null.
/// Nothing if that array is never stored, or if no strides will do.
std::optional<Strided> strided_view(const Value& view, const Layout* layout);

}  // namespace fusewright::detail
