#include "graph/print.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_set>

#include "graph/loops/loop.h"
#include "graph/names.h"
#include "graph/node_map.h"
#include "graph/operations/axes.h"
#include "graph/operations/products.h"
#include "graph/operations/views.h"
#include "graph/scalar.h"
#include "graph/shape.h"
#include "process/fail.h"

namespace fusewright::detail {
namespace {

std::string number_string(Scalar value, DType dtype) {
  if (!is_floating(dtype)) return scalar_string(value, dtype);
  return std::isnan(value.real()) && std::signbit(value.real()) ? "-nan"
                                                                : scalar_string(value, f64);
}

struct AttributePrinter {
  std::string operator()(std::monostate /*none*/) const { return "None"; }
  std::string operator()(bool value) const { return value ? "True" : "False"; }
  std::string operator()(std::int64_t value) const { return std::to_string(value); }
  std::string operator()(double value) const {
    return number_string(Scalar::from_real(value), f64);
  }
  std::string operator()(const std::string& value) const { return fmt::format("\"{}\"", value); }
  std::string operator()(DType value) const { return std::string(name_of(value)); }
  std::string operator()(const Dim& value) const { return value.str(); }
  std::string operator()(const Shape& value) const { return shape_string(value); }
};

std::string_view symbol_of(std::string_view operation) {
  if (operation == "floor_divide") return "//";
  if (operation == "remainder") return "%";
  for (int op = 0; op < op_count; ++op) {
    const Primitive& info = primitive(static_cast<Op>(op));
    if (info.operation == operation && info.arity == 2) return info.symbol;
  }
  return {};
}

std::string call_string(const Call& call, std::vector<std::string> arguments) {
  const std::string_view symbol = symbol_of(call.name);
  if (!symbol.empty()) return fmt::format("{} {} {}", arguments[0], symbol, arguments[1]);
  for (int i = 0; (call.absent >> i) != 0; ++i) {
    if (((call.absent >> i) & 1) != 0) arguments.insert(arguments.begin() + i, "None");
  }
  if (call.takes_list) arguments = {fmt::format("[{}]", fmt::join(arguments, ", "))};
  auto named = arguments.end() - std::ssize(call.keywords);
  for (const std::string_view keyword : call.keywords)
    (named++)->insert(0, fmt::format("{}=", keyword));
  Attributes attributes = call.attributes;
  if (call.name == "full")
    arguments.insert(arguments.begin(),
                     std::visit(AttributePrinter(), attributes.extract("shape").mapped()));
  for (const auto& [name, value] : attributes)
    arguments.push_back(name + "=" + std::visit(AttributePrinter(), value));
  return fmt::format("{}({}){}", call.name, fmt::join(arguments, ", "),
                     call.item ? fmt::format("[{}]", *call.item) : "");
}

/// The call that makes a bare primitive. Gradients refer to those, inside the forward expansions.
Call call_for(const Node& node) {
  Call call{.name = primitive(node.op).operation, .takes_list = node.op == Op::concat};
  Attributes& attributes = call.attributes;
  if (node.op == Op::cast) attributes["dtype"] = node.dtype;
  if (node.op == Op::broadcast || node.op == Op::reshape) attributes["shape"] = node.shape;
  if (node.op == Op::transpose) attributes["axes"] = to_attribute(node.axes());
  if (node.op == Op::wrap_index)
    attributes = {{"size", node.bound().size},
                  {"operation", node.bound().operation},
                  {"from_end", node.bound().from_end}};
  if (const auto* window = std::get_if<Window>(&node.payload))
    attributes = {{"axis", std::int64_t{window->axis}},
                  {"size", window->size},
                  {"step", window->step},
                  {"dilation", window->dilation}};
  if (const auto* convolution = std::get_if<Convolution>(&node.payload)) {
    attributes = attributes_of(*convolution);
    if (node.op != Op::conv) attributes["shape"] = node.shape;
  }
  if (node.kind() == Kind::reduction) attributes["axis"] = to_attribute(node.axes());
  if (const auto* along = std::get_if<Along>(&node.payload)) {
    attributes["axis"] = std::int64_t{along->axis};
    if (along->reversed) attributes[node.op == Op::argsort ? "descending" : "reverse"] = true;
  }
  if (const auto* stride = std::get_if<Stride>(&node.payload)) {
    attributes = {
        {"axis", std::int64_t{stride->axis}}, {"start", stride->start}, {"step", stride->step}};
    if (const std::optional<Dim> stop = stop_of(*stride, node.shape[stride->axis]))
      attributes["stop"] = *stop;
  }
  return call;
}

/// Any text. A quote or a control character stands between the strings, as its number.
std::string name_string(std::string_view name) {
  std::string text = "\"";
  for (const unsigned char letter : name)
    text += letter < ' ' || letter == '"' || letter == '\x7f'
                ? fmt::format("\" {} \"", int{letter})
                : std::string(1, static_cast<char>(letter));
  return text + '"';
}

std::string also_named(const std::string& identifier, std::vector<std::string> names) {
  if (names == std::vector{identifier}) return "";
  std::ranges::transform(names, names.begin(), name_string);
  return fmt::format(" as {}", fmt::join(names, ", "));
}

std::string declaration(const std::string& name, const Value& input,
                        const StateDeclaration& state) {
  return fmt::format("{} {}: {}{}\n", state.is_parameter ? "param" : "buffer", name, type_of(input),
                     also_named(name, state.keys));
}

class Printer {
 public:
  Printer(const Trace& trace, std::vector<Call>* rules) : trace_(trace), rules_(rules) {
    find_number_arguments(trace.outputs);
  }

