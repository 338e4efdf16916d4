#pragma once

#include <array>
#include <span>

#include "graph/primitives.h"
#include "graph/scalar.h"

namespace fusewright::detail {

/// What an elementwise primitive means, for constant folding and the reference interpreter.
/// `operand_dtype` is that of the last operand. Floats are computed in f64 and then rounded.
Scalar evaluate(Op op, std::span<const Scalar> operands, DType operand_dtype, DType result_dtype);

/// The result of a reduction or a scan of nothing, given its `combiner_of`.
Scalar identity_of(Op combiner, DType dtype);

/// `random_bits` is SplitMix64 (Steele, Lea and Flood, 2014). It adds `position + 1` steps to the
/// key, and then in each round xors that with itself shifted right, and multiplies.
inline constexpr std::uint64_t random_step = 0x9e3779b97f4a7c15;
struct MixingRound {
  int shift;
  std::uint64_t factor;
};
inline constexpr std::array<MixingRound, 3> mixing_rounds{
    {{30, 0xbf58476d1ce4e5b9}, {27, 0x94d049bb133111eb}, {31, 1}}};

}  // namespace fusewright::detail
