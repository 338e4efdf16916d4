#include "graph/node.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <span>

#include "graph/shape.h"
#include "graph/size_watch.h"
#include "process/fail.h"
#include "process/interrupt.h"

namespace fusewright {
namespace detail {
namespace {

thread_local const Label* current_label = nullptr;
thread_local int budgets_open = 0;
thread_local std::int64_t nodes_made = 0;

// Freeing a node frees its operands. Queueing them keeps a long chain off the stack.
void destroy(const Node* node) {
  thread_local std::vector<const Node*>* pending = nullptr;
  if (pending != nullptr) {
    pending->push_back(node);
    return;
  }
  std::vector<const Node*> queue;
  pending = &queue;
  delete node;
  while (!queue.empty()) {
    const Node* next = queue.back();
    queue.pop_back();
    delete next;
  }
  pending = nullptr;
}

Value make_marker(std::shared_ptr<const Call> call, const std::vector<Value>& arguments,
                  const Value& expansion) {
  std::vector<Value> operands;
  operands.reserve(1 + arguments.size());
  operands.push_back(expansion);
  std::ranges::copy_if(arguments, std::back_inserter(operands), &Value::defined);
  const Node& result = Node::of(expansion);
  bool adapts = false;
  bool is_named = !is_floating(result.dtype) || call->attributes.contains("dtype") ||
                  call->replaced.defined() || call->is_internal;
  for (const Value& argument : std::span(operands).subspan(1)) {
    const Node& given = Node::of(argument);
    adapts = adapts || given.adapts;
    is_named = is_named || (is_floating(given.dtype) && !given.weak && !given.adapts);
  }
  return Node::make({.op = Op::call,
                     .dtype = result.dtype,
                     .shape = result.shape,
                     .operands = std::move(operands),
                     .payload = std::move(call),
                     .weak = result.weak,
                     .adapts = adapts && !is_named});
}

}  // namespace

const Node& Node::of(const Value& value) {
  if (!value.defined()) fail("a Value is used before anything was assigned to it");
  return *value.node_;
}

Value Node::make(Node node) {
  // A long list of operands takes the room of several nodes.
  if (budgets_open > 0) nodes_made += 1 + std::ssize(node.operands) / 16;
  NodeBudget::require(0);
  if (!node.label && current_label != nullptr) node.label = *current_label;
  static std::atomic<std::uint64_t> serials{0};
  node.serial = ++serials;
  if (node.serial % 1024 == 0) check_for_interrupt();
  Value value;
  value.node_ = std::shared_ptr<const Node>(new Node(std::move(node)), destroy);
  return value;
}

NodeBudget::NodeBudget() { ++budgets_open; }

NodeBudget::~NodeBudget() {
  if (--budgets_open == 0) nodes_made = 0;
}

void NodeBudget::require(std::int64_t nodes) {
  if (nodes_made + nodes <= most) return;
  nodes_made += nodes;
  fail("the graph has more nodes than the limit of {}", most);
}

bool NodeBudget::is_open() { return budgets_open > 0; }

bool NodeBudget::is_spent() { return nodes_made > most; }

LabelScope::LabelScope(Label label) : label_(std::move(label)), outer_(current_label) {
  if (label_) current_label = &label_;
}

LabelScope::~LabelScope() { current_label = outer_; }

Label LabelScope::current() { return current_label != nullptr ? *current_label : nullptr; }

Value make_input(std::string name, DType dtype, Shape shape, bool weak) {
  return Node::make({.op = Op::input,
                     .dtype = dtype,
                     .shape = std::move(shape),
                     .payload = std::move(name),
                     .weak = weak});
}

Value make_constant(Scalar value, DType dtype, Shape shape) {
  return Node::make(
      {.op = Op::constant, .dtype = dtype, .shape = std::move(shape), .payload = value});
}

std::int64_t example_bytes(const Node& node) {
  const SizeWatch::Pause pause;
  return element_count(node.shape).example() * size_of(node.dtype);
}

Value make_node(Op op, Shape shape, std::vector<Value> operands, Payload payload) {
  const DType dtype = operands.front().dtype();
  return Node::make({op, dtype, std::move(shape), std::move(operands), std::move(payload)});
}

Value mark(Call call, const std::vector<Value>& arguments, const Value& expansion) {
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (!arguments[i].defined()) call.absent |= 1U << i;
  }
  return make_marker(std::make_shared<const Call>(std::move(call)), arguments, expansion);
}

Value mark(Op named_as, const std::vector<Value>& arguments, const Value& expansion) {
  // Half of a graph's nodes are such markers, and a call takes as much memory as a node.
  static const auto* const calls = [] {
    auto* all = new std::array<std::shared_ptr<const Call>, op_count>;
    for (int op = 0; op < op_count; ++op)
      (*all)[op] = std::make_shared<const Call>(Call{primitive(static_cast<Op>(op)).operation});
    return all;
  }();
  return make_marker((*calls)[static_cast<int>(named_as)], arguments, expansion);
}

Value adapting(const Value& marker) {
  Node node = Node::of(marker);
  node.adapts = true;
  return Node::make(std::move(node));
}

bool is_transposed(Value x) {
  while (Node::of(x).op == Op::call) x = Value(Node::of(x).operands.front());
  return Node::of(x).op == Op::transpose && Node::of(x).axes().back() != x.ndim() - 1;
}

}  // namespace detail

using detail::Node;
using detail::Op;

Value::Value(detail::TypedScalar number)
    : Value(Node::make(
          {.op = Op::constant, .dtype = number.dtype, .payload = number.value, .weak = true})) {}

Value::Value(const Dim& size)
    : Value(size.is_constant()
                ? Value(size.value())
                : Node::make({.op = Op::size, .dtype = i64, .payload = size, .weak = true})) {}

DType Value::dtype() const { return Node::of(*this).dtype; }

const Shape& Value::shape() const { return Node::of(*this).shape; }

}  // namespace fusewright
