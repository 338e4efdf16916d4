#include "io/text/evaluator.h"

#include <fusewright/autodiff.h>
#include <fusewright/ops.h>

#include <array>
#include <charconv>
#include <limits>

#include "graph/operations/promotion.h"
#include "graph/shape.h"
#include "io/text/functions.h"
#include "ops/subscripts.h"
#include "process/fail.h"

namespace fusewright::detail {
namespace {

using Form = Expression::Form;

/// Gives an error from building a node the place of the expression that asked for it.
template <typename Build>
auto at(const Expression& place, Build build) {
  try {
    return build();
  } catch (const Error& error) {
    throw Mistake{place.position, error.what()};
  }
}

bool is_name(const Expression& expression, std::string_view name) {
  return expression.form == Form::name && expression.text == name;
}

std::string_view operation_for(std::string_view symbol) {
  constexpr auto others =
      std::to_array<std::pair<std::string_view, std::string_view>>({{"//", "floor_divide"},
                                                                    {"%", "remainder"},
                                                                    {"**", "pow"},
                                                                    {"@", "matmul"},
                                                                    {"and", "logical_and"},
                                                                    {"or", "logical_or"}});
  for (const auto& [other, operation] : others) {
    if (other == symbol) return operation;
  }
  for (int op = 0; op < op_count; ++op) {
    const Primitive& info = primitive(static_cast<Op>(op));
    if (info.symbol == symbol && info.arity == 2) return info.operation;
  }
  internal_error("an operator has no operation");
}

bool compares(std::string_view symbol) {
  return symbol.find_first_of("<>=") != std::string_view::npos;
}

/// A number, with any signs, or one of the constants that have names.
std::optional<Attribute> literal(const Expression& expression) {
  if (expression.form == Form::number) return parse_number(expression);
  if (is_name(expression, "inf")) return std::numeric_limits<double>::infinity();
  if (is_name(expression, "nan")) return std::numeric_limits<double>::quiet_NaN();
  if (is_name(expression, "True") || is_name(expression, "False")) return expression.text == "True";
  if (expression.form != Form::prefix || (expression.text != "-" && expression.text != "+"))
    return std::nullopt;
  const Expression& operand = expression.children.front();
  if (expression.text == "+") return literal(operand);
  if (operand.form == Form::number && operand.text == "9223372036854775808")
    return std::numeric_limits<std::int64_t>::min();
  const Attribute inner = literal(operand).value_or(Attribute());
  if (const auto* real = std::get_if<double>(&inner)) return -*real;
  if (const auto* integer = std::get_if<std::int64_t>(&inner))
    return static_cast<std::int64_t>(0 - static_cast<std::uint64_t>(*integer));
  return std::nullopt;
}

}  // namespace

Attribute parse_number(const Expression& number) {
  std::string digits(number.text);
  std::erase(digits, '_');
  const bool is_hex = digits.starts_with("0x") || digits.starts_with("0X");
  const char* end = digits.data() + digits.size();
  std::int64_t integer = 0;
  double real = 0;
  const bool is_integer = is_hex || digits.find_first_of(".eE") == std::string::npos;
  const auto [stop, error] =
      is_integer ? std::from_chars(digits.data() + (is_hex ? 2 : 0), end, integer, is_hex ? 16 : 10)
                 : std::from_chars(digits.data(), end, real);
  if (stop != end || error == std::errc::invalid_argument)
    throw Mistake{number.position, fmt::format("'{}' is not a number", number.text)};
  if (error != std::errc())
    throw Mistake{number.position, fmt::format("{} is outside the range of {}", number.text,
                                               is_integer ? "i64" : "f64")};
  return is_integer ? Attribute(integer) : Attribute(real);
}

bool Evaluator::has_rule(const Expression& call) const {
  return call.text == user_rule_name && !retype.rules.empty();
}

bool Evaluator::calls_function(const Expression& call) const {
  return call.form == Form::call && (functions.contains(call.text) || is_control_flow(call.text));
}

bool Evaluator::is_list(const Expression& expression) const {
  return expression.form == Form::list || calls_function(expression) ||
         (expression.form == Form::call && expression.text != "grad" &&
          expression.text != user_rule_name && operation_named(expression.text).returns_list);
}

void Evaluator::find_unknown_operations(const Expression& expression,
                                        const std::set<std::string, std::less<>>& more_functions,
                                        std::vector<Mistake>& mistakes) const {
  if (expression.form == Form::call && expression.text != "grad" && !has_rule(expression) &&
      !calls_function(expression) && !more_functions.contains(expression.text)) {
    try {
      operation_named(expression.text);
    } catch (const Error& error) {
      mistakes.push_back({expression.position, error.what()});
    }
  }
  for (const Expression& child : expression.children)
    find_unknown_operations(child, more_functions, mistakes);
}

std::optional<Dim> Evaluator::size(const Expression& expression) const {
  if (expression.form == Form::name && sizes.contains(expression.text))
    return Dim::named(std::string(expression.text));
  if (const std::optional<Attribute> number = literal(expression)) {
    const auto* integer = std::get_if<std::int64_t>(&*number);
    return integer != nullptr ? std::optional<Dim>(*integer) : std::nullopt;
  }
  const bool negates = expression.form == Form::prefix && expression.text == "-";
  if (!negates && expression.form != Form::chain) return std::nullopt;
  const auto is_polynomial = [](const Expression& step) {
    return step.text == "+" || step.text == "-" || step.text == "*";
  };
  if (!std::all_of(expression.children.begin() + 1, expression.children.end(), is_polynomial))
    return std::nullopt;
  const std::optional<Dim> first = size(expression.children.front());
  if (!first) return std::nullopt;
  Dim total = at(expression, [&] { return *first * (negates ? -1 : 1); });
  for (const Expression& step : std::span(expression.children).subspan(1)) {
    const std::optional<Dim> operand = size(step.children.front());
    if (!operand) return std::nullopt;
    total = at(step, [&] {
      return step.text == "*" ? total * *operand : total + *operand * (step.text == "-" ? -1 : 1);
    });
  }
  return total;
}

Dim Evaluator::required_size(const Expression& expression) const {
  if (const std::optional<Dim> found = size(expression)) return *found;
  throw Mistake{expression.position, "expected an integer, or a size that an input names"};
}

std::optional<Dim> Evaluator::optional_size(const Expression& expression) const {
  return is_name(expression, "None") ? std::nullopt : std::optional(required_size(expression));
}

Attribute Evaluator::attribute(const Expression& expression) const {
  if (const std::optional<Attribute> number = literal(expression)) return *number;
  if (const std::optional<Dim> dim = size(expression))
    return dim->is_constant() ? Attribute(dim->value()) : Attribute(*dim);
  if (is_name(expression, "None")) return {};
  if (expression.form == Form::string) return std::string(expression.text);
  if (expression.form == Form::list) {
    Shape shape;
    // Nested lists, such as pairs of widths, are read as one.
    for (const Expression& item : expression.children) {
      const Shape part =
          item.form == Form::list ? std::get<Shape>(attribute(item)) : Shape{required_size(item)};
      shape.insert(shape.end(), part.begin(), part.end());
    }
    return shape;
  }
  if (expression.form != Form::name)
    throw Mistake{expression.position, "this argument must be a constant"};
  if (const std::optional<DType> dtype = dtype_named(expression.text)) return retype(*dtype);
  throw Mistake{
      expression.position,
      fmt::format(
          "'{}' is not a constant, a size or a dtype (bool u8 i8 i16 i32 i64 f16 bf16 f32 f64)",
          expression.text)};
}

Value Evaluator::value(const Expression& expression) {
  return at(expression, [&] { return evaluate(expression); });
}

Value Evaluator::evaluate(const Expression& expression) {
  if (const std::optional<Attribute> number = literal(expression)) {
    if (const auto* real = std::get_if<double>(&*number)) return *real;
    if (const auto* truth = std::get_if<bool>(&*number)) return *truth;
    return std::get<std::int64_t>(*number);
  }
  if (const std::optional<Dim> dim = size(expression); dim && !dim->is_constant())
    return Value(*dim);
  if (is_list(expression)) {
    if (calls_function(expression)) {
      if (const std::vector<Value> results = list(expression); results.size() == 1)
        return results[0];
    }
    fail("expected one value, not several; pick one with [0], or name them all with 'a, b = ...'");
  }
  // clang-format off
  switch (expression.form) {
    case Form::name: return name(expression);
    case Form::prefix: return prefix(expression);
    case Form::chain: return chain(expression);
    case Form::subscript: return subscript(expression);
    case Form::update: return update(expression);
    case Form::call: return expression.text == "grad" ? gradient(expression) : call(expression).front();
    default: fail("expected a tensor or a number");
  }
  // clang-format on
}

std::vector<Value> Evaluator::list(const Expression& expression) {
  if (!is_list(expression))
    throw Mistake{expression.position, "expected a list of values, such as [a, b]"};
  if (expression.form == Form::call) return at(expression, [&] { return call(expression); });
  return mapped(expression.children, [&](const Expression& item) { return value(item); });
}

std::vector<Value> Evaluator::flat_values(const Expression& expression) {
  if (!at(expression, [&] { return is_list(expression); })) return {value(expression)};
  if (expression.form != Form::list) return list(expression);
  std::vector<Value> all;
  for (const Expression& item : expression.children)
    std::ranges::copy(flat_values(item), std::back_inserter(all));
  return all;
}

Value Evaluator::name(const Expression& expression) {
  const std::string text(expression.text);
  if (const auto found = values.find(text); found != values.end()) {
    if (!found->second.defined()) throw AlreadyReported();
    return found->second;
  }
  if (text == "None" || text == "...") fail("expected a tensor or a number, not {}", text);
  if (functions.contains(text)) fail("'{}' is a function; call it, or give it to a loop", text);
  if (!on_unknown_name)
    fail("'{}' is not defined; assign it, or declare it with 'input', on an earlier line", text);
  return values[text] = on_unknown_name(text);
}

Value Evaluator::prefix(const Expression& expression) {
  Value operand = value(expression.children.front());
  if (expression.text == "+") return operand;
  if (expression.text == "-") return -operand;
  return expression.text == "~" ? ~operand : !operand;
}

Value Evaluator::chain(const Expression& expression) {
  Value result = value(expression.children.front());
  Value previous;
  for (const Expression& step : std::span(expression.children).subspan(1)) {
    const Value operand = value(step.children.front());
    // As in Python, a < b < c is a < b and b < c.
    const bool continues = previous.defined() && compares(step.text);
    result = at(step, [&] {
      const Value combined =
          apply(operation_for(step.text), {continues ? previous : result, operand});
      return continues ? result & combined : combined;
    });
    previous = operand;
  }
  return result;
}

Value Evaluator::call_with_rule(const Expression& expression) {
  const std::vector<Expression>& parts = expression.children;
  std::vector<Value> arguments = mapped(
      std::span(parts).subspan(2), [&](const Expression& argument) { return value(argument); });
  return mark(retype.rules.at(required_size(parts[0]).value()), arguments, value(parts[1]));
}

std::vector<const Expression*> Evaluator::bound_arguments(
    const Expression& expression, const std::vector<std::string>& parameters) {
  if (expression.children.size() > parameters.size()) {
    fail("{}: takes at most {} arguments but was given {}", expression.text, parameters.size(),
         expression.children.size());
  }
  std::vector<const Expression*> bound(parameters.size());
  bool seen_keyword = false;
  for (std::size_t i = 0; i < expression.children.size(); ++i) {
    const Expression& argument = expression.children[i];
    if (argument.form != Form::keyword) {
      if (seen_keyword)
        throw Mistake{argument.position, "a positional argument cannot follow a keyword argument"};
      bound[i] = &argument;
      continue;
    }
    seen_keyword = true;
    const std::size_t position = std::ranges::find(parameters, argument.text) - parameters.begin();
    if (position == parameters.size() || bound[position] != nullptr) {
      throw Mistake{argument.position,
                    fmt::format("{}: {} argument '{}'", expression.text,
                                position == parameters.size() ? "has no" : "was already given the",
                                argument.text)};
    }
    bound[position] = &argument.children.front();
  }
  return bound;
}

std::vector<Value> Evaluator::call(const Expression& expression) {
  if (has_rule(expression)) return {call_with_rule(expression)};
  if (calls_function(expression)) return call_function(*this, expression);
  const std::vector<Parameter>& parameters = operation_named(expression.text).parameters;
  const std::vector<const Expression*> bound =
      bound_arguments(expression, mapped(parameters, &Parameter::name));
  std::vector<Value> arguments;
  Attributes attributes;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i].is_list) {
      if (bound[i] != nullptr) arguments = list(*bound[i]);
    } else if (parameters[i].is_value) {
      arguments.push_back(bound[i] == nullptr || is_name(*bound[i], "None") ? Value()
                                                                            : value(*bound[i]));
    } else if (bound[i] != nullptr) {
      // A size may be named as a dtype is.
      const std::optional<DType> dtype =
          parameters[i].name == "dtype" && bound[i]->form == Form::name
              ? dtype_named(bound[i]->text)
              : std::nullopt;
      attributes[parameters[i].name] = dtype ? Attribute(retype(*dtype)) : attribute(*bound[i]);
    }
  }
  if (expression.text == "full" && arguments.front().defined()) {
    Value& fill = arguments.front();
    std::optional<DType> written = bound[2] != nullptr ? dtype_named(bound[2]->text) : std::nullopt;
    if (!written && Node::of(fill).weak) written = strengthened(fill).dtype();
    if (written && retype(*written) != *written) {
      attributes["dtype"] = retype(*written);
      const Attribute number = literal(*bound[1]).value_or(Attribute());
      if (const auto* real = std::get_if<double>(&number))
        fill = retype.within_range(*real, *written);
    }
  }
  return apply_all(expression.text, arguments, attributes);
}

