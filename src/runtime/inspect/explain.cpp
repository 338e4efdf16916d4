// Gathers an `Explanation` from a plan.

#include <algorithm>
#include <set>

#include "autodiff/backward.h"
#include "fuser/plan_sizes.h"
#include "process/float_mode.h"
#include "runtime/execute/executor.h"
#include "runtime/inspect/inspect.h"
#include "runtime/tensor/backend.h"

namespace fusewright::detail {
namespace {

std::span<const Phase> phases_of(const Step& step) {
  const auto* kernel = std::get_if<Kernel>(&step);
  return kernel != nullptr ? kernel->phases : std::span<const Phase>();
}

/// The distinct elements of each buffer that a kernel touches.
std::vector<std::int64_t> elements_touched(const Step& step) {
  const std::vector<Buffer>& buffers = interface_of(step).buffers;
  std::vector<std::int64_t> counts(buffers.size());
  const auto whole = [&](std::size_t buffer) {
    return element_count(buffers[buffer].shape).example();
  };
  const std::span<const Phase> phases = phases_of(step);
  if (phases.empty() || !phases.front().repeats.empty())
    return mapped(sequence(static_cast<int>(buffers.size())), whole);
  for (const Phase& phase : phases) {
    const auto add = [&](const Access& access, AxisMask axes) {
      Dim count = 1;
      for (int axis = 0; axis < phase.axis_count(); ++axis) {
        // The runs of a sorted scatter do not overlap: together they take each update once.
        if (phase.is_run(axis)) continue;
        if (access.strides[axis] != 0 || (axes & bit(axis)) != 0 || phase.extent(axis) == 0)
          count = count * phase.extent(axis);
      }
      counts[access.buffer] =
          std::min(counts[access.buffer] + count.example(), whole(access.buffer));
    };
    for (const Instruction& instruction : phase.instructions) {
      if (instruction.is_load()) add(instruction.access, instruction.axes);
    }
    for (const Store* store : phase.stores()) add(store->access, store->axes);
    if (const auto& product = phase.product) {
      const auto add_matrices = [&](const Access& access, const Dim& rows, const Dim& columns) {
        const Dim count = element_count(product->batch) * rows * columns;
        if (access.buffer >= 0)
          counts[access.buffer] =
              std::min(counts[access.buffer] + count.example(), whole(access.buffer));
      };
      add_matrices(product->left, product->rows, product->depth);
      add_matrices(product->right, product->depth, product->columns);
      add_matrices(product->result, product->rows, product->columns);
    }
  }
  return counts;
}

/// Visits the node and, if it is a kernel of loops, all the work in that.
void for_each_part(const Node& node, const std::function<void(const Node&)>& visit) {
  if (!is_loop(node) || !node.loop().rows) visit(node);
  if (!is_loop(node)) return;
  for (const Value& value : topological_order(node.loop().body.outputs, computed_from)) {
    const Node& part = Node::of(value);
    if (part.kind() > Kind::view && part.op != Op::result) for_each_part(part, visit);
  }
}

Explanation::Loop describe(const Stepping& loop, const Label& label) {
  Explanation::Loop result;
  if (!loop.is_endless()) result.steps = loop.count.str();
  if (label) result.label = *label;
  return result;
}

Explanation::Kernel describe(const Graph& graph, const Step& step) {
  const Interface& kernel = interface_of(step);
  Explanation::Kernel result;
  result.name = kernel.name;
  std::set<std::string> seen_labels;
  for (const int node : kernel.nodes) {
    for_each_part(graph[node], [&](const Node& part) {
      result.ops.emplace_back(primitive(part.op).name);
      if (part.label && seen_labels.insert(*part.label).second)
        result.labels.push_back(*part.label);
    });
  }
  const std::vector<std::int64_t> counts = elements_touched(step);
  for (std::size_t i = 0; i < counts.size(); ++i) {
    const Buffer& buffer = kernel.buffers[i];
    const std::int64_t bytes = counts[i] * size_of(buffer.dtype);
    if (buffer.role == Buffer::Role::input || buffer.role == Buffer::Role::scratch)
      result.bytes_read += bytes;
    if (buffer.role == Buffer::Role::output || buffer.role == Buffer::Role::scratch)
      result.bytes_written += bytes;
    if (buffer.role != Buffer::Role::scratch && buffer.role != Buffer::Role::fault)
      (buffer.role == Buffer::Role::output ? result.outputs : result.inputs).push_back(buffer.name);
  }
  if (const auto* sort = std::get_if<Sort>(&step))
    result.phases.push_back({{sort->rows.str()}, {sort->length.str()}});
  for (const Phase& phase : phases_of(step)) {
    if (!phase.repeats.empty()) {
      result.phases.push_back({mapped(phase.serial, &Dim::str), {}});
      continue;
    }
    Shape in_turn = phase.serial;
    in_turn.insert(in_turn.end(), phase.inner.begin(), phase.inner.end());
    if (phase.product) in_turn.push_back(phase.product->depth);
    result.phases.push_back({mapped(phase.outer, &Dim::str), mapped(in_turn, &Dim::str)});
  }
  return result;
}

void add_steps(const Plan& plan, Explanation& explanation);

void add_region(const RegionPlan& region, Explanation& explanation) {
  const auto first_kernel = static_cast<int>(explanation.kernels.size());
  const auto first_call = static_cast<int>(explanation.library_calls.size());
  add_steps(region.start, explanation);
  add_steps(region.body, explanation);
  const Blocking& blocking = region.blocking;
  explanation.regions.push_back(
      {mapped(blocking.batch, &Dim::str), blocking.rows.str(), blocking.block_rows(),
       blocking.is_parallel, blocking.columns.has_value(), region.unskipped,
       sequence(static_cast<int>(explanation.kernels.size()) - first_kernel, first_kernel),
       sequence(static_cast<int>(explanation.library_calls.size()) - first_call, first_call)});
}

void add_nested_loop(const LoopPlan& loop, const Label& label, Explanation& explanation) {
  const std::size_t position = explanation.loops.size();
  const auto first_kernel = static_cast<int>(explanation.kernels.size());
  explanation.loops.push_back(describe(loop.stepping, label));
  for (const Plan* part : {&loop.test, &loop.body, &loop.skipped}) add_steps(*part, explanation);
  explanation.loops[position].reason = loop.stepping.why_nested;
  explanation.loops[position].kernels =
      sequence(static_cast<int>(explanation.kernels.size()) - first_kernel, first_kernel);
}

void add_loops_in_kernel(const Node& kernel, int position, Explanation& explanation) {
  for_each_part(kernel, [&](const Node& part) {
    if (!is_loop(part)) return;
    const Dim rows = kernel.loop().rows.value_or(1);
    Explanation::Loop& loop = explanation.loops.emplace_back(describe(part.loop(), part.label));
    loop.in_kernel = true;
    loop.reason = rows == 1
                      ? "its state is small"
                      : fmt::format("each of {} rows has a small state of its own", rows.str());
    loop.kernels = {position};
  });
}

void add_steps(const Plan& plan, Explanation& explanation) {
  std::vector<int> positions(plan.steps.size(), -1);
  for (std::size_t i = 0; i < positions.size(); ++i) {
    const Step& step = plan.steps[i];
    if (const auto* call = std::get_if<LibraryCall>(&step)) {
      explanation.library_calls.push_back(call->str());
    } else if (const auto* blocks = std::get_if<RegionCall>(&step)) {
      add_region(plan.regions[blocks->region], explanation);
    } else if (const auto* steps = std::get_if<LoopCall>(&step)) {
      add_nested_loop(plan.loops[steps->loop], plan.graph[steps->nodes.front()].label, explanation);
    } else {
      positions[i] = static_cast<int>(explanation.kernels.size());
      for (const int node : interface_of(step).nodes)
        add_loops_in_kernel(plan.graph[node], positions[i], explanation);
      explanation.kernels.push_back(describe(plan.graph, step));
    }
  }
  for (const auto& [first, second, reason] : plan.refusals) {
    if (positions[first] >= 0 && positions[second] >= 0)
      explanation.not_fused.push_back({positions[first], positions[second], reason});
  }
}

/// Nothing if the function has no backward, as when a `custom_vjp` captures an argument.
decltype(Explanation::saved) saved_for_backward(const Compilation& compilation) {
  const DefaultFloatScope floats(compilation.options.default_float);
  SplitTrace halves;
  try {
    halves = split_for_backward(with_key_input(compilation.recording.results_only()),
                                compilation.layouts.size(),
                                repeated_products(compilation.device, compilation.options));
  } catch (const Error&) {
    return {};
  }
  decltype(Explanation::saved) saved;
  const std::vector<Value>& given = halves.backward.inputs;
  for (const Value& value :
       std::span(given).first(given.size() - compilation.recording.result_count())) {
    const Node& node = Node::of(value);
    if (!node.weak) saved.push_back({node.name(), example_bytes(node)});
  }
  return saved;
}

}  // namespace

Explanation explain(const Compilation& compilation) {
  const DefaultFloatMode mode;
  const Plan plan = compilation.plan(backend_of(compilation.device).target(compilation.options));
  Explanation explanation;
  add_steps(plan, explanation);
  explanation.not_blocked = plan.not_blocked;
  explanation.temporary_bytes = arena_bytes(plan, SizeBindings());
  explanation.saved = saved_for_backward(compilation);
  return explanation;
}

Explanation Compiled::explain(const Arguments& arguments) const {
  return detail::explain(compilation_of(state(), arguments));
}

}  // namespace fusewright::detail
