#include "runtime/jit/prelude.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "fuser/rewrite/rewrites.h"
#include "graph/passes/instantiate.h"
#include "graph/passes/simplify.h"
#include "runtime/cuda/gpu.h"
#include "runtime/execute/executor.h"
#include "runtime/tensor/call_memory.h"
#include "runtime/tensor/cell.h"
#include "runtime/tensor/derived.h"

namespace fusewright::detail {
namespace {

std::vector<Keep> what_to_keep(const Compilation& function) {
  const Recording& recording = function.recording;
  std::vector<Keep> keep(recording.trace.inputs.size());
  for (std::size_t i = 0; i < recording.captured.size(); ++i) {
    const Variable& variable = recording.captured[i];
    if (!stamp_of(variable.tensor())) continue;
    // These often change between calls: data that is refilled, or the rate of a training step.
    const bool is_restless = Cell::of(variable).is_plain_tensor || !recording.updated.empty();
    keep[function.layouts.size() + i] = is_restless ? Keep::conversions : Keep::everything;
  }
  for (const Update& update : function.updates()) keep[update.input] = Keep::nothing;
  return keep;
}

class Prelude {
 public:
  using Results = std::shared_ptr<const std::vector<Tensor>>;

  Prelude(const Halves& halves, std::unique_ptr<Executable> executable, Device device)
      : weights_(halves.weights), executable_(std::move(executable)), device_(device) {
    for (const Value& output : halves.before.outputs)
      types_.emplace_back(values_of(output.shape()), output.dtype());
  }

  Results results(std::span<const Argument> inputs) {
    // A graph must find the weights as they are each time that it runs.
    if (cuda::CallScope(device_).is_captured()) return compute(inputs);
    const auto stamp_at = [&](std::size_t i) { return stamp_of(*inputs[weights_[i]].tensor); };
    return results_.get(weights_.size(), stamp_at, [&] {
      Results fresh = compute(inputs);
      // Later calls may be on other streams.
      device_.synchronize();
      return fresh;
    });
  }

 private:
  Results compute(std::span<const Argument> inputs) const {
    auto fresh = std::make_shared<std::vector<Tensor>>();
    for (const auto& [shape, dtype] : types_)
      fresh->push_back(allocate_tensor(shape, dtype, device_));
    std::vector<Argument> weights = mapped(weights_, [&](int input) { return inputs[input]; });
    executable_->run(weights, *fresh);
    return fresh;
  }

  std::vector<int> weights_;
  std::unique_ptr<Executable> executable_;
  Device device_;
  std::vector<std::pair<Sizes, DType>> types_;
  Derived<std::vector<Tensor>> results_;
};

class AfterPrelude final : public Executable {
 public:
  AfterPrelude(std::shared_ptr<Prelude> prelude, std::unique_ptr<Executable> rest)
      : prelude_(std::move(prelude)), rest_(std::move(rest)) {}

  void run(std::span<const Argument> inputs, std::span<const Tensor> outputs) const override {
    const Prelude::Results prepared = prelude_->results(inputs);
    CallMemory memory;
    std::pmr::vector<Argument> all(&memory);
    all.reserve(inputs.size() + prepared->size());
    all.assign(inputs.begin(), inputs.end());
    all.insert(all.end(), prepared->begin(), prepared->end());
    rest_->run(all, outputs);
  }

