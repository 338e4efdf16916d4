#pragma once

// What an ONNX operator's translation is given, and the table of translations.

#include <fusewright/ops.h>

#include <functional>
#include <limits>

#include "graph/operations/axes.h"
#include "graph/shape.h"
#include "graph/size_watch.h"
#include "io/onnx/folding.h"
#include "io/onnx/model.h"
#include "process/fail.h"

namespace fusewright::detail::onnx {

using Integers = std::vector<std::int64_t>;

inline constexpr double infinity = std::numeric_limits<double>::infinity();

/// What all the nodes of one import share.
struct Context {
  int opset;
  Folder folder;
  /// Maps the dtype that the file names to the one that `Program::to` has made of it.
  std::function<DType(DType)> retype;
  /// Translates a subgraph, given its own inputs.
  std::function<std::vector<Value>(const Model&, const std::vector<Value>&)> run = {};
};

/// One node, with its inputs as values. Whatever is missing, or of the wrong kind, throws.
class Use {
 public:
  Use(const ModelNode& node, std::vector<Value> inputs, Context& context)
      : node_(node), inputs_(std::move(inputs)), context_(context), opset_(context.opset) {}

  /// The first result of another operator, with this node's attributes and the given inputs.
  Value as(std::string_view type, std::vector<Value> inputs) const;

  /// The outputs of the subgraph in an attribute.
  std::vector<Value> run(std::string_view name, const std::vector<Value>& inputs) const {
    return context_.run(*get<std::shared_ptr<Model>>(name), inputs);
  }
  /// The elements of any value, which must be known as the graph is built.
  std::vector<double> numbers_in(const Value& x) const { return context_.folder.numbers(x); }
  int input_count() const { return static_cast<int>(inputs_.size()); }

  int opset() const { return opset_; }
  std::optional<WidenedType> widened() const { return node_.widened; }
  bool has(int input) const { return input < std::ssize(inputs_) && inputs_[input].defined(); }
  const Value& operator[](int input) const;
  /// The same, for an input that must have from `least` to `most` axes.
  const Value& with_axes(int input, int least, int most = max_rank) const;
  Value optional(int input) const { return has(input) ? inputs_[input] : Value(); }
  /// At least one, with none left out.
  const std::vector<Value>& all() const;
  int output_count() const { return static_cast<int>(node_.outputs.size()); }

  /// Whether any output but the first has a name.
  bool has_later_outputs() const;

  bool has(std::string_view name) const { return node_.settings.contains(name); }
  template <typename T>
  T get(std::string_view name, const std::optional<T>& fallback = std::nullopt) const {
    const auto found = node_.settings.find(name);
    if (found == node_.settings.end() && fallback) return *fallback;
    if (found == node_.settings.end() || !std::holds_alternative<T>(found->second))
      fail("the attribute '{}' is missing, or of the wrong type", name);
    return std::get<T>(found->second);
  }
  std::int64_t integer(std::string_view name, std::optional<std::int64_t> fallback = {}) const {
    return get(name, fallback);
  }
  bool flag(std::string_view name, bool fallback = false) const {
    return integer(name, fallback) != 0;
  }
  double real(std::string_view name, double fallback) const { return get<double>(name, fallback); }
  /// The first of `choices` is the default.
  std::string choice(std::string_view name, std::initializer_list<std::string_view> choices) const;
  DType dtype(std::string_view name, std::optional<DType> fallback = {}) const;
  /// An attribute that names an axis of `rank`. The result is not negative.
  int axis(int rank, std::int64_t fallback, std::string_view name = "axis") const;

  /// The elements of an input, which must be known as the graph is built.
  Shape sizes(int input) const { return context_.folder.sizes((*this)[input]); }
  std::vector<double> numbers(int input) const { return context_.folder.numbers((*this)[input]); }
  Dim size(int input) const;
  double number(int input) const;
  /// A list that older opsets give as an attribute, and newer ones as an input.
  std::optional<Shape> listed(std::string_view name, int input = -1) const;
  std::optional<std::vector<int>> axes(int rank, int input = -1,
                                       std::string_view name = "axes") const;

 private:
  const ModelNode& node_;
  std::vector<Value> inputs_;
  Context& context_;
  int opset_;
};

int resolved_axis(const Dim& axis, int rank);
Shape sizes_between(const Value& x, int first, int last);
/// A vector, lined up with one axis of `rank`.
Value along(const Value& vector, int axis, int rank);
/// One position of an axis, which is dropped.
Value select(const Value& x, int axis, const Dim& position);
/// As a float of at least 32 bits. An integer becomes f64, since f32 would lose its last digits.
Value exactly(const Value& x);
/// In f64 if the attribute names that, and otherwise in at least f32.
Value in_precision(const Use& use, std::string_view attribute, const Value& x);

/// `size / divisor`, which must leave no remainder.
Dim share_of(const Dim& size, const Dim& divisor);

struct Results {
  Results(Value one) : values{std::move(one)} {}
  Results(std::initializer_list<Value> several) : values(several) {}
  Results(std::vector<Value> several) : values(std::move(several)) {}

  std::vector<Value> values;
};

struct Operator {
  std::string_view name;
  std::function<Results(const Use&)> translate;
  /// A limit that users should know of. The manual prints it.
  std::string_view note = {};
};

using Operators = std::vector<Operator>;

Operators elementwise_operators();
Operators reduction_operators();
Operators layout_operators();
Operators indexing_operators();
Operators product_operators();
Operators window_operators();
Operators resize_operators();
Operators normalisation_operators();
Operators attention_operators();
Operators recurrent_operators();
Operators control_operators();
Operators quantisation_operators();
Operators packed_weight_operators();

/// Each family's title, and its operators.
const std::vector<std::pair<std::string_view, Operators>>& families();
/// Null if it is not supported.
const Operator* find_operator(std::string_view name);

}  // namespace fusewright::detail::onnx
