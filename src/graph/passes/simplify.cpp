#include "graph/passes/simplify.h"

#include <algorithm>
#include <optional>
#include <unordered_set>

#include "graph/evaluate.h"
#include "graph/shape.h"
#include "graph/size_watch.h"

namespace fusewright::detail {
namespace {

struct StructuralHash {
  std::size_t operator()(const Value& value) const {
    const Node& node = Node::of(value);
    std::size_t hash =
        static_cast<std::size_t>(node.op) * 16 + static_cast<std::size_t>(node.dtype);
    const auto mix = [&](std::size_t word) {
      hash = (hash ^ (hash >> 29) ^ word) * 0x9e3779b97f4a7c15;
    };
    for (const Value& operand : node.operands) mix(std::hash<const Node*>()(&Node::of(operand)));
    for (const Dim& dim : node.shape) mix(dim.example());
    if (node.op == Op::constant) mix(node.constant().bits);
    if (node.op == Op::size) mix(node.size().example());
    // Keys are all alike, and none equals another.
    if (node.op == Op::key) mix(node.serial);
    if (const auto* stride = std::get_if<Stride>(&node.payload)) mix(stride->start.example());
    return hash;
  }
};

struct StructuralEqual {
  bool operator()(const Value& left, const Value& right) const {
    const Node& a = Node::of(left);
    const Node& b = Node::of(right);
    return a.op == b.op && a.dtype == b.dtype && a.shape == b.shape && a.payload == b.payload &&
           std::ranges::equal(a.operands, b.operands, is_same) && (a.op != Op::key || &a == &b);
  }
};

bool is_op(const Value& value, Op op) { return Node::of(value).op == op; }
const Value& first_operand(const Value& value) { return Node::of(value).operands.front(); }

bool is_empty(const Shape& shape) { return element_count(shape) == 0; }
bool is_at_most_one(const Dim& size) { return size == 0 || size == 1; }

/// Compares bits, so 0.0 is not -0.0.
bool is_constant(const Value& value, double number) {
  return is_op(value, Op::constant) &&
         Node::of(value).constant() == scalar_of(number, value.dtype());
}

bool is_negation(const Value& a, const Value& b) {
  return is_op(a, Op::bit_not) && is_same(first_operand(a), b);
}

bool repeats_along(const Value& x, int axis) {
  return is_op(x, Op::broadcast) && first_operand(x).shape()[axis] == 1;
}

bool is_in_memory(const Value& x) {
  const Value& whole = is_op(x, Op::reshape) ? first_operand(x) : x;
  return is_op(whole, Op::input) || is_product(Node::of(whole).op);
}

/// How many stored arrays `x` is a short, cheap function of, apart from values that repeat along
/// the axis.
std::optional<int> inputs_behind(const Value& x, int axis, int depth = 0) {
  constexpr int max_depth = 4;
  if (is_in_memory(x)) return 1;
  if (is_op(x, Op::constant) || repeats_along(x, axis)) return 0;
  if (depth == max_depth || !is_cheap(Node::of(x).op)) return std::nullopt;
  int total = 0;
  for (const Value& operand : Node::of(x).operands) {
    const std::optional<int> count = inputs_behind(operand, axis, depth + 1);
    if (!count) return std::nullopt;
    total += *count;
  }
  return total;
}

class Simplifier {
 public:
  /// The simplest value that equals `node`, whose operands are already simplified.
  Value add(Node node) {
    node.weak = false;
    if (std::optional<Value> simpler = rewrite(node)) return *simpler;
    return *known_.insert(Node::make(std::move(node))).first;
  }

 private:
  using Rewritten = std::optional<Value>;
  /// Those of a concat with their starts, by the example of that.
  using Pieces = std::unordered_multimap<std::int64_t, std::pair<Dim, Value>>;

  Value like(const Node& node, Op op, std::vector<Value> operands, Payload payload = {}) {
    return add({.op = op,
                .dtype = node.dtype,
                .shape = node.shape,
                .operands = std::move(operands),
                .payload = std::move(payload),
                .label = node.label});
  }

  Value constant(const Node& node, Scalar value) {
    return add({.op = Op::constant, .dtype = node.dtype, .shape = node.shape, .payload = value});
  }

  Rewritten rewrite(const Node& node) {
    if (node.op == Op::size && node.size().is_constant())
      return constant(node, {node.size().value()});
    if (node.op == Op::iota && is_at_most_one(node.shape.front())) return constant(node, {});
    if (node.kind() == Kind::leaf || is_nested(node)) return std::nullopt;
    if (node.op == Op::call) return node.operands.front();
    if (is_empty(node.shape)) return constant(node, {});
    if (node.kind() == Kind::elementwise) {
      Rewritten folded = fold(node);
      return folded ? folded : rewrite_elementwise(node);
    }
    if (is_product(node.op)) {
      const auto has_nothing = [](const Value& operand) { return is_empty(operand.shape()); };
      return std::ranges::any_of(node.operands, has_nothing) ? Rewritten(constant(node, {}))
                                                             : std::nullopt;
    }
    return node.kind() == Kind::view ? rewrite_view(node) : drop_trivial_axis(node);
  }

