#include "fuser/lower/row_loops.h"

#include "fuser/lower/loop_tree.h"
#include "fuser/lower/unrolling.h"
#include "graph/operations/promotion.h"
#include "graph/passes/instantiate.h"
#include "process/fail.h"
#include "process/interrupt.h"

namespace fusewright::detail {
namespace {

/// Each is an axis of the kernel, and a mask has only so many bits.
constexpr std::size_t most_loops_in_kernel = 32;
/// A GPU's kernel takes 4,096 bytes of parameters.
constexpr std::size_t most_loop_buffers = 400;
constexpr std::int64_t guessed_steps = 1024;

class RowLoopLowering final : public UnrollingLowering {
 public:
  /// `loops` has one for the steps of each member, and then those of the rows, which are frame 0.
  RowLoopLowering(const LoopTree& tree, const Loop& whole, const Layouts& layouts, Kernel& kernel,
                  const Loops& loops)
      : UnrollingLowering(tree.graph(), layouts, kernel, loops,
                          bit(static_cast<int>(tree.members().size())) - 1),
        tree_(tree),
        rows_(whole.rows.value_or(1)),
        rows_come_last_(whole.rows_come_last),
        row_(indices_.flattened(indices_.walk(frames_[0], 0))),
        is_read_(graph_.size()),
        is_written_(graph_.size()) {
    for (int node = 0; node < graph_.size(); ++node) {
      for (const int operand : graph_.operands(node)) is_read_[operand] = true;
    }
    for (std::size_t i = 0; i < graph_.outputs().size(); ++i)
      (i < whole.body.outputs.size() ? is_written_ : is_read_)[graph_.outputs()[i]] = true;
  }

  Lowered run() {
    Lowered lowered{Kernel(), {}};
    for (const int member : tree_.roots()) lowered.repeats.push_back(repeat_for(member, 0));
    for_each_repeat(lowered.repeats, [&](const Repeat& repeat) {
      if (repeat.is_endless) builder_.nest.loops[repeat.axis] = guessed_steps;
    });
    builder_.nest.stores.clear();
    lowered.nests = {std::move(builder_.nest)};
    return lowered;
  }

 private:
  /// An array of which each row holds its own elements, in values or on a tape.
  struct Held {
    RowSplit split;
    std::vector<int> elements = {};
    int tape = -1;
    /// The loops along which a tape is written anew.
    AxisMask varies = 0;
  };

  RowSplit split_of(const Value& x) const {
    const std::optional<RowSplit> split = split_by_rows(x.shape(), rows_, rows_come_last_);
    if (!split) throw Obstacle{fmt::format("{} is too large for one row", type_of(x))};
    return *split;
  }

  Index own_element(const RowSplit& split, std::int64_t element) {
    if (!split.has_rows) return {{split.before}, {fixed(element)}};
    return {{split.before, rows_, split.after},
            {fixed(element / split.after), row_, fixed(element % split.after)}};
  }

  static Index at_step(Index index, const Dim& count, const Coordinate& step) {
    index.shape.insert(index.shape.begin(), count);
    index.at.insert(index.at.begin(), step);
    return index;
  }

  std::vector<int> elements_of(const Value& x, const RowSplit& split) {
    return mapped(sequence(static_cast<int>(split.count())), [&](int element) {
      return value_of(tree_.number(x), own_element(split, element));
    });
  }

  int given_value(DType dtype, AxisMask axes) {
    return builder_.add(
        {.op = Op::result, .dtype = dtype, .constant = {given_values_++}, .over = axes});
  }

  Repeat repeat_for(int member, AxisMask outside) {
    check_for_interrupt();
    const auto& [node, open, in_test, in_step] = tree_.members()[member];
    const AxisMask inside = outside | bit(member);
    Repeat repeat{member, open.is_reversed, open.is_endless()};
    Coordinate step = indices_.zero();
    step.steps[member] = 1;
    steps_[tree_.number(open.step)] = step;
    for (const auto& [array, current] : open.items)
      items_[tree_.number(current)] = {tree_.number(array), step};

    std::vector<Held> last;
    for (const auto& [start, current, next] : open.state) {
      const RowSplit split = split_of(start);
      const AxisMask rows = split.has_rows ? mask_of(frames_[0]) : 0;
      Held& now = held_[tree_.number(current)] = {split};
      last.push_back({split});
      for (const int first : elements_of(start, split)) {
        now.elements.push_back(given_value(start.dtype(), inside | rows));
        last.back().elements.push_back(given_value(start.dtype(), outside | rows));
        repeat.carries.push_back({now.elements.back(), first, 0, last.back().elements.back()});
      }
    }
    for (const int inner : in_test) repeat.in_test.push_back(repeat_for(inner, inside));
    if (open.has_test()) add_condition(open, repeat);
    for (const int inner : in_step) repeat.in_step.push_back(repeat_for(inner, inside));
    auto carry = repeat.carries.begin();
    for (const OpenLoop::State& one : open.state) {
      for (const int next : elements_of(one.next, split_of(one.start))) (carry++)->next = next;
    }

    for (const auto& [position, result] : results_in(graph_, node)) {
      if (position >= std::ssize(last)) {
        stack(open.stacked[position - last.size()], result, step, outside, repeat);
        continue;
      }
      const Held& held = held_[result] = last[position];
      for (std::int64_t i = 0; is_written_[result] && i < held.split.count(); ++i)
        repeat.after.stores.push_back(
            store(held.elements[i], result, own_element(held.split, i), 0));
    }
    return repeat;
  }

