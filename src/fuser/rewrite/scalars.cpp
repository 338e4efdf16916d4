#include "fuser/rewrite/scalars.h"

#include <algorithm>
#include <numeric>

#include "graph/evaluate.h"
#include "graph/passes/simplify.h"
#include "graph/shape.h"

namespace fusewright::detail {
namespace {

using Positions = std::vector<std::int64_t>;

constexpr std::int64_t most_row_elements = 1024;
/// Longer lines fill vectors as they lie.
constexpr std::int64_t longest_spelt_line = 32;
constexpr std::int64_t longest_spelt_product = 12;
constexpr std::int64_t most_shared_scalars = 20'000;

Positions steps_of(const Positions& sizes) {
  Positions steps(sizes.size());
  std::exclusive_scan(sizes.rbegin(), sizes.rend(), steps.rbegin(), std::int64_t{1},
                      std::multiplies());
  return steps;
}

/// Where each element of a row lies, in row-major order.
Positions positions_in(const Positions& sizes, const Positions& steps, std::int64_t first = 0) {
  Positions positions{first};
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    Positions longer;
    for (const std::int64_t start : positions) {
      for (std::int64_t i = 0; i < sizes[axis]; ++i) longer.push_back(start + i * steps[axis]);
    }
    positions = std::move(longer);
  }
  return positions;
}

/// The steps with which a broadcast reads an array of these sizes.
Positions repeating_steps(const Positions& sizes) {
  Positions steps = steps_of(sizes);
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] == 1) steps[axis] = 0;
  }
  return steps;
}

Positions sizes_in_row(const Shape& shape, const Dim& rows) {
  return row_shape(shape, rows).value_or(RowShape()).sizes;
}

bool has_short_lines(const RowShape& row) {
  std::int64_t line = 1;
  for (const std::int64_t size : row.sizes) line = size > 1 ? size : line;
  return line <= longest_spelt_line;
}

std::optional<RowWork> reduction_work(const Node& node, const Dim& rows) {
  const std::optional<RowShape> terms = row_shape(node.operands.front().shape(), rows);
  if (!terms || !has_short_lines(*terms)) return std::nullopt;
  const Shape& shape = node.operands.front().shape();
  int kept = 0;
  int joined = 0;
  for (int axis = 0; axis < terms->leading; ++axis) {
    if (shape[axis] != 1) ++(std::ranges::count(node.axes(), axis) > 0 ? joined : kept);
  }
  if (kept > 0 && joined > 0) return std::nullopt;
  return RowWork{.scalars = terms->count, .joins_rows = joined > 0};
}

std::optional<RowWork> product_work(const Node& node, const RowShape& row) {
  const Dim& depth = node.operands.front().shape().back();
  const int rank = static_cast<int>(node.shape.size());
  const bool shares_right = rank == 2 && row.leading == 1;
  if ((row.leading > rank - 2 && !shares_right) || !depth.is_constant() ||
      std::max(depth.value(), row.sizes.back()) > longest_spelt_product)
    return std::nullopt;
  return RowWork{2 * depth.value() * row.count, shares_right};
}

}  // namespace

std::optional<RowShape> row_shape(const Shape& shape, const Dim& rows) {
  RowShape row;
  Dim rest = rows;
  for (Dim size : shape) {
    if (rest != 1) {
      ++row.leading;
      const std::optional<Dim> beyond = exact_quotient(rest, size);
      size = beyond ? 1 : exact_quotient(size, rest).value_or(0);
      rest = beyond.value_or(1);
    }
    if (!size.is_constant() || size == 0 || size.value() > most_row_elements / row.count)
      return std::nullopt;
    row.sizes.push_back(size.value());
    row.count *= size.value();
  }
  return rest == 1 ? std::optional(row) : std::nullopt;
}