  Rewritten rewrite_view(const Node& node) {
    const Value& x = node.operands.front();
    if (node.op == Op::gather) return rewrite_gather(node);
    if (node.op == Op::concat) return rewrite_concat(node);
    if (is_op(x, Op::constant)) return constant(node, Node::of(x).constant());
    if (node.op == Op::slice) return rewrite_slice(node);
    if (node.op == Op::windows) return std::nullopt;
    if (node.op == Op::transpose) return rewrite_transpose(node);
    if (node.shape == x.shape()) return x;
    if (is_op(x, node.op)) return like(node, node.op, {first_operand(x)});
    return std::nullopt;
  }

  /// Picking one element of each row before computing it lets it share the kernel of the row's
  /// sums.
  Rewritten rewrite_gather(const Node& node) {
    const Value& x = node.operands.front();
    const int axis = node.along().axis;
    // Some array must still be gathered, so that the index is checked.
    if (node.shape[axis] != 1 || is_in_memory(x) || inputs_behind(x, axis).value_or(0) == 0)
      return std::nullopt;
    return picked(x, node);
  }

  Value picked(const Value& x, const Node& gather) {
    Node node = Node::of(x);
    node.shape = gather.shape;
    if (is_in_memory(x)) return like(node, Op::gather, {x, gather.operands.back()}, gather.payload);
    if (node.kind() == Kind::elementwise) {
      for (Value& operand : node.operands) operand = picked(operand, gather);
    }
    return add(std::move(node));
  }

  Rewritten rewrite_concat(const Node& node) {
    std::vector<Value> pieces = node.operands;
    std::erase_if(pieces, [](const Value& piece) { return is_empty(piece.shape()); });
    if (pieces.size() == 1) return pieces.front();
    if (pieces.size() == node.operands.size()) return std::nullopt;
    return like(node, Op::concat, std::move(pieces), node.payload);
  }

  Rewritten rewrite_slice(const Node& node) {
    const Value& x = node.operands.front();
    const Node& whole = Node::of(x);
    const auto& [axis, start, step] = node.stride();
    if (step != 1 && node.shape[axis] != 1) return std::nullopt;
    if (node.shape == x.shape()) return x;
    // Sorting only the first few is quicker.
    if (whole.op == Op::argsort && whole.along().axis == axis && start == 0)
      return like(node, Op::argsort, whole.operands, whole.payload);
    if (whole.op != Op::concat || whole.along().axis != axis) return std::nullopt;
    const auto [first, last] = pieces_of(whole).equal_range(start.example());
    for (auto piece = first; piece != last; ++piece) {
      const auto& [position, value] = piece->second;
      if (position == start && value.shape() == node.shape) return value;
    }
    return std::nullopt;
  }

  const Pieces& pieces_of(const Node& concat) {
    Pieces& pieces = pieces_[&concat];
    if (!pieces.empty()) return pieces;
    Dim position = 0;
    for (const Value& piece : concat.operands) {
      pieces.emplace(position.example(), std::pair(position, piece));
      position = position + piece.shape()[concat.along().axis];
    }
    return pieces;
  }

  Rewritten rewrite_transpose(const Node& node) {
    const Value& x = node.operands.front();
    std::vector<int> order = node.axes();
    if (is_op(x, Op::transpose)) {
      for (int& axis : order) axis = Node::of(x).axes()[axis];
      return like(node, Op::transpose, {first_operand(x)}, order);
    }
    std::erase_if(order, [&](int axis) { return x.shape()[axis] == 1; });
    return std::ranges::is_sorted(order) ? Rewritten(like(node, Op::reshape, {x})) : std::nullopt;
  }

  /// For a reduction, a scan, a scatter or a sort that has at most one element to work on.
  Rewritten drop_trivial_axis(const Node& node) {
    const Value& x = node.operands.back();
    if (node.kind() == Kind::reduction) {
      if (is_empty(x.shape())) return constant(node, identity_of(combiner_of(node.op), node.dtype));
      if (element_count(node.shape) == element_count(x.shape()))
        return like(node, Op::reshape, {x});
      if (node.op == Op::any) return any_of_repeats(node, x);
    } else if (node.kind() == Kind::scan || node.op == Op::argsort) {
      if (x.shape()[node.along().axis] == 1) return node.op == Op::argsort ? constant(node, {}) : x;
    } else if (is_empty(x.shape())) {
      return node.operands.front();
    }
    return std::nullopt;
  }

  /// Masks are often broadcasts. A named axis may be empty, and so stays.
  Rewritten any_of_repeats(const Node& node, const Value& x) {
    const auto is_fixed = [&](int axis) { return x.shape()[axis].is_constant(); };
    if (is_constant(x, 0) || (is_op(x, Op::constant) && std::ranges::all_of(node.axes(), is_fixed)))
      return constant(node, Node::of(x).constant());
    if (!is_op(x, Op::broadcast) || !std::ranges::all_of(node.axes(), is_fixed))
      return std::nullopt;
    Node narrow = node;
    narrow.operands = {first_operand(x)};
    narrow.shape = without_axes(first_operand(x).shape(), node.axes());
    return like(node, Op::broadcast, {add(std::move(narrow))});
  }

