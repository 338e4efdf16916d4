// What factoring and substituting mean, as plain elimination.

#include <cmath>

#include "graph/scalar.h"
#include "graph/shape.h"
#include "runtime/reference/reference.h"

namespace fusewright::detail {
namespace {

using WideRow = std::vector<long double>;
using WideMatrix = std::vector<WideRow>;

WideMatrix matrix_at(const Elements& stack, const Shape& shape, std::int64_t position) {
  WideMatrix matrix(shape.end()[-2].value(), WideRow(shape.back().value()));
  auto next = stack.begin() + position * std::ssize(matrix) * shape.back().value();
  for (WideRow& row : matrix) {
    for (long double& element : row) element = (next++)->real();
  }
  return matrix;
}

WideMatrix factored(WideMatrix a, bool reorders) {
  const int n = static_cast<int>(a.size());
  if (reorders) {
    a.push_back(mapped(sequence(n), [](int i) { return static_cast<long double>(i); }));
    a.emplace_back(n, 1);
  }
  for (int k = 0; k < n; ++k) {
    const auto largest = std::ranges::max_element(a[k].begin() + k, a[k].end(), {},
                                                  [](long double x) { return std::abs(x); });
    if (const auto column = largest - a[k].begin(); reorders && column != k) {
      for (int i = 0; i <= n; ++i) std::swap(a[i][k], a[i][column]);
      a.back()[k] = -1;
    }
    for (int j = k + 1; j < n; ++j) {
      if (a[k][k] != 0) a[k][j] /= a[k][k];
      for (int i = k + 1; i < n; ++i) a[i][j] -= a[i][k] * a[k][j];
    }
  }
  return a;
}

WideMatrix solved(const WideMatrix& triangle, WideMatrix b, bool is_upper) {
  std::vector<int> order = sequence(static_cast<int>(b.size()));
  if (is_upper) std::ranges::reverse(order);
  for (auto row = order.begin(); row != order.end(); ++row) {
    for (std::size_t j = 0; j < b[*row].size(); ++j) {
      for (auto known = order.begin(); known != row; ++known)
        b[*row][j] -= triangle[*row][*known] * b[*known][j];
      b[*row][j] /= triangle[*row][*row];
    }
  }
  return b;
}

}  // namespace

Elements reference_elimination(const Node& node, const Elements& first, const Elements& last) {
  Elements result;
  const std::int64_t count = element_count({node.shape.begin(), node.shape.end() - 2}).value();
  for (std::int64_t position = 0; position < count; ++position) {
    const WideMatrix a = matrix_at(first, node.operands.front().shape(), position);
    for (const WideRow& row :
         node.op == Op::substitute
             ? solved(a, matrix_at(last, node.shape, position), node.along().reversed)
             : factored(a, node.op == Op::lu)) {
      for (const long double element : row)
        result.push_back(scalar_of(static_cast<double>(element), node.dtype));
    }
  }
  return result;
}

}  // namespace fusewright::detail