std::optional<RowWork> row_work(const Node& node, const Dim& rows) {
  if (node.kind() == Kind::reduction) return reduction_work(node, rows);
  const std::optional<RowShape> row = row_shape(node.shape, rows);
  if (!row || (node.kind() == Kind::leaf && (node.op != Op::iota || rows != 1)))
    return std::nullopt;
  const auto holds_for_leading = [&](const auto& test) {
    return std::ranges::all_of(sequence(row->leading), test);
  };
  const auto is_small = [&](const Value& x) { return row_shape(x.shape(), rows).has_value(); };
  const auto work_if = [&](bool stays_in_rows) {
    return stays_in_rows && std::ranges::all_of(node.operands, is_small)
               ? std::optional(RowWork{row->count})
               : std::nullopt;
  };
  switch (node.op) {
    case Op::iota:
    case Op::reshape:
      return RowWork{row->count};
    case Op::broadcast: {
      const Shape& from = node.operands.front().shape();
      if (row->leading > 0 && holds_for_leading([&](int axis) { return from[axis] == 1; }))
        return RowWork{row->count, true};
      return work_if(holds_for_leading([&](int axis) { return from[axis] == node.shape[axis]; }));
    }
    case Op::transpose:
      return work_if(holds_for_leading([&](int axis) { return node.axes()[axis] == axis; }));
    case Op::slice:
      return work_if(node.stride().axis >= row->leading && node.stride().start.is_constant());
    case Op::concat:
      return work_if(node.along().axis >= row->leading);
    case Op::matmul:
      return is_small(node.operands.front()) ? product_work(node, *row) : std::nullopt;
    default:
      return work_if(node.kind() == Kind::elementwise && has_short_lines(*row));
  }
}

Scalars::Scalars(Dim rows) : rows_(std::move(rows)), simplest_(make_simplifier()) {}

Value Scalars::make(Op op, DType dtype, Elements operands, Payload payload) {
  ++made_;
  // One order lets the two halves of a symmetric matrix share their work.
  if (op == Op::add || op == Op::mul)
    std::ranges::sort(operands, {}, [](const Value& x) { return Node::of(x).serial; });
  return simplest_({op, dtype, {rows_, 1}, std::move(operands), std::move(payload)});
}

Value Scalars::reshaped(const Value& x, Shape shape) {
  return simplest_({Op::reshape, x.dtype(), std::move(shape), {x}});
}

/// In pairs, and without the terms that are known to change nothing.
Value Scalars::joined(Op combiner, Elements terms, DType dtype) {
  const Scalar identity = identity_of(combiner, dtype);
  std::erase_if(terms, [&](const Value& term) {
    const Node& node = Node::of(term);
    return node.op == Op::constant &&
           (is_floating(dtype) ? node.constant().real() == identity.real()
                               : node.constant() == identity);
  });
  if (terms.empty()) return make(Op::constant, dtype, {}, identity);
  for (std::size_t next = 0; next + 1 < terms.size(); next += 2)
    terms.push_back(make(combiner, dtype, {terms[next], terms[next + 1]}));
  return terms.back();
}

Value Scalars::element(const Value& array, std::int64_t position) {
  if (const Elements& known = elements_[array]; !known.empty()) return known[position];
  const Dim count = exact_quotient(element_count(array.shape()), rows_).value_or(1);
  return make(Op::slice, array.dtype(), {reshaped(array, {rows_, count})}, Stride{1, position});
}

void Scalars::expand_sources_of(const Value& array) {
  const auto is_open = [&](const Node& node) {
    return elements_[node].empty() && row_work(node, 1);
  };
  std::int64_t planned = made_;
  const auto edges = [&](const Node& node) {
    if (!is_open(node) || planned > most_shared_scalars) return std::span<const Value>();
    planned += row_work(node, 1).value_or(RowWork()).scalars;
    return all_operands(node);
  };
  for (const Value& value : topological_order({&array, 1}, edges)) {
    if (is_open(Node::of(value))) expand(value, row_work(Node::of(value), 1).value_or(RowWork()));
  }
}

Value Scalars::shared_element(const Value& array, std::int64_t position) {
  if (!shared_) shared_ = std::make_unique<Scalars>(1);
  if (shared_->elements_[array].empty()) shared_->expand_sources_of(array);
  Value one = shared_->element(array, position);
  // Anything but a constant is read from its array, which then takes one buffer and not many.
  if (Node::of(one).op != Op::constant)
    one = simplest_({Op::slice,
                     array.dtype(),
                     {1, 1},
                     {reshaped(array, {1, element_count(array.shape())})},
                     Stride{1, position}});
  return make(Op::broadcast, array.dtype(), {one});
}

Scalars::Elements Scalars::view(const Node& node, const RowWork& work) {
  const Value& x = node.operands.front();
  const Positions sizes = sizes_in_row(node.shape, rows_);
  const Positions from = work.shares_last ? values_of(x.shape()) : sizes_in_row(x.shape(), rows_);
  Positions steps = steps_of(node.op == Op::reshape ? sizes : from);
  std::int64_t first = 0;
  if (node.op == Op::broadcast) steps = repeating_steps(from);
  if (node.op == Op::transpose) steps = mapped(node.axes(), [&](int axis) { return steps[axis]; });
  if (node.op == Op::slice) {
    first = node.stride().start.value() * steps[node.stride().axis];
    steps[node.stride().axis] *= node.stride().step;
  }
  return mapped(positions_in(sizes, steps, first), [&](std::int64_t position) {
    return work.shares_last ? shared_element(x, position) : element(x, position);
  });
}

