#pragma once

#include "fuser/lower/elements.h"

namespace fusewright::detail {

/// Thrown for work that a row cannot do by itself.
struct Obstacle {
  std::string reason;
};

/// Also writes out short reductions, scans, products and scatters, term by term.
class UnrollingLowering : public ElementLowering {
 protected:
  using ElementLowering::ElementLowering;

  Wanted make(int number, const Index& index) override;

  Coordinate fixed(const Dim& position) const { return {indices_.zero().steps, position}; }
  /// In pairs, which keeps the chain of operations short.
  int joined(Op combiner, std::vector<int> terms, DType dtype);

 private:
  using Terms = std::optional<std::vector<int>>;

  /// The node's elements at `index`, for each position along `axes`. They are in `dtype`.
  Terms terms_along(int node, Index index, const std::vector<int>& axes, DType dtype);
  Wanted reduction(int number, const Index& index);
  Wanted scan(int number, const Index& index);
  Wanted product(int number, const Index& index);
  Wanted scatter(int number, const Index& index);
  void check_cost();

  std::size_t counted_ = 0;
  std::int64_t cost_ = 0;
};

}  // namespace fusewright::detail
