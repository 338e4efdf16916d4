#pragma once

// Following an axis of a region from array to array.

#include <optional>

#include "graph/graph.h"
#include "graph/shape.h"

namespace fusewright::detail {

/// For each axis of a region, its step through an array in row-major order, or 0 if the array lacks
/// it. A reshape therefore changes nothing. The axis may be part of one of the array's axes, or
/// several whole ones.
using Placement = Shape;

/// A placement for each operand of a node, and then for its result.
using Cut = std::vector<Placement>;

/// The axes of a region: those of its batch, and then its rows. Its columns may follow.
struct RegionAxes {
  Shape extents;
  int rows = 0;

  bool has_rows(const Placement& placement) const { return placement[rows] != 0; }
  bool has_all(const Placement& placement) const {
    return std::ranges::count(placement, Dim(0)) == 0;
  }
};

/// Where the axes lie on every side of a node, given one `side`. Nothing if the node mixes the
/// elements along one of them, other than by reducing it.
std::optional<Cut> follow(const Node& node, int side, const Placement& placement,
                          const Shape& extents);

bool fits(const Shape& shape, const Placement& placement, const Shape& extents);

/// An array's shape when the axes have other `sizes`.
Shape resized(const Shape& shape, const Placement& placement, const Shape& extents,
              const Shape& sizes);

/// A reshape of an array, in which each axis of the region is one whole axis.
struct Unfolded {
  Shape shape;
  /// For each of the region's axes, its position in `shape`, or -1.
  std::vector<int> positions;

  Shape with_sizes(const Shape& sizes) const;
};

Unfolded unfolded(const Shape& shape, const Placement& placement, const Shape& extents);

}  // namespace fusewright::detail
