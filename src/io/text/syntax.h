#pragma once

// The part of Python's expression syntax that graph files and npy headers use.

#include <algorithm>

#include "io/text/lexer.h"

namespace fusewright::detail {

struct Expression {
  enum class Form : std::uint8_t {
    name,
    number,
    string,
    list,     ///< Also a tuple.
    call,     ///< Of the function `text`.
    keyword,  ///< `text=child` in a call, or `'text': child` in a dictionary, which is a list of
              ///< them.
    prefix,   ///< The operator `text` on one child.
    chain,  ///< Children joined from the left by operators of one precedence. Each but the first is
            ///< an `operand`.
    operand,    ///< The operator `text` and its right-hand side.
    subscript,  ///< The first child, indexed by the rest.
    slice,      ///< Start, stop and step, each of which may be the name `None`.
    update,     ///< `x.at[...].text(value)`, as a subscript of `x` and the value.
    lambda,     ///< The names of its parameters, and last what it returns.
  };

  Form form = Form::name;
  std::string_view text = {};
  Position position = {};
  std::vector<Expression> children = {};
};

/// Reads tokens from the front of a text. Its functions throw `Mistake`.
class Parser {
 public:
  explicit Parser(std::string_view text) : tokens_(tokenize(text)) {}

  const Token& peek(std::size_t ahead = 0) const {
    return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
  }
  bool at(std::string_view text, std::size_t ahead = 0) const;
  bool at_end() const { return peek().type == Token::Type::end; }
  bool at_end_of_line() const { return at_end() || peek().type == Token::Type::end_of_line; }
  bool accept(std::string_view text);
  void expect(std::string_view text);
  Token expect_name();
  void expect_end_of_line();
  /// Moves past the end of the current line.
  void skip_line();

  Expression expression();

 private:
  [[noreturn]] void unexpected(std::string_view wanted) const;
  Expression binary(std::size_t level);
  Expression prefixed();
  Expression postfixed();
  Expression atom();
  Expression update(Expression array);
  Expression argument();
  Expression lambda();
  Expression entry();
  Expression subscript_item();
  /// Returns true if there was a comma.
  bool items(Expression& parent, const Token& opening, std::string_view closing,
             Expression (Parser::*item)());
  void descend();

  std::vector<Token> tokens_;
  std::size_t next_ = 0;
  int depth_ = 0;
};

}  // namespace fusewright::detail
