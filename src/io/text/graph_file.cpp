// The statements of graph files.

#include <iterator>

#include "graph/operations/promotion.h"
#include "graph/print.h"
#include "graph/shape.h"
#include "io/files.h"
#include "io/program_data.h"
#include "io/text/functions.h"
#include "process/fail.h"
#include "process/float_mode.h"
#include "runtime/tensor/cell.h"

namespace fusewright {

using namespace detail;

namespace {

constexpr std::size_t max_mistakes = 50;

std::string_view within_limit(std::string_view text, const std::string& source_name) {
  if (text.size() > max_graph_text_bytes)
    fail("{}: the graph is longer than the limit of {} MiB", source_name,
         max_graph_text_bytes >> 20);
  return text;
}

class GraphReader {
 public:
  GraphReader(std::string_view text, std::string source_name, Retyping retyping = {})
      : parser_(within_limit(text, source_name)),
        source_name_(std::move(source_name)),
        retyping_(std::move(retyping)) {
    evaluator_.retype = retyping_;
  }

  Program read_file() {
    while (!parser_.at_end() && mistakes_.size() < max_mistakes && !NodeBudget::is_spent()) {
      attempt([&] { statement(); });
      parser_.skip_line();
    }
    if (mistakes_.empty() && trace_.outputs.empty())
      mistakes_.push_back({parser_.peek().position, "there is no 'output' line"});
    return finish();
  }

  Program read_expression(const Shape& shape) {
    check_shape("parse_expression", shape);
    for (const Dim& dim : shape)
      std::ranges::copy(dim.names(), std::inserter(evaluator_.sizes, evaluator_.sizes.end()));
    evaluator_.on_unknown_name = [&](const std::string& name) {
      return trace_.inputs.emplace_back(make_input(name, f32, shape));
    };
    attempt([&] {
      trace_.outputs = {strengthened(right_hand_side())};
      while (!parser_.at_end()) {
        parser_.expect_end_of_line();
        parser_.skip_line();
      }
    });
    trace_.output_names = default_output_names(1);
    return finish();
  }

 private:
  /// Notes a mistake and goes on, so that one run lists them all.
  template <typename Step>
  void attempt(Step step) {
    const DefaultFloatMode mode;
    const Position start = parser_.peek().position;
    try {
      step();
    } catch (const Mistake& mistake) {
      mistakes_.push_back(mistake);
    } catch (const Error& error) {
      mistakes_.push_back({start, error.what()});
    } catch (const AlreadyReported&) {
      return;
    }
  }

  Program finish() {
    if (mistakes_.empty()) {
      Recording recording{std::move(trace_), std::move(retyping_.state)};
      recording.requirements = watch_.requirements();
      recording.trace.inputs.insert(recording.trace.inputs.end(), state_inputs_.begin(),
                                    state_inputs_.end());
      for (const auto& [position, value] : updates_) {
        recording.updated.push_back(position);
        recording.trace.outputs.push_back(value);
        recording.trace.output_names.push_back("new_" + Node::of(state_inputs_[position]).name());
      }
      return ProgramData::make(std::move(recording), std::move(state_));
    }
    std::vector<std::string> lines;
    lines.reserve(mistakes_.size());
    for (const auto& [position, message] : mistakes_)
      lines.push_back(
          fmt::format("{}:{}:{}: {}", source_name_, position.line, position.column, message));
    fail("{}", fmt::join(lines, "\n"));
  }

  void statement() {
    if (parser_.at_end_of_line()) return;
    // These words are keywords only where they are not assigned to.
    const bool assigns = parser_.at("=", 1) || parser_.at(",", 1);
    if (!assigns && parser_.accept("input")) return input();
    if (!assigns && parser_.accept("output")) return outputs();
    if (!assigns && parser_.accept("param")) return variable(true);
    if (!assigns && parser_.accept("buffer")) return variable(false);
    if (!assigns && parser_.accept("assign")) return update();
    if (!assigns && parser_.accept("def")) return define_function();
    if (!assigns && parser_.at("return"))
      fail("'return' ends a function, but no 'def' has begun one");
    std::vector<std::string> names{new_name()};
    try {
      while (parser_.accept(",")) names.push_back(new_name());
      parser_.expect("=");
      carry_out(evaluator_, assignment(names));
    } catch (...) {
      for (const std::string& name : names) evaluator_.values[name] = Value();
      throw;
    }
  }

  void define_function() {
    const std::size_t earlier = mistakes_.size();
    const std::shared_ptr<const FunctionText> text = function_text(1);
    if (mistakes_.size() == earlier) return define(evaluator_, text);
    evaluator_.functions[text->name] = nullptr;
  }

