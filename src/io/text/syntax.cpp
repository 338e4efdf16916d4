#include "io/text/syntax.h"

#include <fmt/format.h>

#include <array>

namespace fusewright::detail {
namespace {

using Form = Expression::Form;

/// Keeps the recursion of the parser, and of whatever walks its trees, far from the stack's end.
constexpr int max_depth = 200;

/// From the loosest to the tightest. `not` stands alone, since it is a prefix.
constexpr auto levels =
    std::to_array<std::array<std::string_view, 6>>({{"or"},
                                                    {"and"},
                                                    {"not"},
                                                    {"==", "!=", "<", "<=", ">", ">="},
                                                    {"|"},
                                                    {"^"},
                                                    {"&"},
                                                    {"+", "-"},
                                                    {"*", "/", "//", "%", "@"}});

Expression with_child(Form form, const Token& token, Expression child) {
  Expression result{form, token.text, token.position};
  result.children.push_back(std::move(child));
  return result;
}

std::string describe(const Token& token) {
  if (token.type == Token::Type::end) return "the end of the text";
  if (token.type == Token::Type::end_of_line) return "the end of the line";
  const auto first = static_cast<unsigned char>(token.text.empty() ? ' ' : token.text.front());
  if (first < ' ' || (first >= 0x7f && token.text.size() == 1))
    return fmt::format("the byte {:#04x}; is this a UTF-8 text file?", first);
  return fmt::format("'{}'", token.text.substr(0, 40));
}

}  // namespace

bool Parser::at(std::string_view text, std::size_t ahead) const {
  const Token& token = peek(ahead);
  return (token.type == Token::Type::symbol || token.type == Token::Type::name) &&
         token.text == text;
}

bool Parser::accept(std::string_view text) {
  if (!at(text)) return false;
  ++next_;
  return true;
}

void Parser::unexpected(std::string_view wanted) const {
  throw Mistake{peek().position,
                fmt::format("expected {}, but found {}", wanted, describe(peek()))};
}

void Parser::expect(std::string_view text) {
  if (!accept(text)) unexpected(fmt::format("'{}'", text));
}

Token Parser::expect_name() {
  if (peek().type != Token::Type::name) unexpected("a name");
  return tokens_[next_++];
}

void Parser::expect_end_of_line() {
  if (!at_end_of_line()) unexpected("the end of the line");
}

void Parser::skip_line() {
  while (!at_end_of_line()) ++next_;
  if (!at_end()) ++next_;
  depth_ = 0;
}

void Parser::descend() {
  if (++depth_ > max_depth)
    throw Mistake{peek().position, fmt::format("expressions may nest only {} deep", max_depth)};
}

Expression Parser::expression() {
  descend();
  Expression result = binary(0);
  if (const Token token = peek(); accept("if")) {
    Expression choice = with_child(Form::call, {token.type, "where", token.position}, binary(0));
    choice.children.push_back(std::move(result));
    expect("else");
    choice.children.push_back(expression());
    result = std::move(choice);
  }
  --depth_;
  return result;
}

Expression Parser::binary(std::size_t level) {
  if (level == levels.size()) return prefixed();
  const Token first = peek();
  if (levels[level].front() == "not") {
    if (!accept("not")) return binary(level + 1);
    descend();
    Expression result = with_child(Form::prefix, first, binary(level));
    --depth_;
    return result;
  }
  Expression chain = with_child(Form::chain, first, binary(level + 1));
  while (std::ranges::any_of(levels[level], [&](std::string_view symbol) { return at(symbol); })) {
    const Token symbol = tokens_[next_++];
    chain.children.push_back(with_child(Form::operand, symbol, binary(level + 1)));
  }
  return chain.children.size() == 1 ? std::move(chain.children.front()) : std::move(chain);
}

Expression Parser::prefixed() {
  const Token first = peek();
  const auto nested = [&] {
    descend();
    Expression result = prefixed();
    --depth_;
    return result;
  };
  if (accept("-") || accept("+") || accept("~")) return with_child(Form::prefix, first, nested());
  Expression base = postfixed();
  const Token symbol = peek();
  if (!accept("**")) return base;
  Expression chain = with_child(Form::chain, first, std::move(base));
  chain.children.push_back(with_child(Form::operand, symbol, nested()));
  return chain;
}

Expression Parser::postfixed() {
  const int outer_depth = depth_;
  Expression result = atom();
  for (Token bracket = peek(); accept("[") || accept("."); bracket = peek()) {
    descend();
    if (bracket.text == ".") {
      result = update(std::move(result));
      continue;
    }
    result = with_child(Form::subscript, bracket, std::move(result));
    items(result, bracket, "]", &Parser::subscript_item);
  }
  depth_ = outer_depth;
  return result;
}

Expression Parser::update(Expression array) {
  expect("at");
  const Token bracket = peek();
  expect("[");
  Expression selection = with_child(Form::subscript, bracket, std::move(array));
  items(selection, bracket, "]", &Parser::subscript_item);
  expect(".");
  if (!at("set") && !at("add")) unexpected("'set' or 'add'");
  Expression result = with_child(Form::update, expect_name(), std::move(selection));
  expect("(");
  result.children.push_back(expression());
  expect(")");
  return result;
}

Expression Parser::lambda() {
  const Token keyword = expect_name();
  Expression result{Form::lambda, keyword.text, keyword.position};
  while (!accept(":")) {
    const Token name = expect_name();
    result.children.push_back({Form::name, name.text, name.position});
    if (!at(":")) expect(",");
  }
  result.children.push_back(expression());
  return result;
}

Expression Parser::atom() {
  const Token token = peek();
  Expression result{Form::list, token.text, token.position};
  if (accept("(")) {
    const bool is_tuple = items(result, token, ")", &Parser::expression) || result.children.empty();
    return is_tuple ? std::move(result) : std::move(result.children.front());
  }
  if (accept("[") || accept("{")) {
    items(result, token, token.text == "[" ? "]" : "}",
          token.text == "[" ? &Parser::expression : &Parser::entry);
    return result;
  }
  if (token.type == Token::Type::number || token.type == Token::Type::string) {
    result.form = token.type == Token::Type::number ? Form::number : Form::string;
    ++next_;
    return result;
  }
  if (token.type != Token::Type::name && !at("...")) unexpected("an expression");
  ++next_;
  const Token bracket = peek();
  result.form = accept("(") ? Form::call : Form::name;
  if (result.form == Form::call) items(result, bracket, ")", &Parser::argument);
  return result;
}

Expression Parser::argument() {
  // A value may be named `lambda` too.
  if (at("lambda") && (at(":", 1) || (peek(1).type == Token::Type::name &&
                                      (at(":", 2) || at(",", 2)) && !at("and", 1) && !at("or", 1))))
    return lambda();
  if (peek().type != Token::Type::name || !at("=", 1)) return expression();
  const Token name = expect_name();
  expect("=");
  return with_child(Form::keyword, name, expression());
}

Expression Parser::entry() {
  if (peek().type != Token::Type::string) unexpected("a quoted key");
  const Token key = tokens_[next_++];
  expect(":");
  return with_child(Form::keyword, key, expression());
}

Expression Parser::subscript_item() {
  Expression slice{Form::slice, ":", peek().position};
  const auto bound = [&] {
    return at(":") || at(",") || at("]") ? Expression{Form::name, "None", peek().position}
                                         : expression();
  };
  if (at(",")) unexpected("an index");
  slice.children.push_back(bound());
  if (!accept(":")) return std::move(slice.children.front());
  slice.children.push_back(bound());
  slice.children.push_back(accept(":") ? bound() : Expression{Form::name, "None", slice.position});
  return slice;
}

bool Parser::items(Expression& parent, const Token& opening, std::string_view closing,
                   Expression (Parser::*item)()) {
  bool has_comma = false;
  while (!accept(closing)) {
    if (!at_end()) parent.children.push_back((this->*item)());
    if (at(closing)) continue;
    if (accept(",")) {
      has_comma = true;
    } else if (at_end() || peek().position.line > tokens_[next_ - 1].position.line) {
      throw Mistake{opening.position, fmt::format("this '{}' is not closed", opening.text)};
    } else {
      unexpected(fmt::format("',' or '{}'", closing));
    }
  }
  return has_comma;
}

}  // namespace fusewright::detail