  std::string print(const std::vector<StateDeclaration>& state, const std::vector<int>& updated) {
    const std::span variables = std::span(trace_.inputs).last(state.size());
    const std::size_t result_count = trace_.outputs.size() - updated.size();
    for (const Value& input : trace_.inputs) {
      for (const Dim& dim : input.shape()) {
        for (const std::string& name : dim.names()) names_.reserve(name);
      }
    }
    for (const Value& input : trace_.inputs) {
      const std::string name = names_.take(Node::of(input).name());
      const auto position = &input - variables.data();
      text_ += position >= 0 ? declaration(name, input, state[position])
                             : fmt::format("input {}: {}{}\n", name, type_of(input),
                                           alias_of(Node::of(input).name()));
      spellings_[&Node::of(input)] = name;
    }
    std::vector<std::string> output_names;
    for (std::size_t i = 0; i < result_count; ++i) {
      const Node& node = Node::of(trace_.outputs[i]);
      const bool is_the_input = node.op == Op::input && node.name() == trace_.output_names[i];
      output_names.push_back(is_the_input ? node.name() : names_.take(trace_.output_names[i]));
      wanted_.emplace(&node, output_names.back());
    }
    spell_all(trace_.outputs);
    for (std::size_t i = 0; i < output_names.size(); ++i) {
      const std::string& spelling = spellings_.at(&Node::of(trace_.outputs[i]));
      if (spelling != output_names[i]) text_ += fmt::format("{} = {}\n", output_names[i], spelling);
    }
    for (std::size_t i = 0; i < updated.size(); ++i)
      text_ += fmt::format("assign {} = {}\n", spellings_.at(&Node::of(variables[updated[i]])),
                           spellings_.at(&Node::of(trace_.outputs[result_count + i])));
    for (std::size_t i = 0; i < result_count; ++i)
      output_names[i] += alias_of(trace_.output_names[i]);
    return text_ + fmt::format("output {}\n", fmt::join(output_names, ", "));
  }

 private:
  std::string alias_of(const std::string& identifier) const {
    return also_named(identifier, {trace_.public_name(identifier)});
  }

  void find_number_arguments(const Values& outputs, const std::set<const Node*>& captured = {}) {
    for (const Value& value : topological_order(outputs, all_operands)) {
      const Node& node = Node::of(value);
      if (is_loop(node)) study(node);
      // Read back, an array that names its dtype would not adapt, and an item would not be weak.
      const bool is_source = node.adapts
                                 ? node.call().attributes.contains("dtype")
                                 : (node.op == Op::input && !captured.contains(&node)) ||
                                       node.op == Op::result ||
                                       (node.op == Op::cast && !Node::of(node.operands[0]).weak);
      if ((node.weak || node.adapts) && (is_source || takes_number_argument(node)))
        number_arguments_.insert(&node);
    }
  }