  /// From its name to the end of its `return` line. Indentation is only for the reader.
  std::shared_ptr<const FunctionText> function_text(int depth) {
    constexpr int deepest = 32;
    const Position start = parser_.peek().position;
    if (depth > deepest) fail("functions may nest only {} deep", deepest);
    FunctionText text;
    attempt([&] {
      text.name = new_name();
      parser_.expect("(");
      while (!parser_.accept(")")) {
        if (std::ranges::count(text.parameters, parser_.peek().text) > 0)
          throw Mistake{parser_.peek().position, "two parameters have this name"};
        text.parameters.push_back(new_name());
        if (!parser_.at(")")) parser_.expect(",");
      }
      parser_.expect(":");
    });
    // Its own functions are known only within it.
    const std::set<std::string, std::less<>> outside = local_functions_;
    for (bool has_returned = false; !has_returned && mistakes_.size() < max_mistakes;) {
      if (parser_.at_end() ||
          (parser_.at("output") && !parser_.at("=", 1) && !parser_.at(",", 1))) {
        mistakes_.push_back(
            {start, fmt::format("the function '{}' has no 'return' line", text.name)});
        break;
      }
      const bool assigns = parser_.at("=", 1) || parser_.at(",", 1);
      has_returned = !assigns && parser_.accept("return");
      attempt([&] { has_returned ? read_returned(text) : read_line(text, assigns, depth); });
      if (!has_returned) parser_.skip_line();
    }
    local_functions_ = outside;
    return std::make_shared<const FunctionText>(std::move(text));
  }

  void read_line(FunctionText& text, bool assigns, int depth) {
    if (parser_.at_end_of_line()) return;
    if (!assigns && parser_.accept("def")) {
      text.lines.push_back({.function = function_text(depth + 1)});
      local_functions_.insert(text.lines.back().function->name);
      return;
    }
    std::vector<std::string> names{new_name()};
    while (parser_.accept(",")) names.push_back(new_name());
    parser_.expect("=");
    text.lines.push_back({assignment(names)});
  }

  void read_returned(FunctionText& text) {
    text.returned = {{}, {Expression::Form::list, "", parser_.peek().position}, line_label()};
    do {
      text.returned.expression.children.push_back(parser_.expression());
    } while (parser_.accept(",") && !parser_.at_end_of_line());
    parser_.expect_end_of_line();
    check_operations(text.returned.expression);
  }

  std::string new_name() {
    const Token token = parser_.expect_name();
    if (is_reserved_word(token.text) || evaluator_.sizes.contains(token.text)) {
      throw Mistake{token.position,
                    fmt::format("'{}' is {}, and cannot name a value", token.text,
                                is_reserved_word(token.text) ? "a reserved word" : "a size")};
    }
    return std::string(token.text);
  }

  Label line_label() const {
    return std::make_shared<const std::string>(
        fmt::format("{}:{}", source_name_, parser_.peek().position.line));
  }

  void check_operations(const Expression& expression) {
    const std::size_t earlier = mistakes_.size();
    evaluator_.find_unknown_operations(expression, local_functions_, mistakes_);
    if (mistakes_.size() > earlier) throw AlreadyReported();
  }

  /// The rest of the line is its right-hand side.
  Assignment assignment(std::vector<std::string> names) {
    const Label label = line_label();
    Expression expression = parser_.expression();
    parser_.expect_end_of_line();
    check_operations(expression);
    return {std::move(names), std::move(expression), label};
  }

  Value right_hand_side() {
    const Assignment line = assignment({});
    const LabelScope label(line.label);
    return evaluator_.value(line.expression);
  }

  TensorSpec declaration() {
    const Position position = parser_.peek().position;
    const std::string name = new_name();
    if (!evaluator_.values.emplace(name, Value()).second)
      throw Mistake{position, fmt::format("'{}' is already defined", name)};
    parser_.expect(":");
    const Token type = parser_.expect_name();
    const std::optional<DType> dtype = dtype_named(type.text);
    if (!dtype)
      throw Mistake{
          type.position,
          fmt::format("unknown dtype '{}'; use bool, u8, i8, i16, i32, i64, f16, bf16, f32 or f64",
                      type.text)};
    parser_.expect("[");
    Shape shape;
    while (!parser_.accept("]")) {
      shape.push_back(declared_size(parser_.expression()));
      if (!parser_.at("]")) parser_.expect(",");
    }
    check_shape("input " + name, shape);
    return {name, *dtype, shape};
  }