Value Evaluator::gradient(const Expression& expression) {
  const std::vector<Expression>& arguments = expression.children;
  if (arguments.size() != 2 && arguments.size() != 3)
    fail("grad: write grad(y, x), or grad(y, x, cotangent)");
  if (arguments[1].form != Form::name)
    throw Mistake{arguments[1].position, "grad: the second argument must be the name of a value"};
  const Value output = value(arguments[0]);
  const Value input = value(arguments[1]);
  return gradients(output, {input}, arguments.size() == 3 ? value(arguments[2]) : Value(1)).front();
}

Value Evaluator::item_of_list(const std::vector<Value>& items, const Expression& expression) const {
  if (expression.children.size() != 2) fail("a list takes one index");
  const std::int64_t index = required_size(expression.children.back()).value();
  if (index < -std::ssize(items) || index >= std::ssize(items))
    fail("index {} is out of range for a list of {} values", index, items.size());
  return items[index < 0 ? index + std::ssize(items) : index];
}

std::vector<Subscript> Evaluator::subscripts(std::span<const Expression> written) {
  return mapped(written, [&](const Expression& item) -> Subscript {
    if (is_name(item, "...")) return ellipsis;
    if (is_name(item, "None")) return newaxis;
    if (item.form == Form::slice)
      return Slice{optional_size(item.children[0]), optional_size(item.children[1]),
                   optional_size(item.children[2]).value_or(1).value()};
    if (const std::optional<Dim> position = size(item)) return *position;
    return value(item);
  });
}

Value Evaluator::update(const Expression& expression) {
  const std::vector<Expression>& parts = expression.children.front().children;
  const Value array = value(parts.front());
  const Selection selection(array, subscripts(std::span(parts).subspan(1)));
  const Value given = value(expression.children.back());
  return expression.text == "set" ? selection.set(given) : selection.add(given);
}

Value Evaluator::subscript(const Expression& expression) {
  const Expression& whole = expression.children.front();
  const std::vector<Value> values_in = is_list(whole) ? list(whole) : std::vector{value(whole)};
  // A function's one result is that value, and no list.
  if (is_list(whole) && (!calls_function(whole) || values_in.size() != 1))
    return item_of_list(values_in, expression);
  const std::span<const Expression> written = std::span(expression.children).subspan(1);
  const std::vector<Subscript> items = subscripts(written);
  SubscriptWalk walk(values_in.front(), items);
  for (std::size_t i = 0; i < items.size(); ++i) at(written[i], [&] { walk.step(items[i]); });
  return walk.result();
}

}  // namespace fusewright::detail
