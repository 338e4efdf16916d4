// The operations of `linalg`, and their derivatives, which are solves again.

#include <fusewright/autodiff.h>
#include <fusewright/linalg.h>

#include <cmath>

#include "graph/operations/products.h"
#include "graph/operations/promotion.h"
#include "graph/scalar.h"
#include "graph/shape.h"
#include "ops/composite.h"
#include "ops/linalg/elimination.h"
#include "process/fail.h"

namespace fusewright::linalg {

using namespace detail;

namespace {

using Inputs = std::vector<Value>;

void require_square(std::string_view name, const Value& a) {
  if (a.ndim() < 2 || a.shape().back() != a.shape().end()[-2])
    fail("{}: the last two axes of {} must be a square matrix", name, type_of(a));
}

/// `axes` are how many of the result's belong to one matrix.
Value on_stacks(Call call, const Inputs& arguments, const Value& result, int axes, VjpRule rule) {
  call.rule = std::move(rule);
  call.takes_stacks = true;
  call.mixed_axes = sequence(axes, result.ndim() - axes);
  return mark(std::move(call), arguments, narrowed(result, arguments));
}

/// Checks a system, and gives `solver` a matrix for a vector.
template <typename Solver>
Value for_system(std::string_view name, const Value& a, const Value& b, Solver solver) {
  require_square(name, a);
  if (b.ndim() == 0 || b.shape().end()[b.ndim() == 1 ? -1 : -2] != a.shape().back())
    fail("{}: {} does not have a row for each of {}{}", name, type_of(b), type_of(a),
         b.ndim() > 1 && b.shape().back() == a.shape().back()
             ? "; for a stack of vectors, add a last axis of size 1"
             : "");
  const Value right = b.ndim() == 1 ? expand_dims(b, 1) : b;
  try {
    broadcast_shapes(name, std::vector{full(with_size(a.shape(), a.ndim() - 1, 1), 0), right});
  } catch (const Error&) {
    fail("{}: the leading axes of {} and {} do not broadcast", name, type_of(a), type_of(b));
  }
  const Promoted type = floating(promote(std::vector{a, b}));
  const Value x = solver(right, Promoted{is_half(type.dtype) ? f32 : type.dtype});
  return b.ndim() == 1 ? squeeze(x, -1) : x;
}

/// Whether the last two axes were swapped an odd number of times.
bool is_swapped(Value a) {
  bool swapped = false;
  for (; Node::of(a).op == Op::call || is_transposed(a); a = Value(Node::of(a).operands.front()))
    swapped = swapped != (Node::of(a).op == Op::transpose);
  return swapped;
}

Value by_matrix(const Value& numbers) { return expand_dims(numbers, {-2, -1}); }

Value inverse_transpose(const Value& a) { return swap_last_two(inv(widened(a))); }

/// Products and differences, whose derivatives hold at singular matrices too.
Value by_cofactors(const Value& a) {
  const auto row = [&](int i) { return a[{ellipsis, i, Slice{}}]; };
  const auto at = [&](int i, int j) { return a[{ellipsis, i, j}]; };
  if (a.shape().back() == 1) return at(0, 0);
  if (a.shape().back() == 2) return at(0, 0) * at(1, 1) - at(0, 1) * at(1, 0);
  return sum(row(0) * cross(row(1), row(2)), -1);
}

}  // namespace

Value solve(const Value& a, const Value& b) {
  const auto rule = [](const Inputs& inputs, const Value& x, const Value& g) {
    const Value of_b = solve(swap_last_two(inputs[0]), widened(g));
    return Inputs{matmul(-of_b, swap_last_two(x)), of_b};
  };
  return for_system("linalg.solve", a, b, [&](const Value& right, Promoted working) {
    const bool transposes = is_swapped(a);
    const Value x = solved_by_lu(convert_to(transposes ? swap_last_two(a) : a, working),
                                 convert_to(right, working), transposes);
    return on_stacks({"linalg.solve"}, {a, right}, x, 2, rule);
  });
}

Value solve_triangular(const Value& a, const Value& b, bool trans, bool lower, bool unit_diagonal) {
  const bool is_lower = lower != trans;
  const auto rule = [=](const Inputs& inputs, const Value& x, const Value& g) {
    const Value of_b = solve_triangular(inputs[0], widened(g), true, is_lower, unit_diagonal);
    const Value whole = matmul(-of_b, swap_last_two(x));
    const int skipped = unit_diagonal ? 1 : 0;
    return Inputs{is_lower ? tril(whole, -skipped) : triu(whole, skipped), of_b};
  };
  const std::string_view name = "linalg.solve_triangular";
  return for_system(name, a, b, [&](const Value& right, Promoted working) {
    const Value triangle = trans ? swap_last_two(a) : a;
    const Value x = solved_by_substitution(convert_to(triangle, working),
                                           convert_to(right, working), is_lower, unit_diagonal);
    return on_stacks({name, {{"lower", is_lower}, {"unit_diagonal", unit_diagonal}}},
                     {triangle, right}, x, 2, rule);
  });
}

Value cholesky(const Value& a, bool upper) {
  require_square("linalg.cholesky", a);
  if (upper) return swap_last_two(cholesky(a));
  const auto symmetric = [](const Value& x) { return x * 0.5 + swap_last_two(x) * 0.5; };
  const auto rule = [=](const Inputs& /*inputs*/, const Value& factor, const Value& g) {
    const Value product = matmul(swap_last_two(widened(factor)), tril(widened(g)));
    Value x = where(diagonal_numbers(product.shape()) == 0, product * 0.5, tril(product));
    for (int side = 0; side < 2; ++side) x = swap_last_two(solve_triangular(factor, x, true, true));
    return Inputs{symmetric(x)};
  };
  const Value scaled = scaled_cholesky(symmetric(widened(a)));
  const Value pivots = diagonal(scaled, 0, -2, -1);
  const Value roots = expand_dims(sqrt(pivots), -2);
  const Value factor = where(diagonal_numbers(a.shape()) == 0, roots, scaled / roots);
  return on_stacks({"linalg.cholesky"}, {a},
                   tril(where(by_matrix(all(pivots > 0, -1)), factor, NAN)), 2, rule);
}

Value inv(const Value& a) {
  require_square("linalg.inv", a);
  return solve(a, diagonal_numbers(a.shape()) == 0);
}

Value det(const Value& a) {
  require_square("linalg.det", a);
  const Dim& side = a.shape().back();
  if (side.is_constant() && side.value() > 0 && side.value() <= 3)
    return mark({"linalg.det"}, {a}, narrowed(by_cofactors(widened(a)), {a}));
  const auto rule = [](const Inputs& inputs, const Value& determinant, const Value& g) {
    return Inputs{by_matrix(widened(g) * determinant) * inverse_transpose(inputs[0])};
  };
  // Adding zero keeps a singular matrix's determinant from being -0.0.
  return on_stacks({"linalg.det"}, {a}, prod(signed_pivots(widened(a)), -1) + 0, 0, rule);
}

std::pair<Value, Value> slogdet(const Value& a) {
  require_square("linalg.slogdet", a);
  const Value pivots = signed_pivots(widened(a));
  const auto flat = [](const auto&... /*unused*/) { return Inputs(1); };
  const auto rule = [](const Inputs& inputs, const Value& /*output*/, const Value& g) {
    return Inputs{by_matrix(g) * inverse_transpose(inputs[0])};
  };
  return {
      on_stacks({.name = "linalg.slogdet", .item = 0}, {a}, prod(sign(pivots), -1) + 0, 0, flat),
      on_stacks({.name = "linalg.slogdet", .item = 1}, {a}, sum(log(abs(pivots)), -1), 0, rule)};
}

Value trace(const Value& x, std::int64_t offset) {
  if (x.ndim() < 2) fail("linalg.trace: {} needs two axes or more", type_of(x));
  return sum(diagonal(x, offset, -2, -1), -1);
}

}  // namespace fusewright::linalg