 private:
  std::shared_ptr<Prelude> prelude_;
  std::unique_ptr<Executable> rest_;
};

}  // namespace

Halves split_off_prelude(const Graph& graph, std::vector<Keep> keep, const Target& target) {
  std::vector<bool> is_converted_for_library(graph.size());
  for (int node = 0; node < graph.size(); ++node) {
    if (!goes_to_onednn(graph[node], target)) continue;
    for (const int operand : graph.operands(node)) {
      const int array = array_behind(graph, operand);
      is_converted_for_library[array] = widens_half(graph[array]);
    }
  }
  keep.resize(graph.size(), Keep::everything);
  // For a node that depends only on weights and constants, the bytes of the largest of them.
  std::vector<std::optional<std::int64_t>> source_bytes(graph.size());
  for (int number = 0; number < graph.size(); ++number) {
    const Node& node = graph[number];
    std::optional<std::int64_t>& bytes = source_bytes[number] = 0;
    for (const int operand : graph.operands(number)) {
      bytes =
          bytes && source_bytes[operand] ? std::max(bytes, source_bytes[operand]) : std::nullopt;
      keep[number] = std::min(keep[number], keep[operand]);
    }
    if (node.op == Op::input) bytes = example_bytes(node);
    const bool is_conversion = node.op == Op::input ||
                               (node.kind() == Kind::view && node.op != Op::concat &&
                                node.op != Op::gather && node.op != Op::windows) ||
                               is_converted_for_library[number];
    if (keep[number] < (is_conversion ? Keep::conversions : Keep::everything)) bytes.reset();
    // Keeping what is much larger than its sources would cost more than computing it.
    constexpr std::int64_t small = 1 << 16;
    // A loop may have named sizes within it.
    const bool has_named_size = node.op == Op::size || is_loop(node) ||
                                !element_count(node.shape).is_constant() ||
                                (node.op == Op::slice && !node.stride().start.is_constant()) ||
                                (node.op == Op::wrap_index && !node.bound().size.is_constant());
    if (has_named_size ||
        (bytes && example_bytes(node) > std::max(small, 2 * *bytes) && node.op != Op::constant))
      bytes.reset();
  }
  Halves halves{{}, {}, graph.trace()};
  std::unordered_set<int> hoisted;
  const auto hoist = [&](int view) {
    // Views cost nothing, so what lies beneath them is kept.
    int node = array_behind(graph, view);
    // A kernel is quicker to widen half precision than to read twice the bytes.
    if (widens_half(graph[node]) && !is_converted_for_library[node])
      node = array_behind(graph, graph.operands(node).front());
    const bool is_work = graph[node].kind() != Kind::leaf && graph[node].op != Op::wrap_index;
    if (!source_bytes[view] || !is_work || !hoisted.insert(node).second) return;
    halves.before.outputs.push_back(graph.value(node));
    halves.rest.inputs.push_back(make_input(fmt::format("prepared{}", hoisted.size() - 1),
                                            graph[node].dtype, graph[node].shape));
  };
  std::unordered_map<const Node*, int> positions;
  for (int node = 0; node < graph.size(); ++node) {
    if (node < graph.input_count()) positions[&graph[node]] = node;
    if (!source_bytes[node]) std::ranges::for_each(graph.operands(node), hoist);
  }
  halves.before.output_names = default_output_names(halves.before.outputs.size());
  for (const Value& value : topological_order(halves.before.outputs, computed_from)) {
    if (Node::of(value).op != Op::input) continue;
    halves.before.inputs.push_back(value);
    halves.weights.push_back(positions.at(&Node::of(value)));
  }
  // `instantiate` replaces whichever nodes are listed as inputs.
  Trace cut = graph.trace();
  std::ranges::copy(halves.before.outputs, std::back_inserter(cut.inputs));
  halves.rest.outputs = instantiate(cut, halves.rest.inputs, {});
  return halves;
}

Binder load_with_prelude(const Compilation& function) {
  const std::vector<Keep> keep = what_to_keep(function);
  const auto is_kept = [](Keep work) { return work != Keep::nothing; };
  if (!function.options.fuse || std::ranges::none_of(keep, is_kept)) return {};
  const Target target = backend_of(function.device).target(function.options);
  Graph graph = simplify(Graph(function.recording.trace));
  if (const Rewritten widened = widen_products(graph, target)) graph = simplify(*widened);
  const Halves halves = split_off_prelude(with_own_outputs(graph), keep, target);
  if (halves.before.outputs.empty()) return {};

  const auto load = [&](const Trace& trace, const std::vector<Layout>& layouts,
                        const std::vector<Update>& updates) {
    return load_plan(make_plan(Graph(trace), layouts, target, true, updates), function.device,
                     function.options);
  };
  std::vector<Layout> layouts = row_major_layouts(halves.rest.inputs);
  std::ranges::copy(function.input_layouts(), layouts.begin());
  std::vector<Layout> weight_layouts =
      mapped(halves.weights, [&](int input) { return layouts[input]; });
  const auto prelude = std::make_shared<Prelude>(
      halves, load(halves.before, weight_layouts, {})({}), function.device);
  return
      [prelude, rest = load(halves.rest, layouts, function.updates())](const SizeBindings& sizes) {
        return std::make_unique<AfterPrelude>(prelude, rest(sizes));
      };
}

}  // namespace fusewright::detail
