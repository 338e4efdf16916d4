#include <algorithm>

#include "fuser/rewrite/rewrites.h"
#include "graph/loops/loop.h"
#include "graph/operations/promotion.h"

namespace fusewright::detail {
namespace {

/// As a view, a concat reads or computes every piece for every element.
constexpr std::size_t max_pieces_in_a_view = 8;

class StoreExposer {
 public:
  StoreExposer(const Graph& graph, const Layouts& layouts, const Target& target)
      : graph_(graph),
        layouts_(layouts),
        target_(target),
        uses_(graph.size()),
        is_output_(graph.size()),
        is_costly_(graph.size()) {
    for (int input = 0; input < graph.input_count(); ++input)
      by_node_[&graph[input]] = &layouts.at(input);
    for (const int output : graph.outputs()) is_output_[holder_of(graph, output)] = true;
    for (int node = 0; node < graph.size(); ++node) {
      const Node& self = graph[node];
      const bool passes_on =
          self.op == Op::reshape || self.op == Op::transpose || is_cheap(self.op);
      is_costly_[node] = !passes_on && self.kind() >= Kind::reduction;
      for (const int operand : graph.operands(node)) {
        ++uses_[operand];
        if (passes_on && is_costly_[operand]) is_costly_[node] = true;
      }
    }
  }

  Graph run() {
    for (int input = 0; input < graph_.input_count(); ++input)
      values_.push_back(graph_.value(input));
    return rebuilt(graph_, [&](int number, Node node) {
      const Value& value = values_.emplace_back(rebuild(number, std::move(node)));
      if (const auto layout = layouts_.find(number); layout != layouts_.end())
        by_node_[&Node::of(value)] = &layout->second;
      return value;
    });
  }

 private:
  std::optional<Strided> view_of(const Value& operand) const {
    const auto layout = by_node_.find(&Node::of(array_behind(operand)));
    return strided_view(operand, layout == by_node_.end() ? nullptr : layout->second);
  }

  /// A kernel of loops takes whole arrays. Any other loop copies its first state as plain bytes.
  bool suits_loop(const Loop& loop, int position, const Value& operand) const {
    const Node& node = Node::of(operand);
    if (loop.rows) {
      const Node& array = node.op == Op::reshape ? Node::of(node.operands.front()) : node;
      return array.kind() != Kind::view && (array.weak || view_of(operand));
    }
    if (position >= loop.state_count) return true;
    const std::optional<Strided> view = view_of(operand);
    const Dim count = element_count(node.shape);
    return view && (count == 1 || reshaped_strides(*view, {count}) == Shape{1});
  }

  bool can_read(Op product, const Value& operand) const {
    const std::optional<Strided> view = view_of(operand);
    if (product == Op::region || product == Op::loop)
      return view || Node::of(array_behind(operand)).weak;
    return view && (is_generated(product, target_) || suits_library(product, *view));
  }

  Value copy_of(const Value& x) {
    Value& copy = copies_[&Node::of(x)];
    return copy.defined() ? copy : copy = make_node(Op::copy, x.shape(), {x});
  }

  /// Copying beneath a transpose or a broadcast lets a gradient's products share the copy.
  Value copied_beneath_views(const Value& x) {
    Node node = Node::of(x);
    if (node.op != Op::transpose && node.op != Op::broadcast) return copy_of(x);
    const Value beneath = node.operands.front();
    const bool adds_axes =
        Node::of(beneath).op == Op::reshape &&
        squeezed(beneath.shape()) == squeezed(Node::of(beneath).operands.front().shape());
    node.operands = {adds_axes
                         ? reshape_to(copy_of(Node::of(beneath).operands.front()), beneath.shape())
                         : copy_of(beneath)};
    return Node::make(std::move(node));
  }

  Value readable(Op product, const Value& operand) {
    if (can_read(product, operand)) return operand;
    const Value shared = copied_beneath_views(operand);
    return can_read(product, shared) ? shared : copy_of(operand);
  }

  Value rebuild(int number, Node node) {
    if (is_linear_algebra(node.op) || is_nested(node)) {
      for (int position = 0; Value & operand : node.operands) {
        operand = is_loop(node) && !suits_loop(node.loop(), position++, operand)
                      ? copy_of(operand)
                      : readable(node.op, operand);
      }
    }
    const std::vector<int>& operands = graph_.operands(number);
    if (node.op == Op::argsort)
      node.operands = {make_node(Op::copy, node.operands.front().shape(), node.operands)};
    const bool assembles =
        node.op == Op::concat &&
        (is_output_[number] || operands.size() > max_pieces_in_a_view ||
         std::ranges::count_if(operands, [&](int piece) { return is_costly_[piece]; }) > 1);
    return assembles ? make_node(Op::assemble, node.shape, places_of(number))
                     : Node::make(std::move(node));
  }

  /// The pieces of a nested concat, such as those of a pad on two axes, go straight to their
  /// places.
  std::vector<Value> places_of(int concat) const {
    std::vector<Value> places;
    std::vector<std::pair<int, Shape>> pending{{concat, Shape(graph_[concat].shape.size(), 0)}};
    while (!pending.empty()) {
      auto [node, corner] = pending.back();
      pending.pop_back();
      const int axis = graph_[node].along().axis;
      for (const int piece : graph_.operands(node)) {
        if (Node::of(values_[piece]).op == Op::concat && uses_[piece] == 1) {
          pending.emplace_back(piece, corner);
        } else {
          places.push_back(make_node(Op::place, graph_[piece].shape, {values_[piece]}, corner));
        }
        corner[axis] = corner[axis] + graph_[piece].shape[axis];
      }
    }
    return places;
  }

  const Graph& graph_;
  const Layouts& layouts_;
  const Target& target_;
  std::vector<int> uses_;
  std::vector<bool> is_output_;
  std::vector<bool> is_costly_;
  std::vector<Value> values_;
  std::unordered_map<const Node*, const Layout*> by_node_;
  std::unordered_map<const Node*, Value> copies_;
};

}  // namespace

Graph expose_stores(const Graph& graph, const Layouts& layouts, const Target& target) {
  return StoreExposer(graph, layouts, target).run();
}

}  // namespace fusewright::detail
