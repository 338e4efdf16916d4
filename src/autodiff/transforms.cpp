// What `grad`, `value_and_grad` and `stop_gradient` do to a traced function.

#include <fusewright/autodiff.h>
#include <fusewright/ops.h>

#include "graph/node.h"
#include "graph/shape.h"
#include "process/fail.h"

namespace fusewright {

Value stop_gradient(const Value& x) {
  const auto no_gradient = [](const auto&... /*unused*/) { return std::vector<Value>(1); };
  return detail::mark(
      {.name = detail::stop_gradient_name, .rule = no_gradient, .elementwise = true}, {x}, x);
}

namespace detail {

std::vector<Value> distinguish(const std::vector<Value>& arguments) {
  // Like a number, an array with no dtype is differentiated in f64, since it may yet meet that.
  return mapped(arguments, [&](const Value& argument) {
    return Node::of(argument).adapts ? adapting(cast(argument, f64)) : copy(argument);
  });
}

Differentiated differentiate(const FlatFunction<Value>& f, Flat<Value> arguments,
                             const std::vector<int>& positions) {
  arguments.leaves = distinguish(arguments.leaves);
  std::vector<Value> inputs;
  for (const int position : positions) {
    if (position < 0 || position >= std::ssize(arguments.leaves)) {
      fail("grad: there is no argument at position {} among {}", position, arguments.leaves.size());
    }
    inputs.push_back(arguments.leaves[position]);
  }
  const Value output = f(std::move(arguments)).leaves.front();
  return {output, gradients(output, inputs)};
}

}  // namespace detail
}  // namespace fusewright
