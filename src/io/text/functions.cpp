#include "io/text/functions.h"

#include <fusewright/ops.h>

#include "graph/loops/tracing.h"
#include "graph/operations/promotion.h"
#include "process/fail.h"

namespace fusewright::detail {

struct Definition {
  std::shared_ptr<const FunctionText> text;
  /// With just the names that the text uses.
  Evaluator scope;
  /// The longest chain of calls that starts with it.
  int depth = 1;
};

namespace {

/// Keeps the recursion of calls far from the stack's end.
constexpr int deepest_calls = 32;

void keep_names_in(const Expression& expression, const Evaluator& from, Definition& to) {
  if (expression.form == Expression::Form::name || expression.form == Expression::Form::call) {
    if (const auto value = from.values.find(expression.text); value != from.values.end())
      to.scope.values.insert(*value);
    if (from.sizes.contains(expression.text)) to.scope.sizes.emplace(expression.text);
    if (const auto found = from.functions.find(expression.text); found != from.functions.end()) {
      to.scope.functions.insert(*found);
      if (found->second) to.depth = std::max(to.depth, found->second->depth + 1);
    }
  }
  for (const Expression& child : expression.children) keep_names_in(child, from, to);
}

void keep_names_in(const FunctionText& text, const Evaluator& from, Definition& to) {
  for (const auto& [assignment, function] : text.lines)
    function ? keep_names_in(*function, from, to) : keep_names_in(assignment.expression, from, to);
  keep_names_in(text.returned.expression, from, to);
}

std::shared_ptr<const Definition> definition_of(const std::shared_ptr<const FunctionText>& text,
                                                const Evaluator& evaluator) {
  Definition definition{text, {}};
  definition.scope.retype = evaluator.retype;
  keep_names_in(*text, evaluator, definition);
  if (definition.depth > deepest_calls)
    fail("functions may call each other only {} deep", deepest_calls);
  return std::make_shared<const Definition>(std::move(definition));
}

Values call_with(const Definition& function, const Values& arguments) {
  const FunctionText& text = *function.text;
  if (arguments.size() != text.parameters.size())
    fail("{}: takes {} arguments but was given {}", text.name, text.parameters.size(),
         arguments.size());
  // A call that makes no nodes must use up the budget too, since a short file can ask for any
  // number.
  for (std::size_t line = 0; line <= text.lines.size(); ++line) make_constant({}, bool_, {});
  Evaluator scope = function.scope;
  for (std::size_t i = 0; i < arguments.size(); ++i)
    scope.values[text.parameters[i]] = arguments[i];
  for (const auto& [assignment, inner] : text.lines)
    inner ? define(scope, inner) : carry_out(scope, assignment);
  const LabelScope label(text.returned.label);
  return scope.flat_values(text.returned.expression);
}

Values joined_lists(Values first, const Values& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// A call of a loop or a branch, with its arguments by position.
class ControlCall {
 public:
  ControlCall(Evaluator& evaluator, const Expression& call,
              const std::vector<std::string>& parameters)
      : evaluator_(evaluator),
        call_(call),
        parameters_(parameters),
        given_(Evaluator::bound_arguments(call, parameters)) {}

  ListFunction function(int position) const { return function_in(required(position)); }
  Value value(int position) const { return evaluator_.value(required(position)); }
  Values values(int position) const {
    return is_absent(position) ? Values() : evaluator_.flat_values(*given_[position]);
  }
  std::optional<Dim> size(int position) const {
    return is_absent(position) ? std::nullopt : evaluator_.optional_size(*given_[position]);
  }

  template <typename T>
  T setting(int position) const {
    if (is_absent(position)) return {};
    const Attribute attribute = evaluator_.attribute(*given_[position]);
    if (!std::holds_alternative<T>(attribute))
      throw Mistake{given_[position]->position,
                    fmt::format("{}: {} must be {}", call_.text, parameters_[position],
                                std::is_same_v<T, bool> ? "True or False" : "a string")};
    return std::get<T>(attribute);
  }

  /// Errors call each item as the step's parameter does.
  NamedValues state(int position, int step, std::size_t first_parameter) const {
    NamedValues named{values(position)};
    const auto found = evaluator_.functions.find(required(step).text);
    if (found == evaluator_.functions.end() || !found->second) return named;
    const std::vector<std::string>& names = found->second->text->parameters;
    for (std::size_t i = first_parameter; i < names.size(); ++i)
      named.names.push_back("'" + names[i] + "'");
    return named;
  }

 private:
  bool is_absent(int position) const {
    return given_[position] == nullptr ||
           (given_[position]->form == Expression::Form::name && given_[position]->text == "None");
  }

  const Expression& required(int position) const {
    if (given_[position] == nullptr)
      fail("{}: needs the argument '{}'", call_.text, parameters_[position]);
    return *given_[position];
  }

  ListFunction function_in(const Expression& written) const {
    using enum Expression::Form;
    if (written.form == call && written.text == "checkpoint" && written.children.size() == 1) {
      return [f = function_in(written.children.front())](const Values& arguments) {
        return without_saving([&] { return f(arguments); });
      };
    }
    std::shared_ptr<const Definition> found;
    if (written.form == lambda) {
      FunctionText text{"lambda"};
      for (const Expression& parameter :
           std::span(written.children).first(written.children.size() - 1))
        text.parameters.emplace_back(parameter.text);
      text.returned.expression = written.children.back();
      found = definition_of(std::make_shared<const FunctionText>(std::move(text)), evaluator_);
    } else if (written.form == name && evaluator_.functions.contains(written.text)) {
      found = evaluator_.functions.find(written.text)->second;
    } else {
      throw Mistake{written.position, "expected a lambda, or the name of a function from a 'def'"};
    }
    if (!found) throw AlreadyReported();
    return [found](const Values& arguments) { return call_with(*found, arguments); };
  }

  Evaluator& evaluator_;
  const Expression& call_;
  const std::vector<std::string>& parameters_;
  std::vector<const Expression*> given_;
};

/// What a step returns after the state.
Values take_rest(Values& returned, std::size_t state_count) {
  const auto middle =
      returned.begin() + static_cast<std::ptrdiff_t>(std::min(state_count, returned.size()));
  Values rest(middle, returned.end());
  returned.erase(middle, returned.end());
  return rest;
}

Values read_scan(const ControlCall& call) {
  const ListFunction f = call.function(0);
  const auto step = [&](const Values& state, const Values& items) {
    StepResults results{f(joined_lists(state, items)), {}};
    results.stacked = take_rest(results.state, state.size());
    return results;
  };
  const NamedValues start = call.state(1, 0, 0);
  const auto [state, stacked] =
      scan_over(step, start, {call.values(2)}, call.size(3), call.setting<bool>(4));
  return joined_lists(state, stacked);
}

Values read_fori_loop(const ControlCall& call) {
  const ListFunction f = call.function(2);
  const Value lower = call.value(0);
  const Value upper = call.value(1);
  return count_between(
      lower, upper,
      [&](const Value& i, const Values& state) { return f(joined_lists({i}, state)); },
      call.state(3, 2, 1), call.size(4));
}

Values read_while_loop(const ControlCall& call) {
  const auto goes_on = [test = call.function(0)](const Values& state) {
    const Values truths = test(state);
    if (truths.size() != 1)
      fail("while_loop: the condition must be one value, not {}", truths.size());
    return truths.front();
  };
  return repeat_while(goes_on, call.function(1), call.state(2, 1, 0), call.size(3));
}

Values read_cond(const ControlCall& call) {
  const Value condition = call.value(0);
  const Values operands = call.values(3);
  const auto branch = [&](int position) {
    return [&operands, f = call.function(position)] { return NamedValues{f(operands)}; };
  };
  const auto if_true = branch(1);
  return choose_branch(condition, if_true, branch(2));
}

Values read_checkpoint(const ControlCall& call) {
  const Values operands = call.values(1);
  return without_saving([&] { return call.function(0)(operands); });
}

/// The primitive as it is, which is how graphs are saved.
Values read_loop(const ControlCall& call) {
  const auto test = call.setting<std::string>(5);
  Stepping stepping{call.size(3).value_or(Stepping::endless), call.setting<bool>(4)};
  if (!test.empty())
    stepping.test = test == "stops" ? Stepping::Test::stops : Stepping::Test::skips;
  stepping.is_checkpoint = call.setting<bool>(6);
  if (!test.empty() && test != "stops" && test != "skips")
    fail(R"(loop: test must be "stops" or "skips")");
  if (stepping.is_checkpoint && (!stepping.is_single() || stepping.has_test()))
    fail("loop: a checkpoint has one step and no test");
  if (stepping.is_endless() && (test != "stops" || stepping.is_reversed))
    fail("loop: with no count of steps, it must run forward until its test stops it");
  if (!stepping.is_endless()) checked_count("loop", "steps", stepping.count);

  const ListFunction f = call.function(0);
  const Values starts = call.values(1);
  const Values arrays = call.values(2);
  const StepScope scope;
  OpenLoop loop(stepping);
  Values arguments{loop.step};
  for (const Value& start : starts) arguments.push_back(loop.add_state(start));
  for (const Value& array : arrays) {
    if (array.ndim() == 0 || array.shape().front() != loop.count)
      fail("loop: {} has no item for each of {} steps", type_of(array), loop.count.str());
    arguments.push_back(loop.add_item(array));
  }
  Values next = f(arguments);
  if (next.size() < starts.size() + (loop.has_test() ? 1 : 0))
    fail("loop: the step must return the next state, what is stacked, and last any condition");
  loop.stacked = take_rest(next, starts.size());
  if (loop.has_test()) {
    loop.condition = convert_to(loop.stacked.back(), {bool_});
    loop.stacked.pop_back();
  }
  if (loop.is_endless() && !loop.stacked.empty()) fail("loop: with no count, it can stack nothing");
  for (std::size_t i = 0; i < starts.size(); ++i) {
    if (next[i].dtype() != starts[i].dtype() || next[i].shape() != starts[i].shape())
      fail("loop: value {} of the state is {} before a step but {} after it", i, type_of(starts[i]),
           type_of(next[i]));
    loop.state[i].next = convert_to(next[i], {starts[i].dtype(), Node::of(starts[i]).weak});
  }
  Values results = results_of(loop.close());
  results.resize(starts.size() + loop.stacked.size());
  for (const Value& result : results) check_shape("loop", result.shape());
  return results;
}

struct Control {
  std::string_view name;
  std::vector<std::string> parameters;
  Values (*read)(const ControlCall&);
};

const Control* control_named(std::string_view name) {
  // Never destroyed, so that files can be read during static destruction.
  static const auto* const table = new std::vector<Control>{
      {"scan", {"f", "init", "xs", "length", "reverse"}, read_scan},
      {"fori_loop", {"lower", "upper", "body_fun", "init_val", "max_steps"}, read_fori_loop},
      {"while_loop", {"cond_fun", "body_fun", "init_val", "max_steps"}, read_while_loop},
      {"cond", {"pred", "true_fun", "false_fun", "operands"}, read_cond},
      {"checkpoint", {"fun", "operands"}, read_checkpoint},
      {"loop", {"f", "init", "xs", "steps", "reverse", "test", "checkpoint"}, read_loop}};
  const auto found = std::ranges::find(*table, name, &Control::name);
  return found == table->end() ? nullptr : &*found;
}

}  // namespace

void carry_out(Evaluator& evaluator, const Assignment& assignment) {
  const auto& [names, expression, place] = assignment;
  const LabelScope label(place);
  const Values values =
      names.size() == 1 ? Values{evaluator.value(expression)} : evaluator.list(expression);
  if (values.size() != names.size())
    throw Mistake{expression.position,
                  fmt::format("{} values cannot take {} names", values.size(), names.size())};
  for (std::size_t i = 0; i < names.size(); ++i) evaluator.values[names[i]] = values[i];
}

void define(Evaluator& evaluator, const std::shared_ptr<const FunctionText>& source) {
  std::shared_ptr<const Definition> definition = definition_of(source, evaluator);
  evaluator.functions[source->name] = std::move(definition);
}

bool is_control_flow(std::string_view name) { return control_named(name) != nullptr; }

std::vector<Value> call_function(Evaluator& evaluator, const Expression& call) {
  const auto own = evaluator.functions.find(call.text);
  if (own == evaluator.functions.end()) {
    const Control& control = *control_named(call.text);
    return control.read(ControlCall(evaluator, call, control.parameters));
  }
  if (!own->second) throw AlreadyReported();
  const Definition& function = *own->second;
  Values arguments;
  for (const Expression* given : Evaluator::bound_arguments(call, function.text->parameters)) {
    if (given != nullptr) arguments.push_back(evaluator.value(*given));
  }
  return call_with(function, arguments);
}

}  // namespace fusewright::detail
