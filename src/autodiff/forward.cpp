// Forward mode and Jacobians. A gradient is linear in its cotangent, so reverse mode, applied to it
// again, transposes it into a tangent.

#include <fusewright/detail/transforms.h>
#include <fusewright/ops.h>

#include "autodiff/batching.h"
#include "autodiff/reverse.h"
#include "graph/operations/axes.h"
#include "graph/operations/promotion.h"
#include "graph/shape.h"
#include "process/fail.h"

namespace fusewright::detail {
namespace {

/// The gradients of `outputs` for cotangents that stand in for any.
struct Transposed {
  Transposed(const Values& given, const Values& inputs) {
    const Values outputs = mapped(given, strengthened);
    cotangents = linear_stand_ins(outputs);
    const auto seed = [](const Value& x) {
      return is_floating(x.dtype()) ? Cotangent{x} : Cotangent();
    };
    gradients = masked_gradients(outputs, inputs, mapped(cotangents, seed), Masks::applied);
  }

  Values cotangents;
  Values gradients;
};

/// For each of `ends`, the gradients of every element of `start`, along a first axis. The mask of a
/// basis vector keeps its zeros from being multiplied.
Values rows_of_jacobian(const Value& start, const Values& ends) {
  const Dim count = element_count(start.shape());
  const auto gradients_for = [&](const Value& mask) {
    const bool has_derivative = is_floating(start.dtype());
    return masked_gradients(
        {start}, ends,
        {has_derivative ? Cotangent{filled_as(start, start.shape(), 1), mask} : Cotangent()},
        Masks::kept_apart);
  };
  if (count == 1)
    return mapped(gradients_for({}), [](const Value& row) { return expand_dims(row, 0); });
  Batching batching(count);
  Shape basis = start.shape();
  basis.insert(basis.begin(), count);
  const Value is_picked = batching.stand_in_for(reshape(iota({count, 1}) == iota({count}), basis));
  return mapped(batching.of(gradients_for(is_picked)),
                [&](const Batched& rows) { return batching.spread(rows); });
}

}  // namespace

Values push_forward(const Values& outputs, const Values& inputs, const Values& tangents,
                    const std::vector<std::string>& names) {
  if (tangents.size() != inputs.size())
    fail("jvp: {} values need as many tangents, not {}", inputs.size(), tangents.size());
  Values moving;
  std::vector<Cotangent> seeds;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!is_floating(inputs[i].dtype())) continue;
    if (tangents[i].shape() != inputs[i].shape() && !Node::of(tangents[i]).weak)
      fail("jvp: {} is {}, but its tangent is {}",
           names.empty() ? fmt::format("value {}", i) : names[i], type_of(inputs[i]),
           type_of(tangents[i]));
    moving.push_back(inputs[i]);
    seeds.push_back({filled_as(inputs[i], inputs[i].shape(), tangents[i])});
  }
  if (moving.empty() && !inputs.empty())
    fail(
        "jvp: cannot differentiate with respect to {}; it must be floating-point, as 2.0 is and 2 "
        "is not",
        type_of(inputs.front()));
  const Transposed transposed(outputs, moving);
  return masked_gradients(transposed.gradients, transposed.cotangents, seeds, Masks::carried);
}

Values jacobians(const Values& outputs, const Values& inputs, bool forward) {
  for (const Value& input : inputs) {
    if (!is_floating(input.dtype()))
      fail(
          "{}: cannot differentiate with respect to {}; it must be floating-point, as 2.0 is and 2 "
          "is not",
          forward ? "jacfwd" : "jacrev", type_of(input));
  }
  std::vector<Values> rows;
  if (forward) {
    const Transposed transposed(outputs, inputs);
    for (const Value& gradient : transposed.gradients)
      rows.push_back(rows_of_jacobian(gradient, transposed.cotangents));
  } else {
    for (const Value& output : outputs)
      rows.push_back(rows_of_jacobian(strengthened(output), inputs));
  }
  Values blocks;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    for (std::size_t j = 0; j < inputs.size(); ++j) {
      Shape shape = outputs[i].shape();
      shape.insert(shape.end(), inputs[j].shape().begin(), inputs[j].shape().end());
      const Value block = forward ? axis_moved(rows[j][i], 0, outputs[i].ndim()) : rows[i][j];
      blocks.push_back(in_dtype_met(reshape(block, shape), inputs[j], {outputs[i]}));
    }
  }
  return blocks;
}

}  // namespace fusewright::detail