  void add_condition(const OpenLoop& open, Repeat& repeat) {
    const auto starts_with_rows = [&](const Value& x) {
      const RowSplit split = split_of(x);
      return split.has_rows && split.before == 1;
    };
    if (open.condition.ndim() > 0 && rows_ != 1 &&
        (element_count(open.condition.shape()) != rows_ ||
         !std::ranges::all_of(open.outputs(), starts_with_rows)))
      throw Obstacle{"its condition belongs to other rows than its state"};
    repeat.stops = open.test == Stepping::Test::stops;
    const std::vector<int> truths = elements_of(open.condition, split_of(open.condition));
    repeat.condition = joined(Op::bit_or, truths, bool_);
  }

  void stack(const Value& item, int result, const Coordinate& step, AxisMask outside,
             Repeat& repeat) {
    const RowSplit split = split_of(item);
    const Dim& count = graph_[result].shape.front();
    const int tape = static_cast<int>(kernel_.buffers.size());
    if (is_read_[result]) {
      kernel_.buffers.push_back({"", Buffer::Role::scratch, item.dtype(), {count, split.count()}});
      held_[result] = {split, {}, tape, outside | mask_of(frames_[0])};
    }
    const auto add = [&](Store taken) {
      repeat.step.stores.push_back(taken);
      taken.value = builder_.constant({}, item.dtype());
      if (repeat.condition >= 0) repeat.skipped.stores.push_back(taken);
    };
    for (std::int64_t i = 0; const int value : elements_of(item, split)) {
      if (is_read_[result]) add({value, {tape, i, indices_.scaled(step, split.count()).steps}});
      if (is_written_[result])
        add(store(value, result, at_step(own_element(split, i), count, step), 0));
      ++i;
    }
  }

  Wanted make(int number, const Index& index) override {
    if (const auto step = steps_.find(number); step != steps_.end())
      return builder_.convert(indices_.value_of(step->second), i64);
    if (const auto item = items_.find(number); item != items_.end()) {
      const auto& [array, step] = item->second;
      return want(array, at_step(index, graph_[array].shape.front(), step));
    }
    if (const auto held = held_.find(number); held != held_.end())
      return read(held->second, graph_[number].dtype, indices_.flattened(index));
    return graph_[number].op == Op::input ? load(number, index)
                                          : UnrollingLowering::make(number, index);
  }

  /// The row-major `place` must be among the row's own elements.
  int read(const Held& held, DType dtype, const Coordinate& place) {
    const RowSplit& split = held.split;
    // A tape has so many elements of the array for each step.
    const Dim period = held.tape < 0 ? 0 : (split.has_rows ? rows_ : 1) * split.count();
    const auto in_steps = [&](const Dim& distance) {
      if (is_zero(distance)) return std::optional<Dim>(0);
      return is_zero(period) ? std::nullopt : exact_quotient(distance, period);
    };
    const auto start_of = [&](std::int64_t element) {
      return indices_.flattened(own_element(split, element));
    };

    Coordinate step{.steps = indices_.zero().steps, .guard = place.guard};
    const Coordinate first = start_of(0);
    bool is_own = true;
    for (std::size_t loop = 0; loop < step.steps.size(); ++loop) {
      const std::optional<Dim> steps = in_steps(place.steps[loop] - first.steps[loop]);
      is_own = is_own && steps && (is_zero(*steps) || loop < tree_.members().size());
      step.steps[loop] = steps.value_or(0);
    }
    const auto fetch = [&](std::int64_t element) {
      if (held.tape < 0) return held.elements[element];
      const Coordinate on_tape = indices_.scaled(step, split.count());
      const std::vector<int> operands = indirection(on_tape);
      return builder_.add({.op = operands.empty() ? Op::input : Op::gather,
                           .dtype = dtype,
                           .operands = operands,
                           .access = {held.tape, on_tape.offset + element, on_tape.steps},
                           .over = held.varies});
    };

    for (std::int64_t element = 0; is_own && element < split.count(); ++element) {
      const Dim own = start_of(element).offset;
      const std::optional<Dim> steps = in_steps(place.offset - own);
      if (!steps) continue;
      step.offset = *steps;
      if (place.value < 0) return fetch(element);
      // A computed index picks among the row's elements, unless it could pick a step.
      if (held.tape >= 0 && step.steps == indices_.zero().steps) break;
      int value = fetch(element);
      for (std::int64_t other = 0; other < split.count(); ++other) {
        const int is_picked =
            builder_.apply(Op::eq, {place.value, builder_.size(start_of(other).offset - own)});
        if (other != element) value = builder_.apply(Op::where, {is_picked, fetch(other), value});
      }
      return value;
    }
    throw Obstacle{"a step reads the state of other rows"};
  }

