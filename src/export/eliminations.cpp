// `lu`, `cholesky` and `substitute` as loops. runtime/reference/reference_matrices.cpp says what
// they mean.

#include <fusewright/ops.h>

#include "export/rewrites.h"
#include "graph/loops/tracing.h"

namespace fusewright::detail {
namespace {

/// One row or one column of each matrix, which keeps its axis.
Value line_of(const Value& matrices, const Value& position, int axis) {
  return expand_dims(take(matrices, position, axis), axis);
}

Value row_numbers(const Value& matrices) { return iota({matrices.shape().end()[-2], 1}, 0); }

/// Clears row `k` beyond its diagonal from the later rows, and leaves the factors in its place.
Value eliminated(const Value& a, const Value& k) {
  const Value row = line_of(a, k, -2);
  const Value pivot = line_of(row, k, -1);
  const Value is_later = iota({a.shape().back()}) > k;
  const Value factors = where(is_later, row / where(pivot == 0, 1, pivot), row);
  return where(row_numbers(a) == k, factors,
               where((row_numbers(a) > k) & is_later, a - line_of(a, k, -1) * factors, a));
}

Values after_steps(const Dim& count, const Values& start,
                   const std::function<Values(const Value&, const Values&)>& step) {
  return count_between(0, Value(count), step, {start}, {});
}

Value lu_by_steps(const Value& given) {
  const Dim& side = given.shape().back();
  const Value columns = iota({side});
  const Value ones = full(with_size(given.shape(), given.ndim() - 2, 1), 1, given.dtype());
  const auto step = [&](const Value& k, const Values& now) -> Values {
    const Value sizes = where(columns >= k, abs(line_of(now[0], k, -2)), -1);
    const Value largest = expand_dims(argmax(sizes, -1), -1);
    const Value source = where(columns == k, largest, where(columns == largest, k, columns));
    return {eliminated(take_along_axis(now[0], source, -1), k), take_along_axis(now[1], source, -1),
            where((columns == k) & (largest != k), -1, now[2])};
  };
  return concat(after_steps(side, {given, ones * cast(columns, given.dtype()), ones}, step), -2);
}

Value substitution_by_steps(const Value& triangle, const Value& given, bool is_upper) {
  const Dim& side = triangle.shape().back();
  const auto step = [&](const Value& turn, const Values& now) -> Values {
    const Value& b = now.front();
    const Value k = is_upper ? Value(side - 1) - turn : turn;
    const Value column = line_of(triangle, k, -1);
    const Value solved = line_of(b, k, -2) / line_of(column, k, -2);
    const Value rows = row_numbers(b);
    return {
        where(rows == k, solved, where(is_upper ? rows < k : rows > k, b - column * solved, b))};
  };
  return after_steps(side, {given}, step).front();
}

}  // namespace

Graph with_eliminations_as_loops(const Graph& graph) {
  return rebuilt(graph, [](int /*number*/, Node node) {
    const Values& operands = node.operands;
    if (node.op == Op::lu) return lu_by_steps(operands[0]);
    if (node.op == Op::substitute)
      return substitution_by_steps(operands[0], operands[1], node.along().reversed);
    if (node.op == Op::cholesky) {
      const auto step = [](const Value& k, const Values& now) {
        return Values{eliminated(now[0], k)};
      };
      return after_steps(node.shape.back(), operands, step).front();
    }
    if (!is_loop(node)) return Node::make(std::move(node));
    Loop loop = node.loop();
    loop.body = with_eliminations_as_loops(Graph(loop.body)).trace();
    return make_loop(std::move(loop), operands);
  });
}

}  // namespace fusewright::detail
