#include "io/onnx/operator.h"

#include <algorithm>

namespace fusewright::detail::onnx {

Value Use::as(std::string_view type, std::vector<Value> inputs) const {
  Use other(node_, std::move(inputs), context_);
  // QLinearSoftmax says which Softmax it stands for.
  other.opset_ = static_cast<int>(integer("opset", opset_));
  return find_operator(type)->translate(other).values.front();
}

const Value& Use::operator[](int input) const {
  if (!has(input)) fail("input {} is missing", input + 1);
  return inputs_[input];
}

const Value& Use::with_axes(int input, int least, int most) const {
  const Value& x = (*this)[input];
  if (x.ndim() < least || x.ndim() > most)
    fail("input {} is {}, but must have {} {} axes", input + 1, type_of(x),
         x.ndim() < least ? "at least" : "at most", x.ndim() < least ? least : most);
  return x;
}

const std::vector<Value>& Use::all() const {
  for (int input = 0; input < std::max<int>(1, std::ssize(inputs_)); ++input) (*this)[input];
  return inputs_;
}

bool Use::has_later_outputs() const {
  return output_count() > 1 &&
         !std::ranges::all_of(std::span(node_.outputs).subspan(1), &std::string::empty);
}

std::string Use::choice(std::string_view name,
                        std::initializer_list<std::string_view> choices) const {
  auto chosen = get<std::string>(name, std::string(*choices.begin()));
  if (std::ranges::count(choices, chosen) == 0)
    fail("'{}' is {}, but must be one of {}", name, in_quotes(chosen), fmt::join(choices, ", "));
  return chosen;
}

DType Use::dtype(std::string_view name, std::optional<DType> fallback) const {
  if (fallback && !has(name)) return *fallback;
  const std::optional<DType> found = dtype_for(integer(name));
  if (!found) fail("the dtype {} is not supported", dtype_name(integer(name)));
  return context_.retype(*found);
}

int Use::axis(int rank, std::int64_t fallback, std::string_view name) const {
  return resolved_axis(integer(name, fallback), rank);
}

Dim Use::size(int input) const {
  const Shape found = sizes(input);
  if (found.size() != 1)
    fail("input {} must be one integer, not {}", input + 1, type_of((*this)[input]));
  return found.front();
}

double Use::number(int input) const {
  const std::vector<double> found = numbers(input);
  if (found.size() != 1)
    fail("input {} must be one number, not {}", input + 1, type_of((*this)[input]));
  return found.front();
}

std::optional<Shape> Use::listed(std::string_view name, int input) const {
  if (input >= 0 && has(input)) return sizes(input);
  if (!has(name)) return std::nullopt;
  const auto values = get<Integers>(name);
  return Shape(values.begin(), values.end());
}

std::optional<std::vector<int>> Use::axes(int rank, int input, std::string_view name) const {
  const std::optional<Shape> given = listed(name, input);
  if (!given) return std::nullopt;
  return mapped(*given, [&](const Dim& axis) { return resolved_axis(axis, rank); });
}

int resolved_axis(const Dim& axis, int rank) {
  const std::int64_t value = fixed_size("an axis", axis);
  if (value < -rank || value >= rank) fail("axis {} is out of range for {} axes", value, rank);
  return static_cast<int>(value < 0 ? value + rank : value);
}

Shape sizes_between(const Value& x, int first, int last) {
  return {x.shape().begin() + first, x.shape().begin() + last};
}

Value along(const Value& vector, int axis, int rank) {
  return reshape(vector, with_size(Shape(rank, 1), axis, element_count(vector.shape())));
}

Value select(const Value& x, int axis, const Dim& position) {
  return squeeze(slice(x, axis, position, position + 1), axis);
}

Value exactly(const Value& x) { return is_floating(x.dtype()) ? at_least_f32(x) : cast(x, f64); }

Value in_precision(const Use& use, std::string_view attribute, const Value& x) {
  return dtype_for(use.integer(attribute, 1)) == f64 ? cast(x, f64) : at_least_f32(x);
}

Dim share_of(const Dim& size, const Dim& divisor) {
  const std::optional<Dim> share = divisor == 0 || !is_never_negative(divisor)
                                       ? std::nullopt
                                       : divided_size("a division of sizes", size, divisor);
  if (!share) fail("the size {} does not divide by {}", size.str(), divisor.str());
  return *share;
}

const std::vector<std::pair<std::string_view, Operators>>& families() {
  // Never destroyed, so that models can be loaded during static destruction.
  static const auto* const table = new std::vector<std::pair<std::string_view, Operators>>{
      {"Elementwise", elementwise_operators()},
      {"Reductions, scans and sorts", reduction_operators()},
      {"Shapes and layout", layout_operators()},
      {"Indexing", indexing_operators()},
      {"Products", product_operators()},
      {"Convolution and pooling", window_operators()},
      {"Resizing", resize_operators()},
      {"Normalisations and losses", normalisation_operators()},
      {"Attention", attention_operators()},
      {"Recurrent layers", recurrent_operators()},
      {"Control flow", control_operators()},
      {"Quantisation", quantisation_operators()},
      {"Packed weights", packed_weight_operators()}};
  return *table;
}

const Operator* find_operator(std::string_view name) {
  for (const auto& [title, operators] : families()) {
    if (const auto found = std::ranges::find(operators, name, &Operator::name);
        found != operators.end())
      return &*found;
  }
  return nullptr;
}

}  // namespace fusewright::detail::onnx
