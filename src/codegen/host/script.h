#pragma once

// A tiny language for the host's part of an exported program, which is printed as C or as LLVM IR.
// Its only type is the 64-bit integer, which holds addresses too.

#include <concepts>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace fusewright::detail::host {

/// An expression. Operations on numbers are done at once, so fixed sizes leave no code.
struct Word {
  enum class Form : std::uint8_t {
    number,
    variable,
    global,     ///< The address of a routine, a kernel or some data.
    text,       ///< The address of a message.
    operation,  ///< One of C's binary operators, `min`, `max`, `?`, `load32` or `load64`.
    call,       ///< With no name, it calls its first operand.
    list,       ///< The address of its operands, until the statement ends.
  };

  template <std::integral T>
  Word(T number) : value(static_cast<std::int64_t>(number)) {}
  Word() = default;
  Word(Form kind, std::string spelling, std::vector<Word> parts = {})
      : form(kind), name(std::move(spelling)), operands(std::move(parts)) {}

  bool is_known() const { return form == Form::number; }
  bool is(std::int64_t number) const { return is_known() && value == number; }

  Form form = Form::number;
  std::int64_t value = 0;
  std::string name;
  std::vector<Word> operands;
};

using Words = std::vector<Word>;

Word operation(const std::string& name, const Word& a, const Word& b);
/// Both alternatives are computed.
Word picked(const Word& is_first, const Word& a, const Word& b);

inline Word operator+(const Word& a, const Word& b) { return operation("+", a, b); }
inline Word operator-(const Word& a, const Word& b) { return operation("-", a, b); }
inline Word operator*(const Word& a, const Word& b) { return operation("*", a, b); }
inline Word operator/(const Word& a, const Word& b) { return operation("/", a, b); }
inline Word operator%(const Word& a, const Word& b) { return operation("%", a, b); }
inline Word operator&(const Word& a, const Word& b) { return operation("&", a, b); }
inline Word operator^(const Word& a, const Word& b) { return operation("^", a, b); }
inline Word operator<(const Word& a, const Word& b) { return operation("<", a, b); }
inline Word operator<=(const Word& a, const Word& b) { return operation("<=", a, b); }
inline Word operator>(const Word& a, const Word& b) { return b < a; }
inline Word operator>=(const Word& a, const Word& b) { return b <= a; }
inline Word operator==(const Word& a, const Word& b) { return operation("==", a, b); }
inline Word operator!=(const Word& a, const Word& b) { return operation("!=", a, b); }
/// These two are for 0 and 1, and compute both operands.
inline Word operator&&(const Word& a, const Word& b) { return a & b; }
inline Word operator||(const Word& a, const Word& b) { return operation("|", a, b); }
inline Word smaller(const Word& a, const Word& b) { return operation("min", a, b); }
inline Word larger(const Word& a, const Word& b) { return operation("max", a, b); }
inline Word ceil_div(const Word& a, const Word& b) { return b.is(1) ? a : a / b + (a % b > 0); }
inline Word round_up(const Word& a, const Word& b) { return (a + (b - 1)) / b * b; }

/// It keeps the sign.
inline Word load32(const Word& address) { return {Word::Form::operation, "load32", {address}}; }
inline Word load64(const Word& address) { return {Word::Form::operation, "load64", {address}}; }
inline Word global(const std::string& name) { return {Word::Form::global, name}; }
inline Word list(Words items) { return {Word::Form::list, "", std::move(items)}; }
inline Word call(const std::string& name, Words arguments) {
  return {Word::Form::call, name, std::move(arguments)};
}

struct Statement {
  enum class Kind : std::uint8_t { declare, array, assign, store, run, leave, when, repeat };

  Kind kind;
  /// A value, a condition or an array's length.
  Word value;
  /// A variable, or the address of a store.
  Word target = {};
  std::vector<Statement> body = {};
};

/// It returns one word, which is 0 if it runs to its end.
struct Routine {
  std::string name;
  Words parameters = {};
  std::vector<Statement> body = {};
  bool is_public = false;
};

class Script {
 public:
  using Block = std::function<void()>;
  using Body = std::function<void(const Words& parameters)>;

  /// Each comes after those that it uses.
  const std::vector<Routine>& routines() const { return routines_; }
  /// It may be called while another routine is being defined.
  Word define(const std::string& name, std::size_t parameter_count, const Body& body,
              bool is_public = false);
  /// Defines a routine of a *job* and a number. The job hands it the variables that it uses.
  std::pair<Word, Word> closure(const std::function<void(const Word&)>& body);

  /// The present value, computed once.
  Word keep(const char* hint, const Word& value);
  Word variable(const char* hint, const Word& initial);
  /// The address of so many words on the stack.
  Word array(const char* hint, int length);
  void set(const Word& variable, const Word& value) {
    add({Statement::Kind::assign, value, variable});
  }
  void store(const Word& address, const Word& value) {
    add({Statement::Kind::store, value, address});
  }
  void run(const Word& call) { add({Statement::Kind::run, call}); }
  void leave_if(const Word& condition, const Word& result);
  void when(const Word& condition, const Block& block);
  void repeat(const Word& condition, const Block& block);
  void count(const Word& begin, const Word& end, const Word& step,
             const std::function<void(const Word&)>& block);

 private:
  void add(Statement statement) { current_.push_back(std::move(statement)); }
  Word fresh(const char* hint);
  std::vector<Statement> recorded(const Block& block);

  std::vector<Routine> routines_;
  std::vector<Statement> current_;
  int names_ = 0;
};

/// The routines as static functions, which have `prefix` before their names. So have the functions
/// that they call.
std::string print_c(const Script& script, const std::string& prefix);

}  // namespace fusewright::detail::host
