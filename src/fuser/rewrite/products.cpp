#include "graph/operations/products.h"

#include <algorithm>

#include "fuser/rewrite/rewrites.h"
#include "graph/operations/axes.h"
#include "graph/operations/windows.h"

namespace fusewright::detail {
namespace {

/// In multiplications: below these, for one matrix or in all, a call costs more than it saves.
constexpr double least_per_matrix = 1024;
constexpr double least_in_all = 16384;
/// Up to this depth, a tile would spend longer on storing its sums than on making them.
constexpr std::int64_t most_unrolled_terms = 4;

double count_of(const Shape& shape) {
  double count = 1;
  for (const Dim& size : shape) count *= static_cast<double>(magnitude(size));
  return count;
}

/// The same views of what `change` makes of the array beneath them.
template <typename Change>
Value changed_beneath_views(const Value& x, bool through_slices, Change change) {
  std::vector<const Node*> views;
  const Value* array = &x;
  for (;; array = &Node::of(*array).operands.front()) {
    const Op op = Node::of(*array).op;
    if (op != Op::reshape && op != Op::transpose && op != Op::broadcast &&
        (op != Op::slice || !through_slices))
      break;
    views.push_back(&Node::of(*array));
  }
  Value result = change(*array);
  if (is_same(result, *array)) return x;
  for (auto view = views.rbegin(); view != views.rend(); ++view)
    result = make_node((*view)->op, (*view)->shape, {result}, (*view)->payload);
  return result;
}

/// Converts before it transposes or repeats.
Value in_f32_if_half(const Value& x) {
  if (!is_half(x.dtype())) return x;
  return changed_beneath_views(x, false, [](const Value& array) { return cast(array, f32); });
}

/// `x` before it was widened, if it was.
Value in_half_if_widened(const Value& x) {
  return changed_beneath_views(x, true, [](const Value& array) {
    return widens_half(Node::of(array)) ? Node::of(array).operands.front() : array;
  });
}

/// Integers wrap, so a narrow result is the low bits of a wide one.
DType accumulator_for(DType dtype) {
  if (is_floating(dtype)) return dtype == f64 ? f64 : f32;
  return dtype == i64 ? i64 : i32;
}

bool has_library_for(DType dtype, const Target& target) {
  return is_floating(dtype) &&
         (target.library == Library::cublas || (target.library == Library::onednn && dtype != f64));
}

/// With a vector, the time goes into reading the matrix, and a generated kernel can fuse.
bool is_worth_a_call(const Value& a, const Value& b) {
  const Shape sizes{a.shape().end()[-2], a.shape().back(), b.shape().back()};
  return std::ranges::count(sizes, Dim(1)) == 0 && count_of(sizes) >= least_per_matrix &&
         count_of(a.shape()) * count_of({sizes.back()}) >= least_in_all;
}

/// A GPU's tensor cores take half precision, and can give f32.
void narrow_if_both_were_widened(std::vector<Value>& operands) {
  std::vector narrow = mapped(operands, in_half_if_widened);
  // A constant that was widened has been folded, but still fits.
  for (const int i : {0, 1}) {
    const Node& wide = Node::of(narrow[i]);
    const DType half = narrow[1 - i].dtype();
    if (wide.op != Op::constant || !is_half(half)) continue;
    const Scalar rounded = convert(wide.constant(), wide.dtype, half);
    if (convert(rounded, half, wide.dtype) == wide.constant())
      narrow[i] = make_constant(rounded, half, wide.shape);
  }
  if (narrow[0].dtype() == narrow[1].dtype()) operands = narrow;
}

/// As elementwise work, which fuses with whatever follows.
Value unrolled(const Value& a, const Value& b, DType dtype) {
  const DType working = accumulator_for(dtype);
  Value total;
  for (std::int64_t i = 0; i < a.shape().back().value(); ++i) {
    const Value term =
        cast(slice(a, -1, i, i + 1), working) * cast(slice(b, -2, i, i + 1), working);
    // Like any sum, it starts from a positive zero.
    total = term + (total.defined() ? total : 0);
  }
  return cast(total, dtype);
}

Value multiply_matrices(const Value& a, const Value& b, DType dtype, const Target& target) {
  if (!is_worth_a_call(a, b) || !(target.generates_products || has_library_for(dtype, target)))
    return cast(sum(expand_dims(in_f32_if_half(a), -1) * expand_dims(in_f32_if_half(b), -3), -2),
                dtype);
  const Shape shape = with_size(a.shape(), a.ndim() - 1, b.shape().back());
  if (!target.generates_products) return Node::make({Op::matmul, dtype, shape, {a, b}});
  if (magnitude(a.shape().back()) <= most_unrolled_terms) return unrolled(a, b, dtype);
  const auto product = [&](const Value& left, const Value& right) {
    return Node::make({Op::matmul,
                       accumulator_for(dtype),
                       with_size(left.shape(), left.ndim() - 1, right.shape().back()),
                       {in_half_if_widened(left), in_half_if_widened(right)}});
  };
  // Lanes lie along the result's rows. If those are too short, a transposed operand lets them lie
  // down its columns.
  const std::int64_t lanes = target.vector_bits / 32;
  const bool turns = magnitude(shape.back()) < lanes && magnitude(shape.end()[-2]) >= 2 * lanes &&
                     Node::of(a).op == Op::transpose;
  return cast(turns ? swap_last_two(product(swap_last_two(b), swap_last_two(a))) : product(a, b),
              dtype);
}

/// As products of [G, O, K] weights, [N, G, K, P] windows and [N, G, O, P] results.
Value by_windows(const Value& convolution, const Target& target) {
  const std::array<Value, 3> arrays = by_role(convolution);
  const Role wanted = role_found_by(Node::of(convolution).op);
  const Convolution& settings = Node::of(convolution).convolution();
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
  const DType dtype = arrays[wanted].dtype();
  // The left operand may lack the first axis of the right.
  const auto product = [&](const Value& a, const Value& b, DType result_dtype) {
    Shape shape(b.shape().begin(), b.shape().end() - 2);
    shape.insert(shape.end(), a.shape().end() - 2, a.shape().end());
    return multiply_matrices(broadcast_to(a, shape), b, result_dtype, target);
  };
  if (wanted == result_role) return reshape(product(weights, columns, dtype), result);
  if (wanted == weight_role) {
    const auto side_by_side = [](const Value& x) { return flatten(transpose(x, {1, 2, 0, 3}), 2); };
    return reshape(product(side_by_side(results), swap_last_two(side_by_side(columns)), dtype),
                   weight);
  }
  // Overlapping windows are added before the sum is rounded.
  const Value parts = product(swap_last_two(weights), results, is_half(dtype) ? f32 : dtype);
  Value image = transpose(reshape(parts, windows.shape()), inverse_of(order));
  for (int axis = 0; axis < rank; ++axis) {
    const Dim& length = padded.shape()[2 + axis];
    image = slice(fold(image, window_of(settings, weight, axis), length), 2 + axis,
                  settings.padding_before(axis), length - settings.padding_after(axis));
  }
  return cast(image, dtype);
}

}  // namespace

bool goes_to_onednn(const Node& node, const Target& target) {
  return is_convolution(node.op) && target.library == Library::onednn &&
         has_library_for(node.dtype, target);
}

Rewritten widen_products(const Graph& graph, const Target& target) {
  const auto is_narrow = [&](const Node& node) {
    return goes_to_onednn(node, target) && std::ranges::any_of(node.operands, [](const Value& x) {
             return is_half(in_half_if_widened(x).dtype());
           });
  };
  if (!graph.has(is_narrow)) return {};
  return rebuilt(graph, [&](int /*number*/, Node node) {
    if (!is_narrow(node)) return Node::make(std::move(node));
    const DType dtype = std::exchange(node.dtype, f32);
    for (Value& operand : node.operands) operand = in_f32_if_half(in_half_if_widened(operand));
    return cast(Node::make(std::move(node)), dtype);
  });
}

Rewritten expand_products(const Graph& graph, const Target& target) {
  const auto is_open = [&](const Node& node) {
    return is_product(node.op) && !goes_to_onednn(node, target);
  };
  if (!graph.has(is_open)) return {};
  return rebuilt(graph, [&](int /*number*/, Node node) {
    if (!is_open(node)) return Node::make(std::move(node));
    if (target.library == Library::cublas) narrow_if_both_were_widened(node.operands);
    return node.op == Op::matmul
               ? multiply_matrices(node.operands[0], node.operands[1], node.dtype, target)
               : by_windows(Node::make(std::move(node)), target);
  });
}

}  // namespace fusewright::detail
