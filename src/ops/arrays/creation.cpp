// Arrays that are made from their sizes.

#include <algorithm>

#include "graph/operations/promotion.h"
#include "graph/scalar.h"
#include "graph/shape.h"
#include "ops/composite.h"

namespace fusewright {

using namespace detail;

namespace {

Value made(Call call, const std::vector<Value>& arguments, const Value& array,
           std::optional<DType> dtype) {
  if (dtype) {
    call.attributes["dtype"] = *dtype;
    return mark(std::move(call), arguments, convert_to(array, {*dtype}));
  }
  const Value marker = mark(std::move(call), arguments, array);
  const auto is_number = [](const Value& x) { return Node::of(x).weak; };
  return std::ranges::all_of(arguments, is_number) ? adapting(marker) : marker;
}

Value all_equal_to(std::string_view name, double number, const Shape& shape,
                   std::optional<DType> dtype) {
  check_shape(name, shape);
  return made({name, {{"shape", shape}}}, {}, full(shape, number, dtype), dtype);
}

}  // namespace

Value zeros(const Shape& shape, std::optional<DType> dtype) {
  return all_equal_to("zeros", 0, shape, dtype);
}

Value ones(const Shape& shape, std::optional<DType> dtype) {
  return all_equal_to("ones", 1, shape, dtype);
}

Value eye(const Dim& n, const std::optional<Dim>& m, std::int64_t k, std::optional<DType> dtype) {
  const Shape shape{n, m.value_or(n)};
  check_shape("eye", shape);
  return made({"eye", {{"n", n}, {"m", shape[1]}, {"k", k}}}, {},
              where(diagonal_numbers(shape) == k, 1.0, 0.0), dtype);
}

Value linspace(const Value& start, const Value& stop, const Dim& num, bool endpoint,
               std::optional<DType> dtype) {
  const int rank = static_cast<int>(broadcast_shapes("linspace", std::vector{start, stop}).size());
  const Shape along_first = with_size(Shape(1 + rank, 1), 0, num);
  check_shape("linspace", along_first);
  // With a dtype, only the result is rounded.
  const auto wide = [&](const Value& x) { return dtype ? convert_to(x, {f64}) : widened(x); };
  const Value positions = iota(along_first);
  const Value steps = maximum(Value(endpoint ? num - 1 : num), 1);
  Value result = wide(start) + positions * ((wide(stop) - wide(start)) / steps);
  if (endpoint) result = where(positions == steps, wide(stop), result);
  if (!dtype) result = narrowed(result, {start, stop, positions});
  return made({"linspace", {{"num", num}, {"endpoint", endpoint}}}, {start, stop},
              dtype && is_integer(*dtype) ? floor(result) : result, dtype);
}

}  // namespace fusewright
