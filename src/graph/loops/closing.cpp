// Finds what an open loop captures, and makes a graph of the rest.

#include "graph/loops/open_loop.h"
#include "graph/node_map.h"
#include "graph/operations/promotion.h"
#include "graph/passes/simplify.h"

namespace fusewright::detail {
namespace {

/// Finds the new values that are equal and have equal derivatives, such as the broadcasts of one
/// number. Each would otherwise have a total of its own in the backward loop.
class Likenesses {
 public:
  explicit Likenesses(const OpenLoop& loop) : loop_(loop) {}

  /// The first value like this one.
  Value model_for(const Value& x) {
    const auto edges = [&](const Node& node) {
      return forms_[node].defined() || is_unique(node) ? std::span<const Value>()
                                                       : computed_from(node);
    };
    for (const Value& value : topological_order({&x, 1}, edges)) {
      if (forms_[value].defined()) continue;
      Node node = Node::of(value);
      if (is_unique(node)) {
        forms_[value] = make_input("", node.dtype, node.shape);
        continue;
      }
      node.operands = mapped(computed_from(node), [&](const Value& one) { return forms_[one]; });
      forms_[value] = simplest_(std::move(node));
    }
    const Node& node = Node::of(x);
    return models_.try_emplace({&Node::of(forms_[x]), node.weak, node.adapts}, x).first->second;
  }

 private:
  /// A gradient may be wanted for any older value.
  bool is_unique(const Node& node) const {
    return node.serial < Node::of(loop_.step).serial || node.op == Op::input || is_loop(node) ||
           (node.op == Op::call && node.call().has_rule());
  }

  const OpenLoop& loop_;
  std::function<Value(Node)> simplest_ = make_simplifier();
  NodeMap<Value> forms_;
  std::map<std::tuple<const Node*, bool, bool>, Value> models_;
};

class Closer {
 public:
  Closer(OpenLoop open, bool is_for_planning)
      : open_(std::move(open)), is_for_planning_(is_for_planning), likenesses_(open_) {
    if (!is_for_planning && !open_.is_endless()) stack_history();
    order_ = open_.walk(open_.outputs());
  }

  Value run() {
    Loop loop{open_};
    add_stand_ins(loop);
    mark_steps_work();
    mark_its_sources();
    const auto inside = [&](const Value& x) {
      return copies_[x].defined() ? copies_[x] : captured(x, loop);
    };
    for (const Value& value : order_) {
      if (!is_inside_[value] || copies_[value].defined()) continue;
      Node node = Node::of(value);
      node.operands = mapped(node.operands, inside);
      copies_[value] = Node::make(std::move(node));
    }
    loop.body.outputs = mapped(open_.outputs(), inside);
    return make_loop(std::move(loop), std::move(operands_));
  }

 private:
  void stack_history() {
    Values history = mapped(open_.state, &OpenLoop::State::current);
    if (open_.has_test()) history.push_back(open_.condition);
    for (const Value& x : history) {
      if (std::ranges::none_of(open_.stacked, [&](const Value& y) { return is_same(x, y); }))
        open_.stacked.push_back(x);
    }
  }

  void add_stand_ins(Loop& loop) {
    const auto add = [&](const Value& stand_in, const std::string& name, bool may_be_weak) {
      const Node& node = Node::of(stand_in);
      const Value& input = loop.body.inputs.emplace_back(
          make_input(name, node.dtype, node.shape, node.weak && may_be_weak));
      copies_[node] = convert_to(input, {node.dtype, node.weak});
      is_inside_[node] = true;
      most_elements_ = std::max(most_elements_, magnitude(element_count(node.shape)));
    };
    add(open_.step, "step", true);
    for (const OpenLoop::State& one : open_.state) {
      add(one.current, fmt::format("state{}", loop.state_count++), !is_for_planning_);
      operands_.push_back(one.start);
    }
    NodeMap<bool> is_used;
    for (const Value& value : order_) is_used[value] = true;
    for (const OpenLoop::Item& one : open_.items) {
      if (!is_used[one.current]) continue;
      add(one.current, fmt::format("item{}", loop.item_count++), false);
      operands_.push_back(one.array);
    }
  }

  /// All of a single step stays, since it may not be taken. So does anything else that could fail.
  void mark_steps_work() {
    const bool surely_runs =
        !open_.has_test() && open_.count.is_constant() && !is_zero(open_.count);
    for (const Value& value : order_) {
      const Node& node = Node::of(value);
      if (!open_.is_new(value) || node.kind() == Kind::leaf) continue;
      is_inside_[node] =
          open_.is_single() ||
          std::ranges::any_of(node.operands, [&](const Value& x) { return is_inside_[x]; }) ||
          (!surely_runs && may_fail(node));
    }
  }

  /// Outside, its gradient would be summed over the steps at its full size.
  bool is_wide_broadcast(const Node* node) const {
    while (node->op == Op::call || node->op == Op::reshape)
      node = &Node::of(node->operands.front());
    return node->op == Op::broadcast && magnitude(element_count(node->shape)) > most_elements_;
  }

  /// Takes in what is the same at every step, and yet is no good outside.
  void mark_its_sources() {
    for (auto value = order_.rbegin(); value != order_.rend(); ++value) {
      const Node& node = Node::of(*value);
      if (!is_inside_[node]) continue;
      for (const Value& operand : node.operands) {
        if (open_.is_new(operand) && is_wide_broadcast(&Node::of(operand)))
          is_inside_[operand] = true;
      }
      if (has_user_rule(node)) mark_expansion(node);
    }
  }

  /// A rule must see no values but its arguments being differentiated.
  void mark_expansion(const Node& marker) {
    const auto is_own = [&](const Node& node) {
      return node.serial > Node::of(open_.step).serial && node.kind() != Kind::leaf &&
             std::ranges::none_of(all_operands(marker).subspan(1),
                                  [&](const Value& x) { return &Node::of(x) == &node; });
    };
    const auto edges = [&](const Node& node) {
      return is_own(node) ? all_operands(node) : std::span<const Value>();
    };
    for (const Value& value : topological_order(computed_from(marker), edges)) {
      if (is_own(Node::of(value))) is_inside_[value] = true;
    }
  }

  Value captured(const Value& x, Loop& loop) {
    const Node& node = Node::of(x);
    const bool is_literal = node.op == Op::constant || node.op == Op::size || node.op == Op::iota;
    if (is_literal && (is_for_planning_ || open_.is_new(x))) return copies_[x] = x;
    const Value model = is_for_planning_ ? x : likenesses_.model_for(x);
    Value& input = inputs_[model];
    if (!input.defined()) {
      const std::string name = node.op == Op::input && is_identifier(node.name())
                                   ? node.name()
                                   : fmt::format("operand{}", operands_.size());
      input = loop.body.inputs.emplace_back(make_input(name, node.dtype, node.shape, node.weak));
      operands_.push_back(model);
    }
    return copies_[x] = input;
  }

  OpenLoop open_;
  bool is_for_planning_;
  Likenesses likenesses_;
  Values order_;
  Values operands_;
  /// Of any state or item.
  std::int64_t most_elements_ = 0;
  NodeMap<bool> is_inside_;
  NodeMap<Value> copies_;
  /// By captured value.
  NodeMap<Value> inputs_;
};

}  // namespace

Value OpenLoop::close() const { return Closer(*this, false).run(); }

Value OpenLoop::close_for_planning() const { return Closer(*this, true).run(); }

}  // namespace fusewright::detail
