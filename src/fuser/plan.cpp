#include "fuser/plan.h"

#include <algorithm>
#include <set>

#include "fuser/loops/loops.h"
#include "fuser/memory.h"
#include "fuser/nesting.h"
#include "fuser/rewrite/rewrites.h"
#include "fuser/schedule/schedule.h"
#include "graph/passes/simplify.h"
#include "process/fail.h"
#include "process/interrupt.h"

namespace fusewright::detail {
namespace {

std::vector<Launch> launches_of(const LibraryCall& call) {
  return {{.tasks = {{{element_count(call.arrays.back().shape)}}}}};
}

std::vector<Launch> launches_of(const RegionCall& /*call*/) { return {{}}; }
std::vector<Launch> launches_of(const LoopCall& /*call*/) { return {{}}; }

std::vector<Launch> launches_of(const Sort& sort) {
  if (sort.rows * sort.count == 0) return {};
  const Slots unless_none_is_wanted{sort.count, std::numeric_limits<std::int64_t>::max()};
  return {{.tasks = {{{sort.rows}, unless_none_is_wanted}},
           .sizes = {sort.rows, sort.length, sort.count},
           .elements = {sort.rows, sort.length},
           .cost = primitive(Op::argsort).cost}};
}

std::vector<Launch> launches_of(const Kernel& kernel) {
  std::vector<Launch> launches;
  for (int number = 0; number < std::ssize(kernel.phases); ++number) {
    const Phase& phase = kernel.phases[number];
    if (element_count(phase.outer) == 0) continue;
    Launch& launch = launches.emplace_back(Launch{.phase = number, .tasks = phase.grid()});
    for (const std::string& name : kernel.sizes) launch.sizes.push_back(Dim::named(name));
    for (const int axis : phase.divided_axes()) launch.divisors.push_back(phase.slots(axis));
    for (int axis = 0; axis < phase.axis_count(); ++axis) {
      if (axis != phase.worker_axis) launch.elements.push_back(phase.extent(axis));
    }
    if (phase.product) {
      launch.elements.push_back(phase.product->depth);
      continue;
    }
    for (const Instruction& instruction : phase.instructions)
      launch.cost += std::max(1, primitive(instruction.op).cost);
  }
  return launches;
}

/// How the node that holds an output must lie, for the output to have these strides. Nothing if no
/// strides will do, or none that a product can write.
std::optional<Shape> holder_strides(const Graph& graph, int output, const Shape& strides) {
  const Node& holder = graph[holder_of(graph, output)];
  const Strided wanted{graph[output].shape, strides};
  if (reshaped_strides(wanted, {element_count(wanted.shape)}) == Shape{1})
    return row_major_strides(holder.shape);
  std::optional<Shape> own = reshaped_strides(wanted, holder.shape);
  const bool is_fixed =
      holder.kind() == Kind::fixed && holder.op != Op::matmul && holder.op != Op::assemble;
  return is_fixed || (own && holder.op == Op::matmul && own->back() != 1) ? std::nullopt : own;
}

/// Adds a copy to each output whose node cannot write the layout that it is given.
Graph with_writable_outputs(const Graph& graph, const std::vector<Layout>& layouts) {
  if (std::ssize(layouts) <= graph.input_count()) return graph;
  Trace trace = graph.trace();
  for (std::size_t i = 0; graph.input_count() + i < layouts.size(); ++i) {
    Value& output = trace.outputs[i];
    if (!holder_strides(graph, graph.outputs()[i], layouts[graph.input_count() + i].strides))
      output = make_node(Op::copy, output.shape(), {output});
  }
  return Graph(trace);
}

Layouts by_node(const Graph& graph, const std::vector<Layout>& layouts) {
  Layouts placed;
  for (int i = 0; i < std::ssize(layouts); ++i) {
    const int node = i < graph.input_count() ? i : graph.outputs()[i - graph.input_count()];
    Layout& layout = placed[holder_of(graph, node)] = layouts[i];
    if (i < graph.input_count()) continue;
    const std::optional<Shape> strides = holder_strides(graph, node, layout.strides);
    if (!strides) internal_error("an output cannot be written with its strides");
    layout.strides = *strides;
  }
  return placed;
}

void list_launches(Plan& plan, const std::vector<Update>& updates) {
  std::vector<bool> is_update(plan.graph.outputs().size());
  for (const Update& update : updates) is_update[update.output] = !update.is_private;
  const auto is_updated = [&](const Buffer& buffer) {
    return buffer.location.area == Location::Area::output && is_update[buffer.location.index];
  };
  for (int number = 0; const Step& step : plan.steps) {
    for (Launch& launch : std::visit([](const auto& work) { return launches_of(work); }, step)) {
      launch.step = number;
      launch.overwrites_input = std::ranges::any_of(interface_of(step).buffers, is_updated);
      plan.launches.push_back(std::move(launch));
    }
    ++number;
  }
}

}  // namespace

void renumber_refusals(Plan& plan, const std::vector<int>& new_positions) {
  std::set<std::pair<int, int>> listed;
  for (Explanation::Refusal& refusal : std::exchange(plan.refusals, {})) {
    const std::pair<int, int> pair =
        std::minmax(new_positions[refusal.first], new_positions[refusal.second]);
    if (pair.first != pair.second && listed.insert(pair).second)
      plan.refusals.push_back({pair.first, pair.second, std::move(refusal.reason)});
  }
}

Plan::Plan(Graph planned) : graph(std::move(planned)) {}

std::vector<Plan*> Plan::nested() {
  std::vector<Plan*> all;
  for (RegionPlan& region : regions) all.insert(all.end(), {&region.body, &region.start});
  for (LoopPlan& loop : loops) all.insert(all.end(), {&loop.test, &loop.body, &loop.skipped});
  return all;
}

std::vector<const Plan*> Plan::nested() const {
  const std::vector<Plan*> all = const_cast<Plan*>(this)->nested();
  return {all.begin(), all.end()};
}

bool Plan::checks_indices() const {
  return std::ranges::any_of(
      steps, [](const Step& step) { return interface_of(step).fault_buffer() >= 0; });
}

Plan make_plan(const Graph& given, const std::vector<Layout>& layouts, const Target& target,
               bool fuse, const std::vector<Update>& updates) {
  const Habits habits = policy_for(target)->habits;
  Graph graph = simplify(given);
  const auto take = [&](const Rewritten& changed) {
    if (changed) graph = simplify(*changed);
  };
  if (graph.has(is_open_loop)) graph = place_loops(std::move(graph), target, fuse);
  take(make_updates_sparse(graph, updates));
  if (habits.needs_many_threads) take(split_long_scans(graph));
  take(fold_uniform_masks(graph));
  if (fuse) take(spell_out_small_arrays(graph));
  take(deepen_summed_products(graph));
  take(widen_products(graph, target));
  take(move_channels(graph, target));
  take(expand_products(graph, target));
  take(narrow_positions(graph));
  if (habits.needs_many_threads) take(sort_scatters(graph));
  Blocked blocked = fuse ? find_regions(graph, target) : Blocked();
  Plan plan =
      plan_steps(blocked.graph.value_or(graph), layouts, target, fuse, updates, blocked.regions);
  plan.not_blocked = std::move(blocked.refusals);
  return plan;
}

Plan plan_steps(const Graph& given, const std::vector<Layout>& layouts, const Target& target,
                bool fuse, const std::vector<Update>& updates, const std::vector<Region>& regions) {
  const Graph owning = with_writable_outputs(with_own_outputs(given), layouts);
  Plan plan{expose_stores(owning, by_node(owning, layouts), target)};
  const Graph& graph = plan.graph;
  const Layouts placed = by_node(graph, layouts);

  const Grouping grouping = group(graph, fuse);
  plan.refusals = grouping.refusals;
  std::vector<Lowered> lowered;
  for (int i = 0; i < std::ssize(grouping.groups); ++i) {
    check_for_interrupt();
    lowered.push_back(lower(graph, grouping, i, placed, target));
  }
  if (fuse) renumber_refusals(plan, fuse_epilogues(lowered, graph));
  const std::unique_ptr<Policy> policy = policy_for(target);
  for (Lowered& step : lowered) {
    check_for_interrupt();
    plan.steps.push_back(schedule(std::move(step), *policy, plan.worker_counts));
  }

  plan_regions(plan, regions, placed, target);
  plan_loops(plan, placed, target, fuse);
  plan.deferred = update_in_place(plan, updates);
  place_buffers(plan);
  list_launches(plan, updates);
  return plan;
}

std::vector<Layout> row_major_layouts(const std::vector<Value>& inputs) {
  return mapped(inputs, [](const Value& x) { return Layout{row_major_strides(x.shape())}; });
}

}  // namespace fusewright::detail
