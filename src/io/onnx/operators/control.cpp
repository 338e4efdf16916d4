// If, Loop and Scan.

#include "graph/loops/tracing.h"
#include "graph/operations/axes.h"
#include "io/onnx/operator.h"
#include "io/recipe.h"

namespace fusewright::detail::onnx {
namespace {

/// Whether it follows from constants and shapes alone.
bool is_fixed(const Value& x) {
  return std::ranges::none_of(topological_order({&x, 1}, computed_from), [](const Value& source) {
    return Node::of(source).op == Op::input || Node::of(source).kind() == Kind::fixed;
  });
}

bool is_true(const Use& use, const Value& condition) {
  return use.numbers_in(truth_of("the operator", condition)).front() != 0;
}

/// The shapes in a subgraph may depend on what runs. The graph is then made for the inputs at hand.
Values traced_or_decided(const std::function<Values()>& trace,
                         const std::function<Values()>& decide) {
  try {
    return trace();
  } catch (const ContentsNeeded&) {
    throw;
  } catch (const Error& obstacle) {
    if (NodeBudget::is_spent()) throw;
    try {
      return decide();
    } catch (const ContentsNeeded&) {
      throw;
    } catch (const Error& error) {
      if (std::string_view(error.what()) == obstacle.what()) throw;
      fail("{}; and its course cannot be fixed in advance: {}", obstacle.what(), error.what());
    }
  }
}

Results if_operator(const Use& use) {
  const auto decide = [&] {
    return use.run(is_true(use, use[0]) ? "then_branch" : "else_branch", {});
  };
  if (is_fixed(use[0])) return decide();
  const auto side = [&](const char* name) {
    return [&use, name] { return NamedValues{use.run(name, {})}; };
  };
  return traced_or_decided(
      [&] { return choose_branch(use[0], side("then_branch"), side("else_branch")); }, decide);
}

Values inputs_from(const Use& use, int first, int end) {
  return mapped(sequence(end - first, first), [&](int input) { return use[input]; });
}

/// The state is the condition, and then the node's inputs after its first two.
class LoopReader {
 public:
  explicit LoopReader(const Use& use)
      : use_(use), start_(inputs_from(use, 2, std::max(use.input_count(), 2))) {
    start_.insert(start_.begin(), use.has(1) ? truth_of("Loop", use[1]) : full({}, true, bool_));
  }

  Values traced() const {
    // This trace only shows what kind of loop it is.
    OpenLoop probe{Stepping()};
    const Values state = mapped(start_, [&](const Value& x) { return probe.add_state(x); });
    const StepResults sample = step(probe.step, state);
    const bool has_stacks = !sample.stacked.empty();
    const Value goes_on = sample.state.front();
    const bool keeps_condition = is_same(beneath_copies(goes_on), state.front()) ||
                                 (is_fixed(goes_on) && is_true(use_, goes_on));
    const bool has_fixed_course = use_.has(0) && is_fixed(use_[0]) && is_fixed(start_.front());
    if (keeps_condition && (has_stacks || has_fixed_course))
      return counted(is_true(use_, start_.front()) ? use_.size(0) : 0);
    if (has_stacks) fail("how many outputs it stacks depends on data");

    Values with_count = start_;
    with_count.push_back(full({}, 0, i64));
    Values last = repeat_while(
        [&](const Values& now) {
          return use_.has(0) ? now.front() & (now.back() < reshape(use_[0], {})) : now.front();
        },
        [&](const Values& now) {
          Values next = step(now.back(), {now.begin(), now.end() - 1}).state;
          next.push_back(now.back() + 1);
          return next;
        },
        {with_count}, use_.has(0) && is_fixed(use_[0]) ? limit() : std::nullopt);
    return {last.begin() + 1, last.end() - 1};
  }

  /// Step by step, so that the shapes may change.
  Values unrolled() const {
    constexpr std::int64_t most_steps = 4096;
    const double count = use_.has(0) ? use_.number(0) : infinity;
    Values state = start_;
    std::vector<Values> stacks;
    for (std::int64_t i = 0; static_cast<double>(i) < count && is_true(use_, state.front()); ++i) {
      if (i == most_steps) fail("it has more than the {} steps that can be unrolled", most_steps);
      const StepResults results = step(i, state);
      state = results.state;
      stacks.resize(results.stacked.size());
      for (std::size_t k = 0; k < stacks.size(); ++k) stacks[k].push_back(results.stacked[k]);
    }
    for (const Values& items : stacks) state.push_back(stack(items));
    return {state.begin() + 1, state.end()};
  }

