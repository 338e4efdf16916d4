// Gathers an `Explanation` from a plan.

#include <algorithm>
#include <set>

#include "autodiff/backward.h"
#include "graph/float_mode.h"
#include "runtime/backend.h"
#include "runtime/executable.h"
#include "runtime/inspection.h"

namespace fusewright::detail {
namespace {

std::vector<std::string> strings_of(const Shape& shape) {
  std::vector<std::string> strings(shape.size());
  std::ranges::transform(shape, strings.begin(), &Dim::str);
  return strings;
}

/// The distinct elements of each buffer that a kernel touches.
std::vector<std::int64_t> elements_touched(const Kernel& kernel) {
  std::vector<std::int64_t> counts(kernel.buffers.size());
  for (const Phase& phase : kernel.phases) {
    for_each_access(phase, [&](const Access& access) {
      Dim count = 1;
      for (int axis = 0; axis < phase.axis_count(); ++axis) {
        if (access.strides[axis] != 0 || phase.extent(axis) == 0)
          count = count * phase.extent(axis);
      }
      counts[access.buffer] =
          std::min(counts[access.buffer] + count.example(),
                   element_count(kernel.buffers[access.buffer].shape).example());
    });
  }
  return counts;
}

Explanation::Kernel describe(const Graph& graph, const Kernel& kernel) {
  Explanation::Kernel result;
  result.name = kernel.name;
  std::set<std::string> seen_labels;
  for (const int node : kernel.nodes) {
    result.ops.emplace_back(primitive(graph[node].op).name);
    if (const Label& label = graph[node].label; label && seen_labels.insert(*label).second)
      result.labels.push_back(*label);
  }
  const std::vector<std::int64_t> counts = elements_touched(kernel);
  for (std::size_t i = 0; i < counts.size(); ++i) {
    const Buffer& buffer = kernel.buffers[i];
    const std::int64_t bytes = counts[i] * size_of(buffer.dtype);
    if (buffer.role == Buffer::Role::input || buffer.role == Buffer::Role::scratch)
      result.bytes_read += bytes;
    if (buffer.role == Buffer::Role::output || buffer.role == Buffer::Role::scratch)
      result.bytes_written += bytes;
    if (buffer.role != Buffer::Role::scratch)
      (buffer.role == Buffer::Role::output ? result.outputs : result.inputs).push_back(buffer.name);
  }
  for (const Phase& phase : kernel.phases)
    result.phases.push_back({strings_of(phase.outer), strings_of(phase.inner)});
  return result;
}

}  // namespace

Explanation explain(const Inspection& inspection) {
  const DefaultFloatMode mode;
  const Plan plan =
      make_plan(Graph(inspection.trace), inspection.layouts,
                backend_of(inspection.device).target(inspection.options), inspection.options.fuse);
  Explanation explanation;
  for (const Step& step : plan.steps)
    explanation.kernels.push_back(describe(plan.graph, step.kernel));
  explanation.not_fused = plan.refusals;
  for (const Dim& bytes : plan.slot_bytes)
    explanation.temporary_bytes += round_up(bytes.example(), arena_alignment);
  for (const int input : backward_of(inspection.trace, inspection.argument_count).saved) {
    const Node& node = plan.graph[input];
    if (!node.weak) explanation.saved.push_back({node.name(), example_bytes(node)});
  }
  return explanation;
}

}  // namespace fusewright::detail
