#include "fuser/products.h"

#include <algorithm>

#include "fuser/nest.h"
#include "graph/axes.h"
#include "graph/products.h"
#include "graph/windows.h"

namespace fusewright::detail {
namespace {

/// In multiplications: below these, for one matrix or in all, a call costs more than it saves.
constexpr double least_per_matrix = 1024;
constexpr double least_in_all = 16384;

double count_of(const Shape& shape) {
  double count = 1;
  for (const Dim& size : shape) count *= static_cast<double>(magnitude(size));
  return count;
}

Value in_f32_if_half(const Value& x) { return is_half(x.dtype()) ? cast(x, f32) : x; }

class Expander {
 public:
  explicit Expander(const Target& target) : target_(target) {}

  Value multiply_matrices(const Value& a, const Value& b) const {
    const Shape sizes{a.shape().end()[-2], a.shape().back(), b.shape().back()};
    // With a vector, the time goes into reading the matrix, and a generated kernel can fuse.
    const bool pays = std::ranges::count(sizes, Dim(1)) == 0 &&
                      count_of(sizes) >= least_per_matrix &&
                      count_of(a.shape()) * count_of({sizes.back()}) >= least_in_all;
    if (!pays || !has_library_for(a.dtype()))
      return cast(sum(expand_dims(in_f32_if_half(a), -1) * expand_dims(in_f32_if_half(b), -3), -2),
                  a.dtype());
    const std::vector operands =
        target_.is_gpu ? std::vector{a, b} : std::vector{in_f32_if_half(a), in_f32_if_half(b)};
    return cast(make_node(Op::matmul, with_size(a.shape(), a.ndim() - 1, sizes.back()), operands),
                a.dtype());
  }

  Value convolve_arrays(const Value& node) const {
    std::array<Value, 3> arrays = by_role(node);
    const Role wanted = role_found_by(Node::of(node).op);
    const Convolution& settings = Node::of(node).convolution();
    const auto is_empty = [](const Value& array) { return element_count(array.shape()) == 0; };
    if (std::ranges::any_of(arrays, is_empty)) return zeros_like(node);
    if (target_.is_gpu || !has_library_for(node.dtype()))
      return by_windows(wanted, arrays, settings);
    const std::vector<int> channels_last = axes_moved_last(node.ndim(), {1});
    for (const Role role : {image_role, weight_role, result_role})
      arrays[role] = in_f32_if_half(role == weight_role ? arrays[role]
                                                        : transpose(arrays[role], channels_last));
    const Value found = cast(convolve(wanted, arrays, settings), node.dtype());
    return wanted == weight_role ? found : transpose(found, inverse_of(channels_last));
  }

 private:
  bool has_library_for(DType dtype) const {
    return target_.has_library && is_floating(dtype) && (target_.is_gpu || dtype != f64);
  }

  /// The left operand may lack the first axis of the right.
  Value product(const Value& a, const Value& b) const {
    Shape shape(b.shape().begin(), b.shape().end() - 2);
    shape.insert(shape.end(), a.shape().end() - 2, a.shape().end());
    return multiply_matrices(broadcast_to(a, shape), b);
  }

  /// As products of [G, O, K] weights, [N, G, K, P] windows and [N, G, O, P] results.
  Value by_windows(Role wanted, const std::array<Value, 3>& arrays,
                   const Convolution& settings) const {
    const Shape& weight = arrays[weight_role].shape();
    const Shape& result = arrays[result_role].shape();
    const int rank = static_cast<int>(weight.size()) - 2;
    const Dim batch = result[0];
    const Dim groups = settings.groups;
    const Dim outputs = exact_quotient(weight[0], groups).value_or(0);
    const Dim depth = element_count({weight.begin() + 1, weight.end()});
    const Dim places = element_count({result.begin() + 2, result.end()});
    PadWidths widths(2);
    for (int axis = 0; axis < rank; ++axis)
      widths.emplace_back(settings.padding_before(axis), settings.padding_after(axis));
    const Value padded = pad(arrays[image_role], widths);
    Value windows = padded;
    std::vector<int> place_axes;
    for (int axis = rank - 1; axis >= 0; --axis) {
      const Window window = window_of(settings, weight, axis);
      windows = sliding_windows(windows, window.axis, window.size, window.step, window.dilation);
      place_axes.insert(place_axes.begin(), 2 + 2 * axis);
    }
    const std::vector<int> order = axes_moved_last(windows.ndim(), place_axes);
    windows = transpose(windows, order);

    const Value weights = reshape(arrays[weight_role], {groups, outputs, depth});
    const Value columns = reshape(windows, {batch, groups, depth, places});
    const Value results = reshape(arrays[result_role], {batch, groups, outputs, places});
    if (wanted == result_role) return reshape(product(weights, columns), result);
    if (wanted == weight_role) {
      const auto side_by_side = [](const Value& x) {
        return flatten(transpose(x, {1, 2, 0, 3}), 2);
      };
      return reshape(product(side_by_side(results), swap_last_two(side_by_side(columns))), weight);
    }
    Value image = transpose(reshape(product(swap_last_two(weights), results), windows.shape()),
                            inverse_of(order));
    for (int axis = 0; axis < rank; ++axis) {
      const Dim& length = padded.shape()[2 + axis];
      image = slice(fold(image, window_of(settings, weight, axis), length), 2 + axis,
                    settings.padding_before(axis), length - settings.padding_after(axis));
    }
    return image;
  }

  const Target& target_;
};

}  // namespace

Graph expand_products(const Graph& graph, const Target& target) {
  if (std::ranges::none_of(sequence(graph.size()),
                           [&](int node) { return is_product(graph[node].op); }))
    return graph;
  const Expander expander(target);
  return rebuilt(graph, [&](int /*number*/, Node node) {
    if (node.op == Op::matmul)
      return expander.multiply_matrices(node.operands[0], node.operands[1]);
    const bool convolves =
        is_product(node.op) &&
        !(node.op == Op::conv && std::ssize(node.shape) > node.operands[1].ndim());
    const Value made = Node::make(std::move(node));
    return convolves ? expander.convolve_arrays(made) : made;
  });
}

}  // namespace fusewright::detail
