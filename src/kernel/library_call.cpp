#include "kernel/library_call.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "graph/shape.h"

namespace fusewright::detail {
namespace {

/// Whether the elements along one of the last two axes are neighbours, in lines that do not
/// overlap.
bool has_lines_along(const Strided& matrix, std::size_t from_end) {
  const std::size_t along = matrix.shape.size() - from_end;
  const std::size_t across = matrix.shape.size() - (3 - from_end);
  return (matrix.shape[along] == 1 || matrix.strides[along] == 1) &&
         (matrix.shape[across] == 1 ||
          is_never_negative(matrix.strides[across] - matrix.shape[along]));
}

Gemm::Matrix matrix_of(const Strided& array) {
  const bool is_transposed = !has_lines_along(array, 1);
  const std::size_t along = array.shape.size() - (is_transposed ? 2 : 1);
  const std::size_t across = array.shape.size() - (is_transposed ? 1 : 2);
  return {is_transposed, array.shape[across] == 1 ? array.shape[along] : array.strides[across],
          array.offset};
}

}  // namespace

LibraryCall LibraryCall::with_sizes(const SizeBindings& sizes) const {
  LibraryCall result = *this;
  for (Strided& array : result.arrays)
    array = {substitute(array.shape, sizes), substitute(array.strides, sizes),
             array.offset.substitute(sizes)};
  return result;
}

Dim LibraryCall::matrix_count() const {
  return element_count({arrays.front().shape.begin(), arrays.front().shape.end() - 2});
}

std::string LibraryCall::str() const {
  const auto type_of_operand = [&](const Strided& x) {
    return type_string(operand_dtype, x.shape);
  };
  return fmt::format(
      "{}: {} to {}", primitive(op).name,
      fmt::join(mapped(std::span(arrays).first(arrays.size() - 1), type_of_operand), " and "),
      type_string(dtype, arrays.back().shape));
}

bool suits_library(Op product, const Strided& operand) {
  if (product == Op::matmul)
    return (has_lines_along(operand, 1) || has_lines_along(operand, 2)) &&
           std::ranges::all_of(operand.strides, is_never_negative);
  const Shape dense = row_major_strides(operand.shape);
  return std::ranges::all_of(sequence(static_cast<int>(dense.size())), [&](int axis) {
    return operand.shape[axis] == 1 || operand.strides[axis] == dense[axis];
  });
}

Gemm::Gemm(const LibraryCall& call)
    : rows(call.arrays[2].shape.end()[-2]),
      columns(call.arrays[2].shape.back()),
      depth(call.arrays[0].shape.back()),
      operands{matrix_of(call.arrays[0]), matrix_of(call.arrays[1])},
      leading(rows == 1 ? columns : call.arrays[2].strides.end()[-2]),
      batch(1) {
  for (std::size_t axis = 0; axis + 2 < call.arrays[2].shape.size(); ++axis) {
    BatchAxis next{call.arrays[2].shape[axis]};
    if (next.count == 1) continue;
    bool merges = true;
    for (std::size_t i = 0; i < next.strides.size(); ++i) {
      next.strides[i] = call.arrays[i].strides[axis];
      merges = merges && batch.back().strides[i] == next.strides[i] * next.count;
    }
    if (merges || batch.back().count == 1) {
      batch.back() = {batch.back().count * next.count, next.strides};
    } else {
      batch.push_back(next);
    }
  }
  std::ranges::stable_sort(batch, {}, [](const BatchAxis& axis) { return axis.count.example(); });
}

std::int64_t Gemm::batch_size() const {
  std::int64_t count = 1;
  for (const BatchAxis& axis : batch) count *= axis.count.value();
  return count;
}

std::array<std::int64_t, 3> Gemm::offsets_of(std::int64_t position) const {
  std::array<std::int64_t, 3> offsets{operands[0].offset.value(), operands[1].offset.value(), 0};
  for (auto axis = batch.rbegin(); axis != batch.rend(); position /= axis->count.value(), ++axis) {
    for (std::size_t i = 0; i < offsets.size(); ++i)
      offsets[i] += position % axis->count.value() * axis->strides[i].value();
  }
  return offsets;
}

}  // namespace fusewright::detail
