#pragma once

// The common functions as inline polynomials, which stay in registers.

#include <map>
#include <optional>

#include "codegen/cpu/builder.h"

namespace fusewright::detail::cpu {

/// Emits the maths functions of one straight-line block.
///
/// A *hopeful* block assumes ordinary operands, such as a positive base for `pow`, and notes the
/// lanes where that fails. Its caller must then redo the block carefully. Both ways give an
/// ordinary lane the same bits.
class Maths {
 public:
  explicit Maths(bool hopeful) : hopeful_(hopeful) {}

  /// Nothing if `op` is not one of the inlined functions.
  std::optional<Vec> emit(Op op, const std::vector<Vec>& operands);
  bool is_hopeful() const { return hopeful_; }
  void note_unusual(const Vec& lanes);
  /// The lanes that a hopeful block got wrong. Nothing if it assumed nothing.
  const std::optional<Vec>& unusual() const { return unusual_; }

 private:
  /// A number as the sum of two floats: to about 31 bits for f32, and 63 for f64.
  struct TwoFloats {
    Vec high;
    Vec low;
  };

  const TwoFloats& log2_of_magnitude(const Vec& x);
  Vec exponential(const Vec& x);
  Vec wide_complementary_error(const Vec& x);
  Vec exponential_minus_one(const Vec& x);
  Vec logarithm(const Vec& x, Op op);
  Vec logarithm_of_one_plus(const Vec& x);
  Vec power(const Vec& x, const Vec& y);
  Vec sine(const Vec& x, Op op);
  /// `result`, but the library's `op(x)` in the lanes that are beyond an inline formula.
  Vec unless(const Vec& is_beyond, const Vec& result, Op op, const Vec& x);

  bool hopeful_;
  std::optional<Vec> unusual_;
  /// `pow` and both of its derivatives share one logarithm.
  std::map<llvm::Value*, TwoFloats> logarithms_;
};

}  // namespace fusewright::detail::cpu
