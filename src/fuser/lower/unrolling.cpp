#include "fuser/lower/unrolling.h"

#include "fuser/lower/row_loops.h"
#include "graph/evaluate.h"

namespace fusewright::detail {
namespace {

DType dtype_of_terms(const Node& node) {
  const bool piles_up_errors = node.op == Op::prod || node.kind() == Kind::scan;
  if (is_floating(node.dtype) && piles_up_errors) return f64;
  return is_half(node.dtype) ? f32 : node.dtype;
}

}  // namespace

void UnrollingLowering::check_cost() {
  for (const std::vector<Instruction>& all = builder_.nest.instructions; counted_ < all.size();)
    cost_ += std::max(1, primitive(all[counted_++].op).cost);
  if (cost_ > most_spelt_out_cost) throw Obstacle{"a step is too long for one kernel"};
}

int UnrollingLowering::joined(Op combiner, std::vector<int> terms, DType dtype) {
  if (terms.empty()) return builder_.constant(identity_of(combiner, dtype), dtype);
  for (std::size_t next = 0; next + 1 < terms.size(); next += 2)
    terms.push_back(builder_.apply(combiner, {terms[next], terms[next + 1]}));
  return terms.back();
}

UnrollingLowering::Terms UnrollingLowering::terms_along(int node, Index index,
                                                        const std::vector<int>& axes, DType dtype) {
  index.shape = graph_[node].shape;
  const Dim count = element_count(mapped(axes, [&](int axis) { return index.shape[axis]; }));
  if (!count.is_constant() || count.value() > most_row_terms)
    throw Obstacle{
        fmt::format("a step joins {} elements of {}", count.str(), type_of(graph_.value(node)))};
  std::vector<int> terms;
  for (std::int64_t term = 0; term < count.value(); ++term) {
    std::int64_t rest = term;
    for (auto axis = axes.rbegin(); axis != axes.rend(); rest /= index.shape[*axis++].value()) {
      const int guard = index.at[*axis].guard;
      index.at[*axis] = fixed(rest % index.shape[*axis].value());
      index.at[*axis].guard = guard;
    }
    if (const Wanted value = want(node, index)) terms.push_back(builder_.convert(*value, dtype));
  }
  return std::ssize(terms) == count.value() ? Terms(terms) : std::nullopt;
}

UnrollingLowering::Wanted UnrollingLowering::reduction(int number, const Index& index) {
  const Node& node = graph_[number];
  Index wide = index;
  for (const int axis : node.axes()) wide.at.insert(wide.at.begin() + axis, fixed(0));
  const DType dtype = dtype_of_terms(node);
  const Terms terms = terms_along(graph_.operands(number).front(), wide, node.axes(), dtype);
  return terms ? Wanted(joined(combiner_of(node.op), *terms, dtype)) : std::nullopt;
}

UnrollingLowering::Wanted UnrollingLowering::scan(int number, const Index& index) {
  const Node& node = graph_[number];
  const int axis = node.along().axis;
  const DType dtype = dtype_of_terms(node);
  const Terms factors = terms_along(graph_.operands(number).front(), index, {axis}, dtype);
  const Terms terms = terms_along(graph_.operands(number).back(), index, {axis}, dtype);
  if (!factors || !terms) return std::nullopt;
  const Coordinate& position = index.at[axis];
  if (position.value >= 0 || position.steps != indices_.zero().steps ||
      !position.offset.is_constant())
    throw Obstacle{"a step has a running total across its rows"};
  const std::int64_t last = std::ssize(*terms) - 1;
  const std::int64_t end = std::clamp<std::int64_t>(position.offset.value(), 0, last);
  std::int64_t i = node.along().reversed ? last : 0;
  int total = (*terms)[i];
  while (i != end) {
    i += node.along().reversed ? -1 : 1;
    if (node.op == Op::recurrence) total = builder_.apply(Op::mul, {(*factors)[i], total});
    total = builder_.apply(combiner_of(node.op), {total, (*terms)[i]});
  }
  return total;
}

UnrollingLowering::Wanted UnrollingLowering::product(int number, const Index& index) {
  const int rank = static_cast<int>(index.at.size());
  const DType dtype = dtype_of_terms(graph_[number]);
  Terms terms = terms_along(graph_.operands(number).front(), index, {rank - 1}, dtype);
  const Terms others = terms_along(graph_.operands(number).back(), index, {rank - 2}, dtype);
  if (!terms || !others) return std::nullopt;
  for (auto other = others->begin(); int& term : *terms)
    term = builder_.apply(Op::mul, {term, *other++});
  return joined(Op::add, *terms, dtype);
}

UnrollingLowering::Wanted UnrollingLowering::scatter(int number, const Index& index) {
  const Node& node = graph_[number];
  const std::vector<int>& operands = graph_.operands(number);
  const int axis = node.along().axis;
  // Every row would have to check whether it is one of them.
  if (index.at[axis].steps != indices_.zero().steps)
    throw Obstacle{"a step updates only some of the rows"};
  Wanted value = want(operands[0], index);
  const Terms places = terms_along(operands[1], index, {axis}, i64);
  const Terms updates = terms_along(operands[2], index, {axis}, node.dtype);
  if (!value || !places || !updates) return std::nullopt;
  const int position = builder_.convert(indices_.value_of(index.at[axis]), i64);
  for (auto update = updates->begin(); const int place : *places) {
    const int written =
        node.op == Op::scatter ? *update++ : builder_.apply(Op::add, {*value, *update++});
    value = builder_.apply(Op::where, {builder_.apply(Op::eq, {place, position}), written, *value});
  }
  return value;
}

UnrollingLowering::Wanted UnrollingLowering::make(int number, const Index& index) {
  check_cost();
  const Node& node = graph_[number];
  const bool is_unrolled = node.kind() == Kind::reduction || node.kind() == Kind::scan ||
                           node.op == Op::matmul || is_scatter(node);
  if (node.op == Op::windows || (node.kind() == Kind::fixed && !is_unrolled))
    throw Obstacle{
        fmt::format("a step has {}, which cannot be done row by row", primitive(node.op).name)};
  if (!is_unrolled) return ElementLowering::make(number, index);

  const Index own = indices_.reshaped(index, node.shape);
  const auto write_out = [&] {
    if (node.op == Op::matmul) return product(number, own);
    if (is_scatter(node)) return scatter(number, own);
    return node.kind() == Kind::scan ? scan(number, own) : reduction(number, own);
  };
  const Wanted value = write_out();
  return value ? Wanted(builder_.convert(*value, node.dtype)) : std::nullopt;
}

}  // namespace fusewright::detail