  /// Strings side by side, with a number between two for a byte that a string cannot hold.
  std::string quoted_name() {
    std::string name;
    while (true) {
      const Expression part = parser_.expression();
      if (part.form != Expression::Form::string)
        throw Mistake{part.position, "expected a name in quotes"};
      name += part.text;
      if (parser_.peek().type != Token::Type::number) return name;
      const Expression byte = parser_.expression();
      const Dim code = evaluator_.size(byte).value_or(-1);
      if (!code.is_constant() || code.value() < 0 || code.value() > 127)
        throw Mistake{byte.position, "expected the number of an ASCII character"};
      name += static_cast<char>(code.value());
    }
  }

  void input() {
    const auto [name, dtype, shape] = declaration();
    if (parser_.accept("as")) trace_.aliases[name] = quoted_name();
    parser_.expect_end_of_line();
    evaluator_.values[name] = trace_.inputs.emplace_back(make_input(name, retyping_(dtype), shape));
  }

  void variable(bool is_parameter) {
    const auto [name, dtype, shape] = declaration();
    std::vector<std::string> keys;
    while (parser_.accept(keys.empty() ? "as" : ",")) keys.push_back(quoted_name());
    parser_.expect_end_of_line();
    if (!element_count(shape).is_constant()) fail("the sizes of '{}' must be numbers", name);
    if (retyping_.state.size() == state_.size())
      retyping_.state.push_back(
          Cell::holding({.tensor = Tensor::empty(values_of(shape), dtype), .has_values = false}));
    evaluator_.values[name] = state_inputs_.emplace_back(
        make_input(name, retyping_.state[state_.size()].tensor().dtype(), shape));
    state_positions_[name] = static_cast<int>(state_.size());
    state_.push_back({is_parameter, keys.empty() ? std::vector{name} : keys});
  }

  /// The name keeps its old value for the rest of the file.
  void update() {
    const Token name = parser_.expect_name();
    const auto found = state_positions_.find(name.text);
    if (found == state_positions_.end())
      throw Mistake{name.position, fmt::format("'{}' is not a param or a buffer", name.text)};
    parser_.expect("=");
    const auto target = state_inputs_.begin() + found->second;
    const Value value = right_hand_side();
    if (value.shape() != target->shape() ||
        is_floating(value.dtype()) != is_floating(target->dtype()))
      fail("assign: cannot write {} into {}", type_of(value), type_of(*target));
    updates_[found->second] = convert_to(value, {target->dtype()});
  }

  Dim declared_size(const Expression& expression) {
    declare_sizes(expression);
    if (const std::optional<Dim> size = evaluator_.size(expression)) return *size;
    throw Mistake{expression.position,
                  "a size must be an integer, a name, or a sum or product of those"};
  }

  void declare_sizes(const Expression& expression) {
    if (expression.form == Expression::Form::name) {
      if (evaluator_.values.contains(expression.text) || is_reserved_word(expression.text)) {
        throw Mistake{expression.position, fmt::format("'{}' cannot name a size", expression.text)};
      }
      evaluator_.sizes.emplace(expression.text);
    }
    for (const Expression& child : expression.children) declare_sizes(child);
  }

  void outputs() {
    do {
      const Token token = parser_.expect_name();
      if (parser_.accept("as")) trace_.aliases[std::string(token.text)] = quoted_name();
      attempt([&] {
        if (!output_names_.insert(token.text).second)
          throw Mistake{token.position, fmt::format("'{}' is already an output", token.text)};
        trace_.outputs.push_back(
            strengthened(evaluator_.value({Expression::Form::name, token.text, token.position})));
        trace_.output_names.emplace_back(token.text);
      });
    } while (parser_.accept(",") && !parser_.at_end_of_line());
    parser_.expect_end_of_line();
  }

  NodeBudget budget_;
  SizeWatch watch_;
  Parser parser_;
  std::string source_name_;
  Retyping retyping_;
  Evaluator evaluator_;
  Trace trace_;
  std::vector<StateDeclaration> state_;
  std::vector<Value> state_inputs_;
  std::map<std::string, int, std::less<>> state_positions_;
  std::map<int, Value> updates_;
  std::set<std::string_view> output_names_;
  std::set<std::string, std::less<>> local_functions_;
  std::vector<Mistake> mistakes_;
};

}  // namespace

Program parse_graph(std::string_view text, const std::string& source_name) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
    fail("{}: the file is UTF-16; save it as UTF-8", source_name);
  return GraphReader(text, source_name).read_file();
}

Program parse_expression(std::string_view expression, const Shape& shape) {
  return GraphReader(expression, "<expression>").read_expression(shape);
}

Program detail::read_graph(std::string_view text, const std::string& source_name,
                           const Retyping& retyping) {
  return GraphReader(text, source_name, retyping).read_file();
}

}  // namespace fusewright
