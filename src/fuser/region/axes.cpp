#include "fuser/region/axes.h"

#include <algorithm>

#include "kernel/kernel.h"

namespace fusewright::detail {
namespace {

/// The axes of an array that a region's axis covers. Within the last, its step is `inner`.
struct Span {
  int first = 0;
  int last = 0;
  Dim inner = 1;
};

std::optional<Span> locate(const Shape& shape, const Dim& stride, const Dim& extent) {
  const Shape strides = row_major_strides(shape);
  for (int last = static_cast<int>(shape.size()) - 1; last >= 0; --last) {
    const std::optional<Dim> inner = exact_quotient(stride, strides[last]);
    if (!inner || shape[last] == 1) continue;
    if (exact_quotient(shape[last], *inner * extent)) return Span{last, last, *inner};
    Dim covered = 1;
    for (int first = last; *inner == 1 && first >= 0; --first) {
      covered = covered * shape[first];
      if (covered == extent) return Span{first, last};
    }
  }
  return std::nullopt;
}

/// An operand or a result. Axes that run in step have the same label, as in Einstein's notation.
struct Side {
  Shape shape;
  std::vector<int> labels;
};

struct Signature {
  std::vector<Side> sides;
  /// The labels of the axes that cannot be cut.
  AxisMask mixed = 0;
};

std::optional<Signature> signature_of(const Node& node) {
  if (node.op == Op::substitute) return std::nullopt;
  const int rank = static_cast<int>(node.shape.size());
  Signature signature;
  for (const Value& operand : node.operands)
    signature.sides.push_back({operand.shape(), sequence(operand.ndim())});
  Side result{node.shape, sequence(rank)};
  if (node.op == Op::reshape) {
    signature.sides = {result};
  } else if (node.op == Op::transpose) {
    result.labels = node.axes();
  } else if (node.kind() == Kind::reduction) {
    result.labels = signature.sides.front().labels;
    std::erase_if(result.labels, [&](int axis) { return (mask_of(node.axes()) & bit(axis)) != 0; });
  } else if (node.op == Op::matmul) {
    signature.sides[0].labels.back() = signature.sides[1].labels[rank - 2] = rank;
  } else if (node.op == Op::gather) {
    signature.sides[0].labels[node.along().axis] = rank;
    signature.mixed = bit(rank);
  } else if (node.op == Op::slice) {
    signature.mixed = bit(node.stride().axis);
  } else if (std::holds_alternative<Along>(node.payload)) {
    signature.mixed = bit(node.along().axis);
  } else if (node.op != Op::broadcast && node.kind() != Kind::elementwise &&
             node.kind() != Kind::leaf) {
    return std::nullopt;
  }
  signature.sides.push_back(std::move(result));
  return signature;
}

/// The step along a run of labels, if a side has all of them side by side, and 0 if it has none.
std::optional<Dim> stride_along(const std::vector<int>& run, const Dim& inner, const Side& side) {
  std::vector<int> labels;
  Dim stride = 0;
  for (std::size_t axis = 0; axis < side.shape.size(); ++axis) {
    if (side.shape[axis] == 1) continue;
    labels.push_back(side.labels[axis]);
    if (labels.back() == run.back()) stride = inner * row_major_strides(side.shape)[axis];
  }
  const bool has_none = (mask_of(labels) & mask_of(run)) == 0;
  return has_none || !std::ranges::search(labels, run).empty() ? std::optional(stride)
                                                               : std::nullopt;
}

}  // namespace

std::optional<Cut> follow(const Node& node, int side, const Placement& placement,
                          const Shape& extents) {
  const std::optional<Signature> signature = signature_of(node);
  if (!signature) return std::nullopt;
  const Side& given = signature->sides[side];
  Cut cut(signature->sides.size(), Placement(extents.size(), 0));
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    if (placement[axis] == 0) continue;
    const std::optional<Span> span = locate(given.shape, placement[axis], extents[axis]);
    if (!span) return std::nullopt;
    std::vector<int> run;
    for (int own = span->first; own <= span->last; ++own) {
      if (given.shape[own] != 1) run.push_back(given.labels[own]);
    }
    if ((mask_of(run) & signature->mixed) != 0) return std::nullopt;
    for (std::size_t other = 0; other < cut.size(); ++other) {
      const std::optional<Dim> stride = stride_along(run, span->inner, signature->sides[other]);
      if (!stride) return std::nullopt;
      cut[other][axis] = *stride;
    }
  }
  if (node.op == Op::reshape && !fits(node.operands.front().shape(), cut.front(), extents))
    return std::nullopt;
  return cut;
}

bool fits(const Shape& shape, const Placement& placement, const Shape& extents) {
  return std::ranges::all_of(sequence(static_cast<int>(extents.size())), [&](int axis) {
    return placement[axis] == 0 || locate(shape, placement[axis], extents[axis]);
  });
}

Shape resized(const Shape& shape, const Placement& placement, const Shape& extents,
              const Shape& sizes) {
  Shape result = shape;
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    if (placement[axis] == 0 || sizes[axis] == extents[axis]) continue;
    const Span span = locate(shape, placement[axis], extents[axis]).value_or(Span());
    std::fill(result.begin() + span.first, result.begin() + span.last, 1);
    Dim& size = result[span.last];
    size = sizes[axis] *
           (span.first < span.last ? 1 : exact_quotient(size, extents[axis]).value_or(0));
  }
  return result;
}

Shape Unfolded::with_sizes(const Shape& sizes) const {
  Shape result = shape;
  for (std::size_t axis = 0; axis < positions.size(); ++axis) {
    if (positions[axis] >= 0) result[positions[axis]] = sizes[axis];
  }
  return result;
}

Unfolded unfolded(const Shape& shape, const Placement& placement, const Shape& extents) {
  std::vector<std::pair<Span, int>> spans;
  for (int axis = 0; axis < std::ssize(extents); ++axis) {
    if (placement[axis] != 0)
      spans.emplace_back(locate(shape, placement[axis], extents[axis]).value_or(Span()), axis);
  }
  std::ranges::sort(spans, [](const auto& a, const auto& b) {
    return a.first.first != b.first.first ? a.first.first < b.first.first
                                          : !exact_quotient(b.first.inner, a.first.inner);
  });
  Unfolded result{{}, std::vector(extents.size(), -1)};
  const auto add = [&](const Dim& size) {
    if (size != 1) result.shape.push_back(size);
  };
  auto next = spans.begin();
  for (int own = 0; own < std::ssize(shape); ++own) {
    Dim rest = shape[own];
    for (; next != spans.end() && next->first.first == own; ++next) {
      const auto& [span, axis] = *next;
      if (span.first == span.last)
        add(exact_quotient(rest, span.inner * extents[axis]).value_or(0));
      result.positions[axis] = static_cast<int>(result.shape.size());
      result.shape.push_back(extents[axis]);
      rest = span.inner;
      own = span.last;
    }
    add(rest);
  }
  return result;
}

}  // namespace fusewright::detail