  Rewritten fold(const Node& node) {
    if (node.op == Op::wrap_index || (!primitive(node.op).exact && is_floating(node.dtype)))
      return std::nullopt;
    std::vector<Scalar> operands;
    for (const Value& operand : node.operands) {
      if (!is_op(operand, Op::constant)) return std::nullopt;
      operands.push_back(Node::of(operand).constant());
    }
    return constant(node, evaluate(node.op, operands, node.operands.back().dtype(), node.dtype));
  }

  Rewritten rewrite_elementwise(const Node& node) {
    const Value& a = node.operands.front();
    const Value& b = node.operands.back();
    switch (node.op) {
      case Op::cast:
        if (a.dtype() == node.dtype) return a;
        break;
      case Op::neg:
      case Op::bit_not:
        if (is_op(a, node.op)) return first_operand(a);
        break;
      case Op::abs:
        if (is_op(a, Op::neg) && is_floating(node.dtype))
          return like(node, Op::abs, {first_operand(a)});
        break;
      case Op::add:
        // Adding +0.0 would turn -0.0 into +0.0.
        return drop_identity(a, b, -0.0);
      case Op::mul:
        return drop_identity(a, b, 1);
      case Op::sub:
      case Op::div:
        if (is_constant(b, node.op == Op::sub ? 0 : 1)) return a;
        break;
      case Op::bit_and:
      case Op::bit_or:
        if (node.dtype == bool_) return rewrite_logic(node, a, b);
        break;
      case Op::where:
        return rewrite_where(node);
      case Op::pow:
        return rewrite_power(node, a, b);
      default:
        break;
    }
    return std::nullopt;
  }

  static Rewritten drop_identity(const Value& a, const Value& b, double identity) {
    if (is_constant(b, identity)) return a;
    if (is_constant(a, identity)) return b;
    return std::nullopt;
  }

  Rewritten rewrite_logic(const Node& node, const Value& a, const Value& b) {
    const int absorbing = node.op == Op::bit_or ? 1 : 0;
    if (is_same(a, b)) return a;
    if (is_constant(a, absorbing) || is_constant(b, absorbing) || is_negation(a, b) ||
        is_negation(b, a)) {
      return constant(node, {absorbing});
    }
    return drop_identity(a, b, 1 - absorbing);
  }

  Rewritten rewrite_where(const Node& node) {
    const Value& condition = node.operands[0];
    const Value& a = node.operands[1];
    const Value& b = node.operands[2];
    if (is_constant(condition, 1) || is_same(a, b)) return a;
    if (is_constant(condition, 0)) return b;
    if (is_op(condition, Op::bit_not))
      return like(node, Op::where, {first_operand(condition), b, a});
    return std::nullopt;
  }

  Rewritten rewrite_power(const Node& node, const Value& x, const Value& exponent) {
    if (is_constant(exponent, 0)) return constant(node, scalar_of(1, node.dtype));
    if (is_constant(exponent, 1)) return x;
    if (is_constant(exponent, 2)) return like(node, Op::mul, {x, x});
    if (is_floating(node.dtype) && is_constant(exponent, -1)) {
      return like(node, Op::div, {constant(node, Scalar::from_real(1)), x});
    }
    // A second multiplication would round a half-precision result twice.
    if (is_half(node.dtype) || !(is_constant(exponent, 3) || is_constant(exponent, 4)))
      return std::nullopt;
    const Value square = like(node, Op::mul, {x, x});
    return like(node, Op::mul, {square, is_constant(exponent, 3) ? x : square});
  }

  std::unordered_set<Value, StructuralHash, StructuralEqual> known_;
  std::unordered_map<const Node*, Pieces> pieces_;
};

}  // namespace

std::function<Value(Node)> make_simplifier() {
  return [simplifier = Simplifier()](Node node) mutable {
    // Loops are simplified while they are traced.
    const SizeWatch::Pause pause;
    return simplifier.add(std::move(node));
  };
}

Graph simplify(const Graph& graph) {
  const std::function<Value(Node)> simplified = make_simplifier();
  return rebuilt(graph, [&](int /*number*/, Node node) { return simplified(std::move(node)); });
}

Graph with_own_outputs(const Graph& graph) {
  std::unordered_set<const Node*> taken;
  const auto same = [&](int number, const Node& /*node*/) { return graph.value(number); };
  return rebuilt(graph, same, [&](const Value& output) {
    const Node& source = Node::of(is_op(output, Op::reshape) ? first_operand(output) : output);
    const bool is_written =
        source.op == Op::concat || (source.kind() != Kind::leaf && source.kind() != Kind::view);
    if (is_written && taken.insert(&source).second) return output;
    return Node::make({.op = Op::copy,
                       .dtype = output.dtype(),
                       .shape = output.shape(),
                       .operands = {output},
                       .label = source.label});
  });
}

}  // namespace fusewright::detail