  /// Finds the operands that the text of a loop will name.
  void study(const Node& node) {
    const Loop& loop = node.loop();
    std::set<const Node*> captured;
    for (int i = loop.first_captured(); i < std::ssize(node.operands); ++i) {
      const Node& input = Node::of(loop.body.inputs[1 + i]);
      captured.insert(&input);
      if (number_arguments_.contains(&Node::of(node.operands[i]))) number_arguments_.insert(&input);
    }
    find_number_arguments(loop.body.outputs, captured);
    NodeMap<bool> is_named;
    for (const Value& value : printed_order(loop.body.outputs)) is_named[value] = true;
    Values& named = loop_operands_[&node] = {node.operands.begin(),
                                             node.operands.begin() + loop.first_captured()};
    for (int i = loop.first_captured(); i < std::ssize(node.operands); ++i) {
      if (is_named[loop.body.inputs[1 + i]]) named.push_back(node.operands[i]);
    }
  }

  Values printed_order(const Values& outputs) const {
    return topological_order(outputs, [this](const Node& node) { return printed_operands(node); });
  }

  void spell_all(const Values& outputs) {
    const Values order = printed_order(outputs);
    std::map<const Node*, std::multimap<std::int64_t, const Node*>> results;
    for (const Value& value : order) {
      const Node& node = Node::of(value);
      if (node.op == Op::result)
        results[&Node::of(node.operands.front())].emplace(node.size().value(), &node);
    }
    for (const Value& value : order) {
      const Node& node = Node::of(value);
      if (is_loop(node)) {
        print_loop(node, results[&node]);
      } else if (node.op != Op::input && node.op != Op::result) {
        spellings_[&node] = spell(node);
      }
    }
  }

  /// As a function and a call of `loop`, without the stacks that nothing reads.
  void print_loop(const Node& node, const std::multimap<std::int64_t, const Node*>& results) {
    const Loop& loop = node.loop();
    const auto listed = [&](std::span<const Value> values) {
      return fmt::to_string(fmt::join(
          mapped(values, [&](const Value& x) { return spellings_.at(&Node::of(x)); }), ", "));
    };
    for (int i = 0; i < std::ssize(loop.body.inputs); ++i) {
      const Node& input = Node::of(loop.body.inputs[i]);
      if (i <= loop.first_captured()) {
        spellings_[&input] =
            names_.numbered(i == 0 ? "i" : (i <= loop.state_count ? "state" : "item"));
      } else if (const Node& operand = Node::of(node.operands[i - 1]);
                 spellings_.contains(&operand)) {
        spellings_[&input] = spellings_.at(&operand);
        if (sizes_.contains(&operand)) sizes_[&input] = sizes_.at(&operand);
      }
    }
    Values returned;
    std::vector<std::string> names;
    for (int position = 0; position < loop.result_count(); ++position) {
      if (position >= loop.state_count && !results.contains(position)) continue;
      returned.push_back(loop.body.outputs[position]);
      names.push_back(names_.numbered("t"));
      for (auto [use, end] = results.equal_range(position); use != end; ++use)
        spellings_[use->second] = names.back();
    }
    if (loop.has_test()) returned.push_back(loop.body.outputs.back());

    const std::string step = names_.numbered("step");
    add_line(fmt::format("def {}({}):", step,
                         listed(std::span(loop.body.inputs).first(1 + loop.first_captured()))));
    ++depth_;
    const auto outside = std::exchange(wanted_, {});
    spell_all(returned);
    wanted_ = outside;
    add_line("return " + listed(returned));
    --depth_;
    const std::span<const Value> operands = node.operands;
    constexpr std::array tests{"", ", test=\"stops\"", ", test=\"skips\""};
    add_line(fmt::format(
        "{} = loop({}, [{}], [{}], {}{}{}{})", fmt::join(names, ", "), step,
        listed(operands.first(loop.state_count)),
        listed(operands.subspan(loop.state_count, loop.item_count)),
        loop.is_endless() ? "None" : loop.count.str(), loop.is_reversed ? ", reverse=True" : "",
        tests[static_cast<int>(loop.test)], loop.is_checkpoint ? ", checkpoint=True" : ""));
  }

