#pragma once

#include <array>

#include "kernel/kernel.h"
#include "kernel/strided.h"

namespace fusewright::detail {

inline constexpr std::int64_t channel_block = 8;

/// A product, a factorisation or a substitution that a library computes. The last two have dense
/// arrays, and then a scratch buffer with room for each matrix's pivots and addresses.
///
/// A convolution's image and result have their channels
/// last, unless the result has one axis more than the weight. That holds a block of channels. The
/// image then has such an axis too, or else has its channels second.
struct LibraryCall : Interface {
  Op op = Op::matmul;
  DType dtype = f32;
  /// On a GPU, this may be half precision where the result is f32.
  DType operand_dtype = f32;
  /// The operands and then the result, each in the buffer of that position.
  std::vector<Strided> arrays = {};
  Convolution convolution = {};
  /// A matrix product is added to what its result holds.
  bool accumulates = false;
  /// Which triangle a substitution reads.
  bool is_upper = false;

  /// Of the square matrices that are the first operand.
  const Dim& side() const { return arrays.front().shape.back(); }
  Dim matrix_count() const;
  LibraryCall with_sizes(const SizeBindings& sizes) const;
  /// Such as "matmul: f32[64, 800] and f32[800, 500] to f32[64, 500]".
  std::string str() const;
};

/// Whether a library can read an operand of this product where it lies.
bool suits_library(Op product, const Strided& operand);

/// A `matmul` in the terms of BLAS, for row-major matrices.
struct Gemm {
  struct Matrix {
    bool is_transposed = false;
    /// The step between rows, or if it is transposed between columns.
    Dim leading = 1;
    Dim offset = 0;
  };
  /// The steps of both operands and of the result.
  struct BatchAxis {
    Dim count = 1;
    std::array<Dim, 3> strides = {};
  };

  explicit Gemm(const LibraryCall& call);
  /// These two need fixed sizes.
  std::int64_t batch_size() const;
  /// Where each array's matrix starts, for the product at this row-major position in the batch.
  std::array<std::int64_t, 3> offsets_of(std::int64_t position) const;

  Dim rows;
  Dim columns;
  Dim depth;
  std::array<Matrix, 2> operands;
  /// The step between the result's rows.
  Dim leading;
  /// Merged where all three arrays allow it, and never empty. One call covers one axis, so the
  /// longest is last.
  std::vector<BatchAxis> batch;
};

}  // namespace fusewright::detail