Scalars::Elements Scalars::concatenation(const Node& node) {
  const Positions sizes = sizes_in_row(node.shape, rows_);
  const Positions steps = steps_of(sizes);
  const int axis = node.along().axis;
  Elements result(sizes.front() * steps.front());
  std::int64_t first = 0;
  for (const Value& piece : node.operands) {
    const Positions own = sizes_in_row(piece.shape(), rows_);
    for (std::int64_t next = 0; const std::int64_t position : positions_in(own, steps, first))
      result[position] = element(piece, next++);
    first += own[axis] * steps[axis];
  }
  return result;
}

Scalars::Elements Scalars::reduction(const Node& node, const RowWork& work) {
  const Value& x = node.operands.front();
  const Positions sizes = sizes_in_row(x.shape(), rows_);
  Positions kept = sizes;
  for (const int axis : node.axes()) kept[axis] = 1;
  DType working = is_half(node.dtype) ? f32 : node.dtype;
  if (node.op == Op::prod && is_floating(working)) working = f64;
  std::vector<Elements> terms(
      std::reduce(kept.begin(), kept.end(), std::int64_t{1}, std::multiplies()));
  for (std::int64_t next = 0;
       const std::int64_t position : positions_in(sizes, repeating_steps(kept)))
    terms[position].push_back(converted(element(x, next++), working));
  return mapped(terms, [&](const Elements& own) {
    const Value total = joined(combiner_of(node.op), own, working);
    if (!work.joins_rows) return converted(total, node.dtype);
    const Value of_all = simplest_({node.op, working, {1}, {total}, std::vector{0}});
    return simplest_({Op::cast, node.dtype, {1}, {of_all}});
  });
}

Scalars::Elements Scalars::product(const Node& node, const RowWork& work) {
  const Positions sizes = sizes_in_row(node.shape, rows_);
  const std::int64_t height = sizes.end()[-2];
  const std::int64_t width = sizes.back();
  const std::int64_t depth = node.operands.front().shape().back().value();
  const DType working = is_half(node.dtype) ? f32 : node.dtype;
  Elements result;
  for (std::int64_t line = 0; line < sizes.front() * steps_of(sizes).front() / width; ++line) {
    for (std::int64_t column = 0; column < width; ++column) {
      Elements terms;
      for (std::int64_t k = 0; k < depth; ++k) {
        const std::int64_t position = (line / height * depth + k) * width + column;
        const Value& b = node.operands.back();
        terms.push_back(
            make(Op::mul, working,
                 {converted(element(node.operands.front(), line * depth + k), working),
                  converted(work.shares_last ? shared_element(b, position) : element(b, position),
                            working)}));
      }
      result.push_back(converted(joined(Op::add, std::move(terms), working), node.dtype));
    }
  }
  return result;
}

void Scalars::expand(const Value& value, const RowWork& work) {
  const Node& node = Node::of(value);
  const LabelScope label(node.label);
  Elements result;
  if (node.op == Op::concat) {
    result = concatenation(node);
  } else if (node.kind() == Kind::view) {
    result = view(node, work);
  } else if (node.kind() == Kind::reduction) {
    result = reduction(node, work);
  } else if (node.op == Op::matmul) {
    result = product(node, work);
  } else {
    for (std::int64_t i = 0; i < work.scalars; ++i) {
      Elements operands = mapped(node.operands, [&](const Value& x) { return element(x, i); });
      result.push_back(node.op == Op::iota
                           ? make(Op::constant, i64, {}, Scalar{i})
                           : make(node.op, node.dtype, std::move(operands), node.payload));
    }
  }
  (work.joins_rows ? totals_ : elements_)[value] = std::move(result);
}

std::optional<Scalar> Scalars::uniform_value(const Value& value) {
  expand_sources_of(value);
  const Elements& all = elements_[value];
  const auto is_first = [&](const Value& x) { return is_same(x, all.front()); };
  if (all.empty() || Node::of(all.front()).op != Op::constant ||
      !std::ranges::all_of(all, is_first))
    return std::nullopt;
  return Node::of(all.front()).constant();
}

Value Scalars::array(const Value& value) {
  const Elements& pieces = elements_[value].empty() ? totals_[value] : elements_[value];
  const int axis = pieces.front().ndim() - 1;
  return reshaped(
      simplest_({Op::concat, value.dtype(), with_size(pieces.front().shape(), axis, pieces.size()),
                 pieces, Along{axis}}),
      value.shape());
}

}  // namespace fusewright::detail
