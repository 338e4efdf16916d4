#pragma once

#include <fusewright/apply.h>
#include <fusewright/autodiff.h>
#include <fusewright/value.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "graph/primitives.h"

namespace fusewright::detail {

/// Elements `start`, `start + step`... of one axis.
struct Stride {
  int axis = 0;
  Dim start;
  std::int64_t step = 1;

  friend bool operator==(const Stride&, const Stride&) = default;
};

/// The axis of a concat, a gather, a scatter, a scan, a sort or a substitution.
struct Along {
  int axis = 0;
  /// A scan runs from the end, and a sort descends.
  bool reversed = false;
  /// A scatter's indices ascend along the axis. It may then add in a wider dtype than its own.
  bool is_sorted = false;

  friend bool operator==(const Along&, const Along&) = default;
};

/// What an index must stay below, and the operation that an error names.
struct Bound {
  std::string operation;
  Dim size;
  /// False if a negative index is out of range.
  bool from_end = true;

  friend bool operator==(const Bound&, const Bound&) = default;
};

/// Element j of window i is element `i * step + j * dilation` of the axis.
struct Window {
  int axis = 0;
  std::int64_t size = 1;
  std::int64_t step = 1;
  std::int64_t dilation = 1;

  friend bool operator==(const Window&, const Window&) = default;
};

/// By spatial axis. `padding` has the widths before and after each in turn.
struct Convolution {
  std::vector<std::int64_t> stride;
  std::vector<std::int64_t> padding;
  std::vector<std::int64_t> dilation;
  std::int64_t groups = 1;

  std::int64_t padding_before(std::size_t axis) const { return padding[2 * axis]; }
  std::int64_t padding_after(std::size_t axis) const { return padding[2 * axis + 1]; }
  std::int64_t total_padding(std::size_t axis) const {
    return padding_before(axis) + padding_after(axis);
  }

  friend bool operator==(const Convolution&, const Convolution&) = default;
};

/// The tangent of a call's result, from its arguments and theirs.
using TangentRule =
    std::function<Value(const std::vector<Value>& inputs, const std::vector<Value>& tangents)>;

/// What a marker records. Its first operand is the expansion, and the rest are the call's
/// arguments.
struct Call {
  std::string_view name = {};
  Attributes attributes = {};
  /// Replaces the derivative of the expansion, if set.
  VjpRule rule = {};
  bool elementwise = false;
  /// True if the arguments are written as one list.
  bool takes_list = false;
  /// The names of the last arguments, if attributes come before them.
  std::vector<std::string_view> keywords = {};
  /// Bit i is set if optional argument i was left out. `mark` fills this in.
  unsigned absent = 0;
  /// For a value that was assigned to a variable, the one that it replaced.
  Value replaced = {};
  /// The axes along which a `rule` that is not elementwise mixes elements, unless it may mix all.
  std::optional<std::vector<int>> mixed_axes = {};
  /// Each argument is a stack of matrices, and their leading axes broadcast. The `rule` gives
  /// gradients with the result's leading axes.
  bool takes_stacks = false;
  /// Replaces the derivative as `rule` does, but in forward mode.
  TangentRule tangent = {};
  /// The name and the attributes do not say how to repeat it, as they do not once `vmap` has added
  /// an axis.
  bool is_internal = false;
  /// Which of the operation's results it is, if that returns a list.
  std::optional<int> item = {};

  bool has_rule() const { return rule || tangent; }
};

inline constexpr std::string_view user_rule_name = "custom_vjp";
inline constexpr std::string_view user_tangent_name = "custom_jvp";
inline constexpr std::string_view stop_gradient_name = "stop_gradient";

struct Loop;

/// An input's name, a constant's value, a size, reduced or permuted axes, where a piece is placed,
/// or one of the above.
using Payload = std::variant<std::monostate, std::string, Scalar, Dim, std::vector<int>, Shape,
                             Stride, Along, Bound, Window, Convolution, std::shared_ptr<const Call>,
                             std::shared_ptr<const Loop>>;

using Label = std::shared_ptr<const std::string>;

/// Promotion and broadcasting are explicit: an elementwise node's operands all have its shape. A
/// constant has one value in every element. `broadcast` keeps the rank, and a reduction drops its
/// axes. The indices of a gather or a scatter have been through `wrap_index`, and differ from the
/// array's shape only along the axis. The operands of a `matmul` have its leading axes. Each `key`
/// node is a random number of its own. Only a plan has a `region`, whose size is its number.
/// That and a `loop` hold no value: each of their `result`s does, and its size is its position.
///
/// Three primitives work on stacks of n by n matrices, and lie only beneath markers with rules:
///
/// - `lu` factors a matrix, with its columns reordered, into a lower triangle and an upper one
/// whose
///   diagonal is ones. Two more rows follow those: the old position of each column, and -1 or 1 for
///   whether that step swapped two.
/// - `cholesky` is that lower triangle for a symmetric matrix, with nothing reordered. Its other
///   elements are unspecified, and so is all but the diagonal's sign unless it is positive
///   definite.
/// - `substitute` solves with a lower triangle, or an upper one if it is reversed.
struct Node {
  Op op = Op::input;
  DType dtype = f32;
  Shape shape = {};
  std::vector<Value> operands = {};
  Payload payload = {};
  /// A number, or a result of numbers alone. It has no axes, and is bool, i64 or f64.
  bool weak = false;
  /// The marker of an array that was made with no dtype, or of a result of such arrays and numbers.
  /// It takes the float dtype that it meets, and as a result the default one.
  bool adapts = false;
  Label label = {};
  /// `make` counts this up, so it is greater than those of the operands.
  std::uint64_t serial = 0;

