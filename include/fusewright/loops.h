#pragma once

// Loops and branches inside a trace. Their functions are traced for one step, however many steps
// there are, and may capture any values. State is a value, or tuples, vectors and structs of them.

#include <fusewright/detail/loops.h>

namespace fusewright {

struct ScanOptions {
  /// The number of steps. It is needed only if there are no arrays.
  std::optional<Dim> length = {};
  /// True starts from the last items. Each step's output is still stacked where its items lay.
  bool reverse = false;
};

/// What a step of `scan` returns in place of an output, if it has none.
inline constexpr std::tuple<> no_output;

/// `step(state, items)` returns a pair of the next state and an output. It is given each position
/// along the first axis of `arrays` in turn. Returns the last state, and the outputs stacked.
template <typename Step, typename State, typename Arrays>
  requires(!std::same_as<Arrays, ScanOptions>)
auto scan(const Step& step, const State& start, const Arrays& arrays,
          const ScanOptions& options = {}) {
  using namespace detail;
  const auto model = as_values(start);
  const auto whole = as_values(arrays);
  decltype(as_values(std::get<1>(step(model, whole)))) output;
  const auto flat = [&](const Values& state, const Values& items) {
    const auto pair = step(arranged_as(model, state), arranged_as(whole, items));
    output = as_values(std::get<1>(pair));
    return StepResults{
        leaves_like<decltype(as_values(start))>(model, std::get<0>(pair),
                                                "scan: a vector in the state changes its length"),
        leaves_of(output)};
  };
  StepResults results =
      scan_over(flat, {leaves_of(model)}, {leaves_of(whole)}, options.length, options.reverse);
  return std::pair{arranged_as(model, std::move(results.state)),
                   arranged_as(output, std::move(results.stacked))};
}

/// The same for `step(state)`, which reads no arrays.
template <typename Step, typename State>
auto scan(const Step& step, const State& start, const ScanOptions& options) {
  return scan([&](const auto& state, std::tuple<> /*items*/) { return step(state); }, start,
              std::tuple<>(), options);
}

/// A bound of `fori_loop`: a number, a size or a computed integer.
struct LoopBound {
  template <std::integral T>
  LoopBound(T number) : value(number) {}
  LoopBound(const Dim& size) : value(size) {}
  LoopBound(Value computed) : value(std::move(computed)) {}

  Value value;
};

/// The state after `step(index, state)`, for each index from `lower` up to `upper`. With computed
/// bounds, it is a `while_loop`.
template <typename Step, typename State>
auto fori_loop(const LoopBound& lower, const LoopBound& upper, const Step& step, const State& start,
               const std::optional<Dim>& max_steps = {}) {
  using namespace detail;
  const auto model = as_values(start);
  const auto flat = [&](const Value& index, const Values& state) {
    return leaves_like<decltype(as_values(start))>(
        model, step(index, arranged_as(model, state)),
        "fori_loop: a vector in the state changes its length");
  };
  return arranged_as(model,
                     count_between(lower.value, upper.value, flat, {leaves_of(model)}, max_steps));
}

/// Applies `step(state)` while `goes_on(state)` holds, but at most `max_steps` times. Reverse mode
/// needs that limit.
template <typename Test, typename Step, typename State>
auto while_loop(const Test& goes_on, const Step& step, const State& start,
                const std::optional<Dim>& max_steps = {}) {
  using namespace detail;
  const auto model = as_values(start);
  const auto test = [&](const Values& state) -> Value {
    return goes_on(arranged_as(model, state));
  };
  const auto flat = [&](const Values& state) {
    return leaves_like<decltype(as_values(start))>(
        model, step(arranged_as(model, state)),
        "while_loop: a vector in the state changes its length");
  };
  return arranged_as(model, repeat_while(test, flat, {leaves_of(model)}, max_steps));
}

/// `if_true(operands...)` or `if_false(operands...)`. Only the one that is chosen runs.
template <typename IfTrue, typename IfFalse, typename... Operands>
auto cond(const Value& condition, const IfTrue& if_true, const IfFalse& if_false,
          const Operands&... operands) {
  using namespace detail;
  decltype(as_values(if_true(as_values(operands)...))) model;
  Values results = choose_branch(
      condition,
      [&] { return NamedValues{leaves_of(model = as_values(if_true(as_values(operands)...)))}; },
      [&] {
        return NamedValues{
            leaves_like<decltype(model)>(model, if_false(as_values(operands)...),
                                         "cond: the branches return vectors of different lengths")};
      });
  return arranged_as(model, std::move(results));
}

/// `f`, whose gradient computes it again and saves nothing from inside it. As the step of a loop,
/// it also has the loop save only about the square root of its states.
template <detail::HasFixedSignature F>
auto checkpoint(F f) {
  using namespace detail;
  return over_arguments(to_traced(std::move(f)), [](const auto& traced, const auto& arguments) {
    decltype(as_values(std::apply(traced, arguments))) model;
    Values results =
        without_saving([&] { return leaves_of(model = as_values(std::apply(traced, arguments))); });
    return arranged_as(model, std::move(results));
  });
}

}  // namespace fusewright
