// Gathers an `Explanation` from a plan.

#include <algorithm>
#include <set>

#include "autodiff/backward.h"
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
  for (std::size_t buffer = 0; std::holds_alternative<Sort>(step) && buffer < counts.size();
       ++buffer)
    counts[buffer] = whole(buffer);
  for (const Phase& phase : phases_of(step)) {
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

Explanation::Kernel describe(const Graph& graph, const Step& step) {
  const Interface& kernel = interface_of(step);
  Explanation::Kernel result;
  result.name = kernel.name;
  std::set<std::string> seen_labels;
  for (const int node : kernel.nodes) {
    result.ops.emplace_back(primitive(graph[node].op).name);
    if (const Label& label = graph[node].label; label && seen_labels.insert(*label).second)
      result.labels.push_back(*label);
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

void add_steps(const Plan& plan, Explanation& explanation) {
  std::vector<int> positions(plan.steps.size(), -1);
  for (std::size_t i = 0; i < positions.size(); ++i) {
    const Step& step = plan.steps[i];
    if (const auto* call = std::get_if<LibraryCall>(&step)) {
      explanation.library_calls.push_back(call->str());
    } else if (const auto* blocks = std::get_if<RegionCall>(&step)) {
      add_region(plan.regions[blocks->region], explanation);
    } else {
      positions[i] = static_cast<int>(explanation.kernels.size());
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
  for (const Dim& bytes : plan.slot_bytes)
    explanation.temporary_bytes += round_up(bytes.example(), arena_alignment);
  explanation.saved = saved_for_backward(compilation);
  return explanation;
}

Explanation Compiled::explain(const Arguments& arguments) const {
  return detail::explain(compilation_of(state(), arguments));
}

}  // namespace fusewright::detail
