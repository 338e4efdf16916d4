#pragma once

// Packing an operand, so that a tile finds all that it reads side by side.

#include "codegen/cpu/builder.h"

namespace fusewright::detail::cpu {

/// Part of an operand, as the rows of a left one or the columns of a right one.
struct Lines {
  /// The first element. Its stride leads to the next line.
  Place start;
  /// The step to a line's next element.
  Vec step;
  Vec count;
  Vec depth;
  /// What is known of them ahead of time.
  bool are_contiguous = false;
  bool fill_panels = false;
  bool fit_a_vector = false;
  bool fill_vectors_in_depth = false;
};

/// Stack memory for panels of `width` lines. A panel has the first element of each line, padded to
/// whole vectors, then the second of each, and so on.
class Panels {
 public:
  Panels(Builder& builder, DType dtype, int width, std::int64_t most_lines,
         std::int64_t most_depth);

  void pack(const Lines& lines) const;
  /// The panel that starts with this line.
  Place panel_of(const Vec& line) const { return memory_ + line / width_ * panel_size_; }
  int step() const { return vectors_ * builder_.lanes(); }

 private:
  void turn(const Lines& lines, const Vec& depth) const;
  void copy(const Lines& lines, const Range& depths) const;
  Vec converted(const Vec& x) const;

  Builder& builder_;
  int width_;
  int vectors_;
  std::int64_t panel_size_;
  Place memory_;
};

}  // namespace fusewright::detail::cpu
