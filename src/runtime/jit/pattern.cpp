#include "runtime/jit/pattern.h"

#include <algorithm>
#include <limits>

#include "process/fail.h"
#include "runtime/tensor/tensor_data.h"

namespace fusewright::detail {
namespace {

/// A stride up to this long tells the schedule too much to be hidden behind a name.
constexpr std::int64_t short_stride = 16;

Dim named_stride(std::size_t leaf, std::size_t axis, std::int64_t example) {
  return Dim::named(fmt::format("_stride{}_{}", leaf, axis), example);
}

/// No element lies one step along such an axis.
bool ignores_stride(const Tensor& tensor, std::size_t axis) {
  return tensor.shape()[axis] == 1 || tensor.size() == 0;
}

Shape strides_in_terms_of(const Shape& shape, const Tensor& tensor, std::size_t leaf,
                          std::int64_t longest_unnamed) {
  Shape strides = row_major_strides(shape);
  if (tensor.is_contiguous()) return strides;
  const Sizes& actual = tensor.strides();
  std::vector<int> axes = sequence(tensor.ndim());
  std::erase_if(axes, [&](int axis) { return ignores_stride(tensor, axis); });
  std::ranges::stable_sort(axes, {}, [&](int axis) { return std::abs(actual[axis]); });
  // The next stride if it leaves no gap, as a number and in terms of the shape.
  std::int64_t dense = 1;
  Dim dense_terms = 1;
  for (const int axis : axes) {
    const std::int64_t stride = actual[axis];
    if (std::abs(stride) == std::abs(dense)) {
      strides[axis] = dense_terms * (stride / dense);
    } else {
      strides[axis] =
          std::abs(stride) > longest_unnamed ? named_stride(leaf, axis, stride) : stride;
    }
    if (stride == 0) continue;
    dense = stride * tensor.shape()[axis];
    dense_terms = strides[axis] * shape[axis];
  }
  return strides;
}

}  // namespace

Pattern Pattern::of(const Arguments& arguments) {
  Pattern pattern{{arguments.lengths.begin(), arguments.lengths.end()}};
  std::size_t first_tensor = 0;
  for (const Argument& argument : arguments.leaves) {
    const std::size_t position = pattern.leaves.size();
    if (argument.tensor == nullptr) {
      pattern.leaves.push_back({argument.number.dtype, true});
      continue;
    }
    const Tensor& tensor = *argument.tensor;
    if (!pattern.device) first_tensor = position;
    if (pattern.device && tensor.device() != *pattern.device) {
      fail("argument {} is on {} but argument {} is on {}; move one of them with to()",
           position + 1, tensor.device().str(), first_tensor + 1, pattern.device->str());
    }
    pattern.device = tensor.device();
    const Shape shape = to_shape(tensor.shape());
    pattern.leaves.push_back(
        {tensor.dtype(),
         false,
         shape,
         {strides_in_terms_of(shape, tensor, position, std::numeric_limits<std::int64_t>::max()),
          is_aligned(tensor)}});
  }
  return pattern;
}

bool Pattern::is_kin(const Arguments& arguments) const {
  const auto is_alike = [&](const Leaf& leaf, const Argument& argument) {
    const Tensor* tensor = argument.tensor;
    if (tensor == nullptr) return leaf.is_number && leaf.dtype == argument.number.dtype;
    return !leaf.is_number && leaf.dtype == tensor->dtype() &&
           std::ssize(leaf.shape) == tensor->ndim() && device == tensor->device();
  };
  return std::ranges::equal(lengths, arguments.lengths) &&
         std::ranges::equal(leaves, arguments.leaves, is_alike);
}

std::optional<SizeBindings> Pattern::match(const Arguments& arguments, SizeBindings known) const {
  if (!is_kin(arguments)) return std::nullopt;
  std::vector<std::pair<const Dim*, std::int64_t>> equations;
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    const Leaf& leaf = leaves[i];
    if (leaf.is_number) continue;
    const Tensor& tensor = *arguments.leaves[i].tensor;
    if (device != Device::cpu() && leaf.layout.aligned && !is_aligned(tensor)) return std::nullopt;
    for (std::size_t axis = 0; axis < leaf.shape.size(); ++axis) {
      equations.emplace_back(&leaf.shape[axis], tensor.shape()[axis]);
      if (!ignores_stride(tensor, axis))
        equations.emplace_back(&leaf.layout.strides[axis], tensor.strides()[axis]);
    }
  }
  for (const auto& [dim, value] : equations) {
    if (dim->is_constant() && dim->value() != value) return std::nullopt;
    if (const auto name = sole_name(*dim)) known.emplace(*name, value);
  }
  // Only a stride that is ignored can still lack a value.
  for (const Leaf& leaf : leaves) {
    for (const Dim& stride : leaf.layout.strides) {
      for (const std::string& name : stride.names()) known.emplace(name, 0);
    }
  }
  const bool fits =
      std::ranges::all_of(equations,
                          [&](const auto& equation) {
                            return equation.first->substitute(known) == equation.second;
                          }) &&
      std::ranges::all_of(conditions,
                          [&](const SizeCondition& condition) { return condition.holds(known); });
  return fits ? std::optional(std::move(known)) : std::nullopt;
}

Pattern Pattern::generalised(const Arguments& arguments, const std::vector<Shape>& shapes,
                             bool names_short_strides) const {
  Pattern result = *this;
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    if (leaves[i].is_number) continue;
    result.leaves[i].shape = shapes[i];
    result.leaves[i].layout.strides = strides_in_terms_of(shapes[i], *arguments.leaves[i].tensor, i,
                                                          names_short_strides ? 2 : short_stride);
  }
  return result;
}

Pattern Pattern::with_sizes(const SizeBindings& sizes) const {
  Pattern result{lengths, leaves, device};
  for (Leaf& leaf : result.leaves) {
    leaf.shape = substitute(leaf.shape, sizes);
    leaf.layout.strides = row_major_strides(leaf.shape);
  }
  return result;
}

std::string Pattern::shapes_text() const {
  std::string text;
  for (const Leaf& leaf : leaves) text += shape_string(leaf.shape);
  return text;
}

Pattern Pattern::with_any_layout() const {
  Pattern result = *this;
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    auto& [strides, aligned, combine] = result.leaves[i].layout;
    aligned = false;
    for (std::size_t axis = 0; axis < strides.size(); ++axis)
      strides[axis] = named_stride(i, axis, strides[axis].example());
  }
  return result;
}

}  // namespace fusewright::detail
