#include "io/text/lexer.h"

#include <algorithm>

namespace fusewright::detail {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_word(char c) {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}
bool is_continuation_byte(char c) { return (c & 0xc0) == 0x80; }

std::size_t line_break_length(std::string_view rest) {
  if (rest.starts_with("\r\n")) return 2;
  return rest.starts_with('\n') || rest.starts_with('\r') ? 1 : 0;
}

/// Takes in any letters too, so that `2x` is one bad number and not two tokens.
std::size_t number_length(std::string_view rest) {
  std::size_t length = 1;
  for (; length < rest.size(); ++length) {
    const bool is_exponent_sign = (rest[length] == '+' || rest[length] == '-') &&
                                  (rest[length - 1] == 'e' || rest[length - 1] == 'E');
    if (!is_word(rest[length]) && rest[length] != '.' && !is_exponent_sign) break;
  }
  return length;
}

/// Only the name of a function that is called, such as `linalg.solve(`, may have a dot.
std::size_t name_length(std::string_view rest) {
  const auto end_of_word = [&](std::size_t start) {
    return std::find_if_not(rest.begin() + start, rest.end(), is_word) - rest.begin();
  };
  const std::size_t first = end_of_word(0);
  if (!rest.substr(first).starts_with('.')) return first;
  const std::size_t second = end_of_word(first + 1);
  const std::size_t next = rest.find_first_not_of(" \t", second);
  return next != std::string_view::npos && rest[next] == '(' ? second : first;
}

std::pair<Token::Type, std::size_t> classify(std::string_view rest) {
  using enum Token::Type;
  const char first = rest.front();
  if (is_digit(first) || (first == '.' && rest.size() > 1 && is_digit(rest[1])))
    return {number, number_length(rest)};
  if (is_word(first)) return {name, name_length(rest)};
  if (first == '"' || first == '\'') {
    const std::size_t close = rest.find_first_of(std::string{first, '\n'}, 1);
    if (close != std::string_view::npos && rest[close] == first) return {string, close + 1};
  }
  for (const std::string_view longer : {"...", "**", "//", "==", "!=", "<=", ">="}) {
    if (rest.starts_with(longer)) return {symbol, longer.size()};
  }
  if (std::string_view("@+-*/%&|^~<>=()[]{},:.").find(first) != std::string_view::npos)
    return {symbol, 1};
  return {invalid,
          std::find_if_not(rest.begin() + 1, rest.end(), is_continuation_byte) - rest.begin()};
}

}  // namespace

std::vector<Token> tokenize(std::string_view text) {
  using enum Token::Type;
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  constexpr std::string_view no_break_space = "\xc2\xa0";
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  std::vector<Token> tokens;
  Position position;
  int depth = 0;
  const auto advance = [&](std::size_t length) {
    position.column += static_cast<int>(
        length - std::ranges::count_if(text.substr(0, length), is_continuation_byte));
    text.remove_prefix(length);
  };
  while (!text.empty()) {
    const std::size_t backslash = text.starts_with('\\') ? 1 : 0;
    if (const std::size_t length = line_break_length(text.substr(backslash)); length > 0) {
      if (depth == 0 && backslash == 0) tokens.push_back({end_of_line, {}, position});
      text.remove_prefix(backslash + length);
      position = {position.line + 1, 1};
    } else if (text.starts_with('#')) {
      advance(std::min(text.find_first_of("\r\n"), text.size()));
    } else if (text.starts_with(' ') || text.starts_with('\t') || text.starts_with('\f')) {
      advance(1);
    } else if (text.starts_with(no_break_space)) {
      advance(no_break_space.size());
    } else {
      const auto [type, length] = classify(text);
      if (type == symbol && std::string_view("([{").find(text.front()) != std::string_view::npos)
        ++depth;
      if (type == symbol && std::string_view(")]}").find(text.front()) != std::string_view::npos)
        depth = std::max(0, depth - 1);
      const bool ends_statement = text.starts_with(';') && depth == 0;
      tokens.push_back({ends_statement ? end_of_line : type,
                        type == string ? text.substr(1, length - 2) : text.substr(0, length),
                        position});
      advance(length);
    }
  }
  tokens.push_back({end, {}, position});
  return tokens;
}

}  // namespace fusewright::detail