 private:
  static Value beneath_copies(Value x) {
    while (Node::of(x).op == Op::call || Node::of(x).op == Op::reshape)
      x = Value(Node::of(x).operands.front());
    return x;
  }

  /// Exporters write the largest integer for a loop with no limit. Reverse mode needs a real one.
  std::optional<Dim> limit() const {
    constexpr std::int64_t most_saved_steps = 1 << 20;
    Dim count = use_.size(0);
    if (!count.is_constant()) return count;
    return count.value() <= most_saved_steps
               ? std::optional<Dim>(std::max<std::int64_t>(count.value(), 0))
               : std::nullopt;
  }

  StepResults step(const Value& number, Values state) const {
    const Value goes_on = state.front();
    state.insert(state.begin(), cast(number, i64));
    const Values outputs = use_.run("body", state);
    if (outputs.size() < start_.size()) fail("its body has too few outputs");
    StepResults results{{outputs.begin(), outputs.begin() + std::ssize(start_)},
                        {outputs.begin() + std::ssize(start_), outputs.end()}};
    // With no condition among the inputs, the body's is ignored.
    results.state.front() = use_.has(1) ? truth_of("Loop", outputs.front()) : goes_on;
    return results;
  }

  Values counted(const Dim& given) const {
    const Dim count = given.is_constant() ? std::max<std::int64_t>(given.value(), 0) : given;
    auto [state, stacked] =
        trace_loop("Loop", {count}, {start_}, [&](OpenLoop& loop, const Values& now) {
          StepResults results = step(loop.step, now);
          loop.stacked = results.stacked;
          return results.state;
        });
    state.insert(state.end(), stacked.begin(), stacked.end());
    return {state.begin() + 1, state.end()};
  }

  const Use& use_;
  Values start_;
};

Results loop_operator(const Use& use) {
  const LoopReader reader(use);
  return traced_or_decided([&] { return reader.traced(); }, [&] { return reader.unrolled(); });
}

/// Without the batch axis of opset 8.
Values scan_one(const Use& use, const Values& inputs) {
  const std::int64_t array_count = use.integer("num_scan_inputs");
  if (array_count < 1 || array_count > std::ssize(inputs))
    fail("num_scan_inputs must be from 1 to {}, not {}", inputs.size(), array_count);
  const auto setting = [&](std::string_view name, std::size_t position) {
    const auto listed = use.get<Integers>(name, Integers());
    return position < listed.size() ? listed[position] : 0;
  };
  const Values start(inputs.begin(), inputs.end() - array_count);
  Values arrays(inputs.end() - array_count, inputs.end());
  for (std::size_t i = 0; Value & array : arrays) {
    array = axis_moved(array, resolved_axis(setting("scan_input_axes", i), array.ndim()), 0);
    if (setting(use.opset() < 9 ? "directions" : "scan_input_directions", i++) != 0)
      array = flip(array, 0);
  }
  const auto step = [&](Values state, const Values& items) {
    state.insert(state.end(), items.begin(), items.end());
    const Values outputs = use.run("body", state);
    if (outputs.size() < start.size()) fail("its body has too few outputs");
    const auto middle = outputs.begin() + std::ssize(start);
    return StepResults{{outputs.begin(), middle}, {middle, outputs.end()}};
  };
  auto [results, stacks] = scan_over(step, {start}, {arrays}, {}, false);
  for (std::size_t i = 0; i < stacks.size(); ++i) {
    const Value stack = setting("scan_output_directions", i) != 0 ? flip(stacks[i], 0) : stacks[i];
    results.push_back(
        axis_moved(stack, 0, resolved_axis(setting("scan_output_axes", i), stack.ndim())));
  }
  return results;
}

Results scan_operator(const Use& use) {
  if (use.opset() >= 9) return scan_one(use, use.all());
  if (use.has(0)) fail("sequence_lens is not supported");
  const Values inputs = inputs_from(use, 1, std::max(use.input_count(), 1));
  const auto along_batch = [](std::size_t count) {
    return std::vector(count, MappedAxis{0, "an input"});
  };
  return map_over([&](const Values& one) { return scan_one(use, one); }, inputs,
                  along_batch(inputs.size()), along_batch, {});
}

}  // namespace

Operators control_operators() {
  return {{"If", if_operator,
           "If its branches give different shapes, it compiles for each value of the condition"},
          {"Loop", loop_operator,
           "If its shapes change, it is unrolled. With scan outputs, the steps must not depend on "
           "data"},
          {"Scan", scan_operator, "sequence_lens of opset 8 is refused"}};
}

}  // namespace fusewright::detail::onnx
