#include "ops/linalg/elimination.h"

#include <algorithm>

#include "graph/operations/matrices.h"
#include "graph/operations/products.h"
#include "graph/operations/promotion.h"
#include "graph/shape.h"
#include "ops/composite.h"

namespace fusewright::detail {
namespace {

constexpr std::int64_t largest_spelt_out = 8;

/// Each keeps both of the last axes.
using Rows = std::vector<Value>;
using Entries = std::vector<std::vector<Value>>;

bool is_spelt_out(const Value& a) {
  const Dim& side = a.shape().back();
  return side.is_constant() && side.value() > 0 && side.value() <= largest_spelt_out;
}

Rows rows_of(const Value& b, int count) { return split(b, count, -2); }

Entries entries_of(const Value& a) {
  const int side = static_cast<int>(a.shape().back().value());
  return mapped(rows_of(a, side), [&](const Value& row) { return split(row, side, -1); });
}

Entries transposed(const Entries& a) {
  const std::vector<int> all = sequence(static_cast<int>(a.size()));
  return mapped(all, [&](int i) { return mapped(all, [&](int j) { return a[j][i]; }); });
}

void swap_if(const Value& condition, Value& a, Value& b) {
  const Value old = a;
  a = where(condition, b, old);
  b = where(condition, old, b);
}

Rows substitute_rows(const Entries& triangle, Rows b, bool is_lower,
                     bool has_unit_diagonal = false) {
  std::vector<int> order = sequence(static_cast<int>(b.size()));
  if (!is_lower) std::ranges::reverse(order);
  for (auto row = order.begin(); row != order.end(); ++row) {
    for (auto known = order.begin(); known != row; ++known)
      b[*row] -= triangle[*row][*known] * b[*known];
    if (!has_unit_diagonal) b[*row] /= triangle[*row][*row];
  }
  return b;
}

/// Gaussian elimination. At step k, each later row trades places with row k if it has the larger
/// pivot, and then each loses a multiple of row k.
class SpeltOutLu {
 public:
  explicit SpeltOutLu(const Value& matrix)
      : a_(entries_of(matrix)), side_(static_cast<int>(a_.size())), swaps_(a_) {
    for (int k = 0; k < side_; ++k) {
      for (int i = k + 1; i < side_; ++i) {
        swaps_[i][k] = abs(a_[i][k]) > abs(a_[k][k]);
        for (int j = k; j < side_; ++j) swap_if(swaps_[i][k], a_[k][j], a_[i][j]);
      }
      // Beneath a pivot of zero there are only zeros, and the determinant must not become NaN.
      const Value divisor = where(a_[k][k] == 0, 1, a_[k][k]);
      for (int i = k + 1; i < side_; ++i) {
        a_[i][k] /= divisor;
        for (int j = k + 1; j < side_; ++j) a_[i][j] -= a_[i][k] * a_[k][j];
      }
    }
  }

  Value solve(const Value& right) const {
    Rows b = rows_of(right, side_);
    for (int k = 0; k < side_; ++k) {
      for (int i = k + 1; i < side_; ++i) swap_if(swaps_[i][k], b[k], b[i]);
      for (int i = k + 1; i < side_; ++i) b[i] -= a_[i][k] * b[k];
    }
    return concat(substitute_rows(a_, b, false), -2);
  }

  Value solve_transposed(const Value& right) const {
    Rows b = substitute_rows(transposed(a_), rows_of(right, side_), true);
    for (int k = side_ - 1; k >= 0; --k) {
      for (int i = k + 1; i < side_; ++i) b[k] -= a_[i][k] * b[i];
      for (int i = side_ - 1; i > k; --i) swap_if(swaps_[i][k], b[k], b[i]);
    }
    return concat(b, -2);
  }

  Value pivots() const {
    std::vector<Value> list;
    for (int k = 0; k < side_; ++k) {
      Value& pivot = list.emplace_back(a_[k][k]);
      for (int i = k + 1; i < side_; ++i) pivot = where(swaps_[i][k], -pivot, pivot);
    }
    return squeeze(concat(list, -1), -2);
  }

 private:
  /// The multiples lie below the diagonal.
  Entries a_;
  int side_;
  Entries swaps_;
};

Value with_unit_diagonal(const Value& a) { return where(diagonal_numbers(a.shape()) == 0, 1, a); }

/// Factoring the transpose chooses pivots down the columns, as is usual.
struct LibraryLu {
  explicit LibraryLu(const Value& a)
      : packed(lu_of(swap_last_two(a))),
        factors(slice(packed, -2, 0, a.shape().back())),
        order(swap_last_two(cast(slice(packed, -2, -2, -1), i64))) {}

  Value packed;
  Value factors;
  Value order;
};

Value rows_in_order(const Value& b, const Value& order) {
  const int rank = std::max(b.ndim(), order.ndim());
  const auto padded = [&](const Value& x) { return expand_dims(x, sequence(rank - x.ndim())); };
  return take_along_axis(padded(b), padded(order), -2);
}

}  // namespace

Value solved_by_lu(const Value& a, const Value& b, bool transposes) {
  if (is_spelt_out(a))
    return transposes ? SpeltOutLu(a).solve_transposed(b) : SpeltOutLu(a).solve(b);
  const LibraryLu lu(a);
  const Value unit = with_unit_diagonal(lu.factors);
  if (transposes)
    return rows_in_order(substituted(unit, substituted(lu.factors, b, false), true),
                         argsort(lu.order, -2));
  return substituted(swap_last_two(lu.factors),
                     substituted(swap_last_two(unit), rows_in_order(b, lu.order), false), true);
}

Value solved_by_substitution(const Value& triangle, const Value& b, bool is_lower,
                             bool has_unit_diagonal) {
  if (!is_spelt_out(triangle))
    return substituted(has_unit_diagonal ? with_unit_diagonal(triangle) : triangle, b, !is_lower);
  const Entries entries = entries_of(triangle);
  // With ones on the diagonal, the first row would not get the triangle's leading axes.
  const Value wide = expand_to(b, broadcast_shapes("", std::vector{entries[0][0], b}));
  return concat(substitute_rows(entries, rows_of(wide, static_cast<int>(entries.size())), is_lower,
                                has_unit_diagonal),
                -2);
}

Value signed_pivots(const Value& a) {
  if (is_spelt_out(a)) return SpeltOutLu(a).pivots();
  const LibraryLu lu(a);
  return diagonal(lu.factors, 0, -2, -1) * lu.packed[{ellipsis, -1, Slice{}}];
}

Value scaled_cholesky(const Value& symmetric) {
  if (!is_spelt_out(symmetric)) return cholesky_of(symmetric);
  Entries a = entries_of(symmetric);
  for (std::size_t k = 0; k < a.size(); ++k) {
    for (std::size_t j = k + 1; j < a.size(); ++j) {
      const Value multiple = a[j][k] / a[k][k];
      for (std::size_t i = j; i < a.size(); ++i) a[i][j] -= a[i][k] * multiple;
    }
  }
  return concat(mapped(a, [](const std::vector<Value>& row) { return concat(row, -1); }), -2);
}

}  // namespace fusewright::detail
