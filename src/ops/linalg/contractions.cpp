#include "ops/linalg/contractions.h"

#include <algorithm>
#include <limits>
#include <map>

#include "graph/operations/axes.h"
#include "graph/operations/promotion.h"
#include "graph/scalar.h"
#include "graph/shape.h"
#include "ops/composite.h"
#include "process/fail.h"

namespace fusewright {
namespace detail {
namespace {

using Labels = std::vector<int>;

bool has_label(const Labels& labels, int label) { return std::ranges::count(labels, label) > 0; }

int axis_of(const Labelled& term, int label) {
  return static_cast<int>(std::ranges::find(term.labels, label) - term.labels.begin());
}

Labels chained(std::initializer_list<Labels> lists) {
  Labels all;
  for (const Labels& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

Value in_order(const Labelled& term, const Labels& order) {
  return transpose(term.array, mapped(order, [&](int label) { return axis_of(term, label); }));
}

Labelled without_repeats(Labelled term) {
  for (const int label : Labels(term.labels)) {
    while (std::ranges::count(term.labels, label) > 1) {
      const int first = axis_of(term, label);
      term.labels.erase(term.labels.begin() + first);
      const int second = axis_of(term, label);
      term.labels.erase(term.labels.begin() + second);
      term.labels.push_back(label);
      term.array = diagonal(term.array, 0, first, second + 1);
    }
  }
  return term;
}

class Contraction {
 public:
  Contraction(std::vector<Labelled> terms, Labels result)
      : terms_(std::move(terms)), result_(std::move(result)) {
    for (const int label : result_) ++uses_[label];
    for (Labelled& term : terms_) {
      term = without_repeats(std::move(term));
      for (int axis = 0; const int label : term.labels) {
        ++uses_[label];
        sizes_[label] = term.array.shape()[axis++];
      }
    }
  }

  Value run() {
    for (Labelled& term : terms_) sum_own_axes(term);
    while (terms_.size() > 1) {
      const auto [first, second] = best_pair();
      terms_[first] = product(terms_[first], terms_[second]);
      terms_.erase(terms_.begin() + second);
    }
    return in_order(terms_.front(), result_);
  }

 private:
  /// The labels of a pair of terms, by their roles in a matrix product.
  struct Roles {
    Labels batch, rows, depth, columns;
  };

  void sum_own_axes(Labelled& term) const {
    std::vector<int> axes;
    for (const int label : term.labels) {
      if (uses_.at(label) == 1) axes.push_back(axis_of(term, label));
    }
    if (axes.empty()) return;
    term.array = sum(term.array, axes);
    std::erase_if(term.labels, [&](int label) { return uses_.at(label) == 1; });
  }

  Roles roles_in(const Labelled& a, const Labelled& b) const {
    Roles roles;
    for (const int label : a.labels) {
      Labels& if_shared = uses_.at(label) > 2 ? roles.batch : roles.depth;
      (has_label(b.labels, label) ? if_shared : roles.rows).push_back(label);
    }
    std::ranges::copy_if(b.labels, std::back_inserter(roles.columns),
                         [&](int label) { return !has_label(a.labels, label); });
    return roles;
  }

  Shape shape_of(const Labels& labels) const {
    return mapped(labels, [&](int label) { return sizes_.at(label); });
  }

  /// Asking for a named size's example would pin it.
  double rough_count(const Labels& labels) const {
    double count = 1;
    for (const Dim& size : shape_of(labels))
      count *= static_cast<double>(size.is_constant() ? size.value() : Dim::default_example);
    return count;
  }

  /// The pair whose product frees the most memory, and then that with the fewest multiplications.
  std::pair<int, int> best_pair() const {
    std::pair<int, int> best;
    std::pair least(std::numeric_limits<double>::infinity(), 0.0);
    for (int second = 1; second < std::ssize(terms_); ++second) {
      for (int first = 0; first < second; ++first) {
        const auto [batch, rows, depth, columns] = roles_in(terms_[first], terms_[second]);
        const double made = rough_count(chained({batch, rows, columns}));
        const std::pair cost(
            made - rough_count(terms_[first].labels) - rough_count(terms_[second].labels),
            made * rough_count(depth));
        if (second > 1 && cost >= least) continue;
        least = cost;
        best = {first, second};
      }
    }
    return best;
  }

  Labelled product(const Labelled& a, const Labelled& b) {
    const Roles roles = roles_in(a, b);
    const auto& [batch, rows, depth, columns] = roles;
    for (const int label : batch) --uses_[label];
    const Labels labels = chained({batch, rows, columns});
    if (depth.empty()) {
      const auto lined_up = [&](const Labelled& term, const Labels& own) {
        return reshape(in_order(term, chained({roles.batch, own})), mapped(labels, [&](int label) {
                         return has_label(term.labels, label) ? sizes_.at(label) : 1;
                       }));
      };
      return {lined_up(a, rows) * lined_up(b, columns), labels};
    }
    const auto matrices = [&](const Labelled& term, const Labels& down, const Labels& across) {
      Shape shape = shape_of(roles.batch);
      shape.insert(shape.end(), {element_count(shape_of(down)), element_count(shape_of(across))});
      return reshape(in_order(term, chained({roles.batch, down, across})), shape);
    };
    return {
        reshape(matmul(matrices(a, rows, depth), matrices(b, depth, columns)), shape_of(labels)),
        labels};
  }

  std::vector<Labelled> terms_;
  Labels result_;
  std::map<int, Dim> sizes_;
  /// How many terms have each label, with the result as one more.
  std::map<int, int> uses_;
};

}  // namespace

Value contracted(std::string_view operation, std::vector<Labelled> terms, const Labels& result) {
  const DType dtype = stored_dtype(promote(mapped(terms, &Labelled::array)));
  if (dtype == bool_) fail("{}: is not defined for bool; cast first", operation);
  for (Labelled& term : terms) term.array = convert_to(term.array, {is_half(dtype) ? f32 : dtype});
  return convert_to(Contraction(std::move(terms), result).run(), {dtype});
}

}  // namespace detail

using namespace detail;

Value tensordot(const Value& a, const Value& b, int count) {
  if (count < 0 || count > std::min(a.ndim(), b.ndim()))
    fail("tensordot: cannot sum over {} axes of {} and {}", count, type_of(a), type_of(b));
  return tensordot(a, b, sequence(count, a.ndim() - count), sequence(count));
}

Value tensordot(const Value& a, const Value& b, const Axes& axes_of_a, const Axes& axes_of_b) {
  const std::vector<int> left = axes_of_a.listed().value_or(std::vector<int>());
  const std::vector<int> right = axes_of_b.listed().value_or(std::vector<int>());
  if (resolve_axes("tensordot", left, a).size() != resolve_axes("tensordot", right, b).size())
    fail("tensordot: {} axes cannot be paired with {}", left.size(), right.size());
  Labels of_b = sequence(b.ndim(), a.ndim());
  Labels result = sequence(a.ndim() + b.ndim());
  Shape listed(left.begin(), left.end());
  for (std::size_t i = 0; i < left.size(); ++i) {
    const int own = resolve_axis("tensordot", left[i], a);
    const int other = resolve_axis("tensordot", right[i], b);
    if (a.shape()[own] != b.shape()[other])
      fail("tensordot: axis {} of {} does not match axis {} of {}", left[i], type_of(a), right[i],
           type_of(b));
    std::erase(result, own);
    std::erase(result, std::exchange(of_b[other], own));
    listed.emplace_back(right[i]);
  }
  return mark({"tensordot", {{"axes", listed}}}, {a, b},
              contracted("tensordot", {{a, sequence(a.ndim())}, {b, of_b}}, result));
}

Value outer(const Value& a, const Value& b) {
  const auto vector_of = [](const Value& x) { return reshape(x, {element_count(x.shape())}); };
  return expand_dims(vector_of(a), 1) * vector_of(b);
}

Value cross(const Value& a, const Value& b, Axis axis) {
  const Promoted type = promote(std::vector{a, b});
  if (type.dtype == bool_) fail("cross: is not defined for bool; cast first");
  const auto components = [&](const Value& x) {
    if (x.shape()[resolve_axis("cross", axis, x)] != 3)
      fail("cross: axis {} of {} must have 3 elements", axis, type_of(x));
    return split(moveaxis(convert_to(x, {is_half(type.dtype) ? f32 : type.dtype}), axis, -1), 3,
                 -1);
  };
  const std::vector<Value> u = components(a);
  const std::vector<Value> v = components(b);
  broadcast_shapes("cross", std::vector{u[0], v[0]});
  const Value result =
      concat({u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]}, -1);
  return mark({"cross", {{"axis", std::int64_t{axis}}}}, {a, b},
              convert_to(moveaxis(result, -1, axis), type));
}

}  // namespace fusewright