  /// Throws if the value is undefined.
  static const Node& of(const Value& value);
  /// A node without a label gets that of the innermost `LabelScope`.
  static Value make(Node node);

  Kind kind() const { return primitive(op).kind; }
  const std::string& name() const { return std::get<std::string>(payload); }
  Scalar constant() const { return std::get<Scalar>(payload); }
  const Dim& size() const { return std::get<Dim>(payload); }
  const std::vector<int>& axes() const { return std::get<std::vector<int>>(payload); }
  const Stride& stride() const { return std::get<Stride>(payload); }
  const Along& along() const { return std::get<Along>(payload); }
  const Bound& bound() const { return std::get<Bound>(payload); }
  const Window& window() const { return std::get<Window>(payload); }
  const Convolution& convolution() const { return std::get<Convolution>(payload); }
  const Shape& corner() const { return std::get<Shape>(payload); }
  const Call& call() const { return *std::get<std::shared_ptr<const Call>>(payload); }
  const Loop& loop() const { return *std::get<std::shared_ptr<const Loop>>(payload); }
};

inline bool is_loop(const Node& node) { return node.op == Op::loop; }

/// Whether it stands for a graph of its own, which reads its operands from memory.
inline bool is_nested(const Node& node) { return node.op == Op::region || is_loop(node); }

inline bool is_scatter(const Node& node) {
  return node.op == Op::scatter || node.op == Op::scatter_add;
}
inline bool has_user_rule(const Node& node) {
  return node.op == Op::call &&
         (node.call().name == user_rule_name || node.call().name == user_tangent_name);
}
/// Whether a transpose moves the last axis.
bool is_transposed(Value x);

/// While it lives, this thread may make only so many nodes. A short file can ask for any number.
class NodeBudget {
 public:
  static constexpr std::int64_t most = 4'000'000;

  NodeBudget();
  NodeBudget(const NodeBudget&) = delete;
  NodeBudget& operator=(const NodeBudget&) = delete;
  ~NodeBudget();

  static bool is_open();
  static bool is_spent();
  /// Throws, and spends it, unless there is room for so many more.
  static void require(std::int64_t nodes);
};

/// Labels the nodes that this thread makes while the scope lives.
class LabelScope {
 public:
  explicit LabelScope(Label label);
  LabelScope(const LabelScope&) = delete;
  LabelScope& operator=(const LabelScope&) = delete;
  ~LabelScope();

  /// Null outside every scope.
  static Label current();

 private:
  Label label_;
  const Label* outer_;
};

Value make_input(std::string name, DType dtype, Shape shape, bool weak = false);
Value make_constant(Scalar value, DType dtype, Shape shape);
/// A node of the dtype of its first operand.
Value make_node(Op op, Shape shape, std::vector<Value> operands, Payload payload = {});
/// Marks `expansion` as the result of a call to a named operation. Arguments may be undefined.
Value mark(Call call, const std::vector<Value>& arguments, const Value& expansion);
/// The same for a call that has no attributes, and is named as a primitive is.
Value mark(Op named_as, const std::vector<Value>& arguments, const Value& expansion);
/// The same marker, but one that `adapts`.
Value adapting(const Value& marker);

std::int64_t example_bytes(const Node& node);
inline bool is_same(const Value& a, const Value& b) { return &Node::of(a) == &Node::of(b); }
inline std::string type_of(const Value& value) { return type_string(value.dtype(), value.shape()); }

}  // namespace fusewright::detail