  const LoopTree& tree_;
  Dim rows_;
  bool rows_come_last_;
  /// The number of the row in hand.
  Coordinate row_;
  // By node:
  std::vector<bool> is_read_;
  std::vector<bool> is_written_;
  std::map<int, Held> held_;
  std::map<int, Coordinate> steps_;
  /// An item's array, and its step.
  std::map<int, std::pair<int, Coordinate>> items_;
  std::int64_t given_values_ = 0;
};

/// Its buffers name the nodes of the tree's graph. Throws `Obstacle`.
Lowered lowered_tree(const LoopTree& tree, const Loop& whole, const Layouts& layouts) {
  if (tree.members().size() > most_loops_in_kernel)
    throw Obstacle{fmt::format("it has more than {} loops and branches", most_loops_in_kernel)};
  Loops loops;
  for (const LoopTree::Member& member : tree.members()) loops.extents.push_back(member.open.count);
  loops.frames = {loops.add(whole.rows.value_or(1))};
  return with_splits(loops, [&](const Loops& split) {
    Kernel kernel;
    Lowered lowered = RowLoopLowering(tree, whole, layouts, kernel, split).run();
    if (kernel.buffers.size() > most_loop_buffers) throw Obstacle{"it has too many arrays"};
    lowered.row_loops = split.frames[0];
    lowered.step = std::move(kernel);
    return lowered;
  });
}

}  // namespace

std::optional<RowSplit> split_by_rows(const Shape& shape, const Dim& rows, bool rows_come_last) {
  // With few rows, the lanes do better along the array.
  const std::int64_t most = magnitude(rows) < 4 ? 36 : 144;
  const auto count_of = [&](std::size_t first, std::size_t end) {
    return element_count({shape.begin() + static_cast<std::ptrdiff_t>(first),
                          shape.begin() + static_cast<std::ptrdiff_t>(end)});
  };
  const auto is_small = [&](const Dim& count) {
    return count.is_constant() && count.value() > 0 && count.value() <= most;
  };
  std::optional<RowSplit> split;
  for (std::size_t first = 0; rows != 1 && first < shape.size(); ++first) {
    for (std::size_t end = first + 1; end <= shape.size(); ++end) {
      const Dim before = count_of(0, first);
      const Dim after = count_of(end, shape.size());
      if (count_of(first, end) == rows && is_small(before * after) && (!split || rows_come_last))
        split = RowSplit{before.value(), after.value(), true};
    }
  }
  const Dim all = element_count(shape);
  return split || !is_small(all) ? split : RowSplit{all.value()};
}

std::string obstacle_to_kernel(const Loop& loop) {
  try {
    lowered_tree(LoopTree(loop.body), loop, {});
    return "";
  } catch (const Obstacle& obstacle) {
    return obstacle.reason;
  }
}

Lowered lower_row_loops(const Graph& graph, int loop, const Layouts& layouts) {
  const Loop& whole = graph[loop].loop();
  // The kernel reads each array in the shape that it has in memory.
  Trace trace{{}, {}, whole.body.output_names};
  Values operands{whole.body.inputs.front()};
  std::vector<int> arrays;
  Layouts own_layouts;
  for (const int operand : graph.operands(loop)) {
    const int array = holder_of(graph, operand);
    const Node& node = graph[array];
    const auto position = std::ranges::find(arrays, array) - arrays.begin();
    if (position == std::ssize(arrays)) {
      arrays.push_back(array);
      trace.inputs.push_back(make_input("", node.dtype, node.shape, node.weak));
      if (layouts.contains(array)) own_layouts[static_cast<int>(position)] = layouts.at(array);
    }
    operands.push_back(reshape_to(trace.inputs[position], graph[operand].shape));
  }
  trace.outputs = instantiate(whole.body, operands, {});

  const LoopTree tree(trace);
  Lowered lowered;
  try {
    lowered = lowered_tree(tree, whole, own_layouts);
  } catch (const Obstacle& obstacle) {
    internal_error("a loop no longer fits its kernel: " + obstacle.reason);
  }
  auto& kernel = std::get<Kernel>(lowered.step);
  const std::multimap<int, int> results = results_in(graph, loop);
  for (Buffer& buffer : kernel.buffers) {
    if (buffer.role == Buffer::Role::scratch) continue;
    if (buffer.role != Buffer::Role::output) {
      buffer.node = arrays[buffer.node];
      continue;
    }
    const std::vector<int>& outputs = tree.graph().outputs();
    const auto result =
        results.find(static_cast<int>(std::ranges::find(outputs, buffer.node) - outputs.begin()));
    if (result == results.end()) internal_error("nothing reads what a loop's kernel writes");
    buffer.node = result->second;
    buffer.aligned = !layouts.contains(buffer.node) || layouts.at(buffer.node).aligned;
  }
  const auto checks = [](const Instruction& one) { return one.op == Op::wrap_index; };
  if (std::ranges::any_of(lowered.nests.front().instructions, checks))
    kernel.buffers.push_back({"", Buffer::Role::fault, i64, {3}});
  kernel.nodes = {loop};
  return lowered;
}

}  // namespace fusewright::detail