  void add_line(const std::string& line) { text_ += std::string(4 * depth_, ' ') + line + "\n"; }

  bool takes_number_argument(const Node& node) const {
    return std::ranges::any_of(node.operands, [&](const Value& operand) {
      return number_arguments_.contains(&Node::of(operand));
    });
  }

  /// A file's inputs are never weak, so a call on a number argument is spelt out with its casts.
  bool is_spelt_out(const Node& node) const {
    if (node.op != Op::call || has_user_rule(node)) return false;
    return node.call().is_internal || (!node.call().rule && takes_number_argument(node));
  }

  std::span<const Value> printed_operands(const Node& node) const {
    if (has_user_rule(node)) return all_operands(node);
    if (is_loop(node)) return loop_operands_.at(&node);
    return node.op != Op::call || is_spelt_out(node) ? computed_from(node)
                                                     : all_operands(node).subspan(1);
  }

  /// The reader takes arithmetic on sizes and integers as one size, so it is written that way too.
  std::optional<Dim> as_size(const Node& node) const {
    if (node.op == Op::size) return node.size();
    if (!node.weak || node.dtype != i64) return std::nullopt;
    if (node.op == Op::constant) return node.constant().bits;
    if (node.op != Op::call || node.operands.size() != 3) return std::nullopt;
    const auto a = sizes_.find(&Node::of(node.operands[1]));
    const auto b = sizes_.find(&Node::of(node.operands[2]));
    if (a == sizes_.end() || b == sizes_.end() ||
        (a->second.is_constant() && b->second.is_constant()))
      return std::nullopt;
    const std::string_view name = node.call().name;
    if (name == "add") return a->second + b->second;
    if (name == "subtract") return a->second - b->second;
    return name == "multiply" ? std::optional(a->second * b->second) : std::nullopt;
  }

  std::string spell(const Node& node) {
    if (const std::optional<Dim> size = as_size(node)) {
      sizes_[&node] = *size;
      return size->is_constant() || sole_name(*size) ? size->str() : "(" + size->str() + ")";
    }
    if (node.op == Op::constant) {
      const std::string number = number_string(node.constant(), node.dtype);
      return node.weak ? number
                       : define(node, call_string(
                                          {"full", {{"shape", node.shape}, {"dtype", node.dtype}}},
                                          {number}));
    }
    std::vector<std::string> arguments = mapped(printed_operands(node), [&](const Value& operand) {
      return spellings_.at(&Node::of(operand));
    });
    if (is_spelt_out(node)) return arguments.front();
    if (has_user_rule(node)) {
      if (rules_ == nullptr)
        fail(
            "a graph file cannot hold a {}, whose derivative is code; take the gradient before "
            "saving",
            node.call().name);
      rules_->push_back(node.call());
      return define(node, fmt::format("{}({}, {})", user_rule_name, rules_->size() - 1,
                                      fmt::join(arguments, ", ")));
    }
    return define(node, call_string(node.op == Op::call ? node.call() : call_for(node), arguments));
  }

  std::string define(const Node& node, const std::string& expression) {
    const auto wanted = wanted_.find(&node);
    std::string name = wanted != wanted_.end() ? wanted->second : names_.numbered("t");
    add_line(fmt::format("{} = {}", name, expression));
    return name;
  }

  const Trace& trace_;
  std::vector<Call>* rules_;
  std::unordered_set<const Node*> number_arguments_;
  std::unordered_map<const Node*, std::string> wanted_;
  std::unordered_map<const Node*, std::string> spellings_;
  std::unordered_map<const Node*, Dim> sizes_;
  std::unordered_map<const Node*, Values> loop_operands_;
  UniqueNames names_;
  std::size_t depth_ = 0;
  std::string text_;
};

}  // namespace

std::string print_graph(const Trace& trace, const std::vector<StateDeclaration>& state,
                        const std::vector<int>& updated, std::vector<Call>* rules) {
  return Printer(trace, rules).print(state, updated);
}

bool is_reserved_word(std::string_view name) {
  constexpr std::array words{"inf", "nan", "True", "False", "None",
                             "and", "or",  "not",  "if",    "else"};
  return std::ranges::find(words, name) != words.end();
}

}  // namespace fusewright::detail
