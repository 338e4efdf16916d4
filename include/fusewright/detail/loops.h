#pragma once

// Loops and branches on plain lists of values.

#include <fusewright/detail/transforms.h>
#include <fusewright/error.h>

namespace fusewright::detail {

/// Values, and what errors call them. Those that have no name are numbered.
struct NamedValues {
  Values values;
  std::vector<std::string> names = {};
};

struct StepResults {
  Values state;
  Values stacked;
};

StepResults scan_over(
    const std::function<StepResults(const Values& state, const Values& items)>& step,
    const NamedValues& start, const NamedValues& arrays, const std::optional<Dim>& length,
    bool reverse);

Values count_between(const Value& lower, const Value& upper,
                     const std::function<Values(const Value& index, const Values& state)>& step,
                     const NamedValues& start, const std::optional<Dim>& max_steps);

Values repeat_while(const std::function<Value(const Values& state)>& goes_on,
                    const ListFunction& step, const NamedValues& start,
                    const std::optional<Dim>& max_steps);

Values choose_branch(const Value& condition, const std::function<NamedValues()>& if_true,
                     const std::function<NamedValues()>& if_false);

Values without_saving(const std::function<Values()>& f);

/// The nodes that `make` makes say that they came from there, as "model.py:4" does.
void with_label(const std::string& label, const std::function<void()>& make);

/// The leaves of what a step returned, whose vectors must be as long as those of `model`.
template <typename Tree>
Values leaves_like(const Tree& model, const Tree& returned, const std::string& complaint) {
  Flat<Value> flat = Flat<Value>::of(returned);
  if (flat.lengths != Flat<Value>::of(model).lengths) throw Error(complaint);
  return std::move(flat.leaves);
}

/// `tree`, with a `Value` for each number, tensor or variable.
template <typename Tree>
auto as_values(const Tree& tree) {
  return arranged_as(tree, leaves_of(tree));
}

}  // namespace fusewright::detail
