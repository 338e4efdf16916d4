// Prints a script as C.

#include <fmt/format.h>

#include "codegen/host/script.h"
#include "graph/shape.h"

namespace fusewright::detail::host {
namespace {

class CPrinter {
 public:
  explicit CPrinter(std::string prefix) : prefix_(std::move(prefix)) {}

  std::string routine(const Routine& own) const {
    const auto declared = [](const Word& parameter) { return "int64_t " + parameter.name; };
    return fmt::format("static int64_t {}{}({}) {{\n{}  return 0;\n}}\n\n", prefix_, own.name,
                       fmt::join(mapped(own.parameters, declared), ", "), block(own.body, "  "));
  }

 private:
  std::string block(const std::vector<Statement>& statements, const std::string& indent) const {
    std::string text;
    for (const Statement& one : statements) text += indent + statement(one, indent) + "\n";
    return text;
  }

  std::string statement(const Statement& one, const std::string& indent) const {
    using enum Statement::Kind;
    const std::string value = word(one.value);
    const std::string target = word(one.target);
    if (one.kind == declare) return fmt::format("int64_t {} = {};", target, value);
    if (one.kind == array)
      return fmt::format("int64_t {0}_words[{1}], {0} = (int64_t){0}_words;", target, value);
    if (one.kind == assign) return fmt::format("{} = {};", target, value);
    if (one.kind == store) return fmt::format("*(int64_t*)({}) = {};", target, value);
    if (one.kind == run) return value + ";";
    if (one.kind == leave) return "return " + value + ";";
    return fmt::format("{} ({}) {{\n{}{}}}", one.kind == when ? "if" : "while", value,
                       block(one.body, indent + "  "), indent);
  }

  std::string word(const Word& x) const {
    using enum Word::Form;
    if (x.form == number) return std::to_string(x.value);
    if (x.form == variable) return x.name;
    if (x.form == text) return fmt::format("(int64_t)\"{}\"", x.name);
    const bool is_named = x.form != operation || x.name == "min" || x.name == "max";
    const std::vector parts = mapped(x.operands, [&](const Word& operand) {
      return is_named || operand.form != operation ? word(operand) : "(" + word(operand) + ")";
    });
    if (x.form == list) return fmt::format("(int64_t[]){{{}}}", fmt::join(parts, ", "));
    if (is_named) return fmt::format("{}{}({})", prefix_, x.name, fmt::join(parts, ", "));
    if (x.name == "?") return fmt::format("{} ? {} : {}", parts[0], parts[1], parts[2]);
    if (parts.size() == 1) return fmt::format("*(int{}_t*){}", x.name.substr(4), parts[0]);
    return fmt::format("{} {} {}", parts[0], x.name, parts[1]);
  }

  std::string prefix_;
};

}  // namespace

std::string print_c(const Script& script, const std::string& prefix) {
  std::string text = fmt::format(
      "static int64_t {0}min(int64_t a, int64_t b) {{ return a < b ? a : b; }}\n"
      "static int64_t {0}max(int64_t a, int64_t b) {{ return a < b ? b : a; }}\n\n",
      prefix);
  for (const Routine& routine : script.routines()) text += CPrinter(prefix).routine(routine);
  return text;
}

}  // namespace fusewright::detail::host
