// Traces `scan`, `fori_loop` and `while_loop`.

#include "graph/loops/tracing.h"

#include <fusewright/ops.h>

#include "graph/operations/promotion.h"
#include "graph/passes/default_float.h"
#include "graph/passes/random_keys.h"
#include "graph/size_watch.h"
#include "process/fail.h"

namespace fusewright::detail {
namespace {

/// Derivatives and planning recurse through nested loops.
constexpr int deepest_steps = 16;

thread_local int step_depth = 0;

bool has_open_type(const Value& x) { return Node::of(x).weak || Node::of(x).adapts; }

/// Whether converting keeps the kind of a number, or widens it.
bool can_become(DType from, DType to) {
  return from == bool_ || is_floating(to) || (is_integer(from) && is_integer(to));
}

bool has_same_type(const Value& a, const Value& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape() && Node::of(a).weak == Node::of(b).weak &&
         Node::of(a).adapts == Node::of(b).adapts;
}

/// The first state as the step would have it, given that it has now made `next` of `start`.
Value retyped_start(const Value& given, const Value& start, const Value& next) {
  const bool fits = can_become(given.dtype(), next.dtype()) &&
                    (given.ndim() == 0 || given.shape() == next.shape());
  const bool is_weaker =
      Node::of(next).weak ? !Node::of(start).weak : Node::of(next).adapts && !has_open_type(start);
  if (!has_open_type(given) || !fits || is_weaker || has_same_type(start, next)) return start;
  if (Node::of(next).weak) return convert_to(given, {next.dtype(), true});
  const Value typed =
      cast(expand_to(convert_to(given, {next.dtype()}), next.shape()), next.dtype());
  return Node::of(next).adapts ? adapting(typed) : typed;
}

/// A sentinel such as the largest integer would otherwise wrap.
bool fits_as_start(const Value& given, DType dtype) {
  const Node& node = Node::of(given);
  if (!node.weak || node.op != Op::constant || !is_integer(node.dtype) || !is_integer(dtype))
    return true;
  const auto [lowest, highest] = range_of(dtype);
  return node.constant().bits >= lowest && node.constant().bits <= highest;
}

/// Nothing if it cannot take the type of `start`.
std::optional<Value> as_next(const Value& next, const Value& start) {
  const bool converts = has_open_type(next) && can_become(next.dtype(), start.dtype());
  if ((!converts && next.dtype() != start.dtype()) ||
      (next.shape() != start.shape() && !Node::of(next).weak))
    return std::nullopt;
  return expand_to(convert_to(next, {start.dtype(), Node::of(start).weak}), start.shape());
}

Value keeping_adaptation(const Value& model, const Value& x) {
  return Node::of(model).adapts ? adapting(cast(x, x.dtype())) : x;
}

/// Each step draws numbers of its own.
void vary_keys(OpenLoop& loop, const Values& keys) {
  if (keys.empty()) return;
  loop.set_outputs(loop.replaced(loop.outputs(), mapped(keys, [&](const Value& key) {
                                   return std::pair(key, random_bits(key, loop.step));
                                 })));
}

bool has_checkpoint(const OpenLoop& loop) {
  return std::ranges::any_of(loop.walk(loop.outputs()), [&](const Value& x) {
    return loop.is_new(x) && is_loop(Node::of(x)) && Node::of(x).loop().is_checkpoint;
  });
}

Stepping until_stopped(std::string_view operation, const std::optional<Dim>& max_steps) {
  return {
      .count = max_steps ? checked_count(operation, "max_steps", *max_steps) : Stepping::endless,
      .test = Stepping::Test::stops};
}

/// Nothing if it is computed when the function runs.
std::optional<Dim> as_known_size(const Value& x, int depth = 0) {
  constexpr int deepest = 16;
  const Node& node = Node::of(x);
  if (!is_integer(node.dtype) || depth == deepest) return std::nullopt;
  if (node.op == Op::constant) return node.constant().bits;
  if (node.op == Op::size) return node.size();
  if (node.op == Op::call) return as_known_size(node.operands.front(), depth + 1);
  if (node.dtype != i64 || (node.op != Op::add && node.op != Op::sub && node.op != Op::mul))
    return std::nullopt;
  const std::optional<Dim> a = as_known_size(node.operands.front(), depth + 1);
  const std::optional<Dim> b = a ? as_known_size(node.operands.back(), depth + 1) : std::nullopt;
  if (!a || !b) return std::nullopt;
  return node.op == Op::mul ? *a * *b : *a + *b * (node.op == Op::sub ? -1 : 1);
}

}  // namespace

Dim checked_count(std::string_view operation, std::string_view what, const Dim& count) {
  SizeWatch::require({count}, [&] {
    return fmt::format("{}: {} must not be negative, but is {}", operation, what, count.str());
  });
  if (count.is_constant() && count.value() >= Stepping::endless)
    fail("{}: {} must be below 2^53, but is {}", operation, what, count.str());
  return count;
}

void with_label(const std::string& label, const std::function<void()>& make) {
  const LabelScope scope(std::make_shared<const std::string>(label));
  make();
}

StepScope::StepScope() {
  if (step_depth == deepest_steps) fail("loops and branches may nest only {} deep", deepest_steps);
  ++step_depth;
}

StepScope::~StepScope() { --step_depth; }

int StepScope::depth() { return step_depth; }

std::string name_among(const NamedValues& values, std::size_t position, std::string_view whole) {
  if (position < values.names.size()) return values.names[position];
  return values.values.size() == 1 ? std::string(whole)
                                   : fmt::format("value {} of {}", position, whole);
}

Value truth_of(std::string_view operation, const Value& condition) {
  const Dim count = element_count(condition.shape());
  if (!count.is_constant() || count != 1)
    fail("{}: the condition must be one value, not {}; reduce it with any or all, or use vmap",
         operation, type_of(condition));
  return reshape_to(convert_to(condition, {bool_}), {});
}

StepResults trace_loop(std::string_view operation, const Stepping& stepping,
                       const NamedValues& start, const StepTracer& trace_step) {
  const StepScope scope;
  Values starts = start.values;
  // Each round can settle one more value, which the others follow.
  for (std::size_t rounds_left = 2 * starts.size() + 2;; --rounds_left) {
    OpenLoop loop(stepping);
    const KeyScope keys;
    const Values next = trace_step(loop, mapped(starts, [&](const Value& x) {
                                     return keeping_adaptation(x, loop.add_state(x));
                                   }));
    if (next.size() != starts.size())
      fail("{}: the state has {} values, but the step returns {}", operation, starts.size(),
           next.size());
    const Values tried = starts;
    for (std::size_t i = 0; rounds_left > 0 && i < starts.size(); ++i)
      starts[i] = retyped_start(start.values[i], starts[i], next[i]);
    if (!std::ranges::equal(starts, tried, is_same)) continue;

    for (std::size_t i = 0; i < starts.size(); ++i) {
      if (!fits_as_start(start.values[i], starts[i].dtype()))
        fail("{}: {} starts at {}, which does not fit the {} that a step makes of it", operation,
             name_among(start, i, "the state"), Node::of(start.values[i]).constant().bits,
             type_of(starts[i]));
      const std::optional<Value> fitted = as_next(next[i], starts[i]);
      if (!fitted)
        fail("{}: {} is {} before a step but {} after it; it must keep its dtype and its shape",
             operation, name_among(start, i, "the state"), type_of(starts[i]), type_of(next[i]));
      loop.state[i].next = *fitted;
    }
    vary_keys(loop, Values(keys.drawn()));
    const Value closed = loop.close();
    const std::optional<Values> chunked =
        !loop.has_test() && has_checkpoint(loop) ? in_square_root_memory(closed) : std::nullopt;
    const Values results = chunked ? *chunked : results_of(closed);
    const auto stacks = results.begin() + std::ssize(starts);
    return {mapped(sequence(static_cast<int>(starts.size())),
                   [&](int i) { return keeping_adaptation(starts[i], results[i]); }),
            {stacks, stacks + std::ssize(loop.stacked)}};
  }
}

StepResults scan_over(const std::function<StepResults(const Values&, const Values&)>& step,
                      const NamedValues& start, const NamedValues& arrays,
                      const std::optional<Dim>& length, bool reverse) {
  std::optional<Dim> count = length;
  std::string source = length ? "length is " + length->str() : "";
  for (std::size_t i = 0; i < arrays.values.size(); ++i) {
    const Value& array = arrays.values[i];
    const std::string says = fmt::format("{} is {}", name_among(arrays, i, "xs"), type_of(array));
    if (array.ndim() == 0) fail("scan: {}, which has no axis to scan along", says);
    if (count && *count != array.shape().front())
      fail("scan: the first axes must have one size, but {} and {}", source, says);
    if (!std::exchange(count, array.shape().front())) source = says;
  }
  if (!count) fail("scan: there are no arrays to scan; give some, or give length");
  // Like a number, an array with no dtype may yet meet f64.
  const Values wide = mapped(arrays.values, [](const Value& array) {
    return Node::of(array).adapts ? adapting(cast(array, f64)) : array;
  });
  const auto trace_step = [&](OpenLoop& loop, const Values& state) {
    const auto item_of = [&](const Value& x) { return keeping_adaptation(x, loop.add_item(x)); };
    StepResults results = step(state, mapped(wide, item_of));
    for (const Value& x : results.stacked) {
      loop.stacked.push_back(Node::of(x).adapts ? cast(x, default_float()) : strengthened(x));
      Shape stack = x.shape();
      stack.insert(stack.begin(), loop.count);
      check_shape("scan", stack);
    }
    return results.state;
  };
  return trace_loop("scan", {checked_count("scan", "length", *count), reverse}, start, trace_step);
}

Values count_between(const Value& lower, const Value& upper,
                     const std::function<Values(const Value&, const Values&)>& step,
                     const NamedValues& start, const std::optional<Dim>& max_steps) {
  for (const Value& bound : {lower, upper}) {
    if (!is_integer(bound.dtype()) || bound.ndim() != 0)
      fail("fori_loop: each bound must be one integer, not {}", type_of(bound));
  }
  const std::optional<Dim> first = as_known_size(lower);
  const std::optional<Dim> end = as_known_size(upper);
  Stepping stepping = until_stopped("fori_loop", max_steps);
  if (first && end) {
    const Dim span = SizeWatch::decide(*end - *first).value_or(true) ? *end - *first : 0;
    if (!max_steps || SizeWatch::decide(*max_steps - span) == true)
      stepping = {checked_count("fori_loop", "the number of steps", span)};
  }
  const auto trace_step = [&](OpenLoop& loop, const Values& state) {
    const Value index =
        first && is_zero(*first) && Node::of(lower).weak ? loop.step : loop.step + lower;
    if (loop.has_test()) loop.condition = truth_of("fori_loop", index < upper);
    return step(index, state);
  };
  return trace_loop("fori_loop", stepping, start, trace_step).state;
}

Values repeat_while(const std::function<Value(const Values&)>& goes_on, const ListFunction& step,
                    const NamedValues& start, const std::optional<Dim>& max_steps) {
  const auto trace_step = [&](OpenLoop& loop, const Values& state) {
    loop.condition = truth_of("while_loop", goes_on(state));
    return step(state);
  };
  return trace_loop("while_loop", until_stopped("while_loop", max_steps), start, trace_step).state;
}

}  // namespace fusewright::detail
