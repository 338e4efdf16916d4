#include "codegen/host/script.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

namespace fusewright::detail::host {
namespace {

/// Nothing for a division by zero, which is then in code that never runs.
std::optional<std::int64_t> folded(const std::string& name, std::int64_t a, std::int64_t b) {
  const auto wrapped = [&](auto combine) {
    return static_cast<std::int64_t>(
        combine(static_cast<std::uint64_t>(a), static_cast<std::uint64_t>(b)));
  };
  if (name == "/" || name == "%")
    return b == 0 ? std::nullopt : std::optional(name == "/" ? a / b : a % b);
  const std::map<std::string_view, std::int64_t> results{{"+", wrapped(std::plus())},
                                                         {"-", wrapped(std::minus())},
                                                         {"*", wrapped(std::multiplies())},
                                                         {"&", a & b},
                                                         {"|", a | b},
                                                         {"^", a ^ b},
                                                         {"<", a < b},
                                                         {"<=", a <= b},
                                                         {"==", a == b},
                                                         {"!=", a != b},
                                                         {"min", std::min(a, b)},
                                                         {"max", std::max(a, b)}};
  return results.at(name);
}

void note_variables(const Word& word, std::set<std::string>& used) {
  if (word.form == Word::Form::variable) used.insert(word.name);
  for (const Word& operand : word.operands) note_variables(operand, used);
}

/// Adds those that the statements use and do not declare.
void note_outer_variables(const std::vector<Statement>& statements, std::set<std::string>& used) {
  for (auto statement = statements.rbegin(); statement != statements.rend(); ++statement) {
    note_outer_variables(statement->body, used);
    note_variables(statement->value, used);
    note_variables(statement->target, used);
    if (statement->kind == Statement::Kind::declare || statement->kind == Statement::Kind::array)
      used.erase(statement->target.name);
  }
}

}  // namespace

Word operation(const std::string& name, const Word& a, const Word& b) {
  if (a.is_known() && b.is_known()) {
    if (const auto result = folded(name, a.value, b.value)) return *result;
  }
  const bool adds = name == "+" || name == "|";
  if ((b.is(0) && (adds || name == "-")) || (b.is(1) && (name == "*" || name == "/"))) return a;
  if ((a.is(0) && adds) || (a.is(1) && name == "*")) return b;
  if (((name == "*" || name == "&") && (a.is(0) || b.is(0))) || (name == "%" && b.is(1))) return 0;
  return {Word::Form::operation, name, {a, b}};
}

Word picked(const Word& is_first, const Word& a, const Word& b) {
  if (is_first.is_known()) return is_first.is(0) ? b : a;
  return {Word::Form::operation, "?", {is_first, a, b}};
}

Word Script::fresh(const char* hint) {
  return {Word::Form::variable, hint + std::to_string(names_++)};
}

std::vector<Statement> Script::recorded(const Block& block) {
  std::vector<Statement> outer = std::exchange(current_, {});
  block();
  return std::exchange(current_, std::move(outer));
}

Word Script::define(const std::string& name, std::size_t parameter_count, const Body& body,
                    bool is_public) {
  Routine routine{.name = name, .is_public = is_public};
  while (routine.parameters.size() < parameter_count) routine.parameters.push_back(fresh("given"));
  routine.body = recorded([&] { body(routine.parameters); });
  routines_.push_back(std::move(routine));
  return global(name);
}

std::pair<Word, Word> Script::closure(const std::function<void(const Word&)>& body) {
  Routine routine{fresh("work.").name, {fresh("job"), fresh("part")}};
  const std::vector<Statement> work = recorded([&] { body(routine.parameters[1]); });
  std::set<std::string> used;
  note_outer_variables(work, used);
  used.erase(routine.parameters[1].name);
  Words job;
  for (const std::string& name : used) {
    const Word value = load64(routine.parameters[0] + 8 * job.size());
    routine.body.push_back(
        {Statement::Kind::declare, value, job.emplace_back(Word::Form::variable, name)});
  }
  routine.body.insert(routine.body.end(), work.begin(), work.end());
  return {global(routines_.emplace_back(std::move(routine)).name), list(job)};
}

Word Script::keep(const char* hint, const Word& value) {
  return value.is_known() || value.form == Word::Form::global ? value : variable(hint, value);
}

Word Script::variable(const char* hint, const Word& initial) {
  add({Statement::Kind::declare, initial, fresh(hint)});
  return current_.back().target;
}

Word Script::array(const char* hint, int length) {
  add({Statement::Kind::array, length, fresh(hint)});
  return current_.back().target;
}

void Script::leave_if(const Word& condition, const Word& result) {
  when(condition, [&] { add({Statement::Kind::leave, result}); });
}

void Script::when(const Word& condition, const Block& block) {
  if (!condition.is_known()) return add({Statement::Kind::when, condition, {}, recorded(block)});
  if (!condition.is(0)) block();
}

void Script::repeat(const Word& condition, const Block& block) {
  add({Statement::Kind::repeat, condition, {}, recorded(block)});
}

void Script::count(const Word& begin, const Word& end, const Word& step,
                   const std::function<void(const Word&)>& block) {
  if ((begin >= end).is(1)) return;
  if ((begin + step >= end).is(1)) return block(begin);
  const Word counter = variable("i", begin);
  repeat(counter < end, [&] {
    block(counter);
    set(counter, counter + step);
  });
}

}  // namespace fusewright::detail::host
