#include "fuser/nesting.h"

#include <fmt/format.h>

#include "fuser/plan_sizes.h"
#include "graph/passes/simplify.h"

namespace fusewright::detail {
namespace {

class RegionPlanner {
 public:
  RegionPlanner(const Graph& graph, const Region& region, RegionCall& call)
      : graph_(graph), region_(region), call_(call) {}

  RegionPlan run(const Layouts& layouts, const std::map<std::pair<int, std::int64_t>, int>& results,
                 Target target) {
    const int node = call_.nodes.front();
    for (const int operand : graph_.operands(node)) add_operand(operand, layouts);
    layouts_.resize(region_.body.inputs.size());
    const int first_result = static_cast<int>(call_.buffers.size());
    std::vector<int> accumulators;
    std::vector<Layout> start_layouts;
    for (int i = 0; i < std::ssize(region_.results); ++i) {
      const Node& type = region_.result_types[i];
      const auto used = results.find({node, i});
      const bool is_used = used != results.end();
      add({"", is_used ? Buffer::Role::output : Buffer::Role::scratch, type.dtype, type.shape, true,
           is_used ? used->second : -1},
          {type.shape, row_major_strides(type.shape)}, region_.results[i]);
      if (region_.results[i].combine == Op::copy) continue;
      accumulators.push_back(first_result + i);
      start_layouts.push_back({{1}, layouts_.back().aligned});
    }
    call_.name = fmt::format("region{}", call_.region);
    target.runs_on_one_thread = region_.blocking.is_parallel;
    const auto planned = [&](const Trace& trace, const std::vector<Layout>& own,
                             const char* suffix) {
      Plan plan = plan_steps(simplify(Graph(trace)), own, target, true);
      for (Step& step : plan.steps) {
        std::string& name = interface_of(step).name;
        name = fmt::format("{}{}_{}", call_.name, suffix, name);
      }
      return plan;
    };
    return {region_.blocking,
            planned(region_.body, layouts_, ""),
            planned(region_.start, start_layouts, "_start"),
            accumulators,
            accesses_,
            first_result,
            region_.unskipped};
  }

 private:
  void add_operand(int operand, const Layouts& layouts) {
    const int array = array_behind(graph_, operand);
    const Node& node = graph_[array];
    const auto found = layouts.find(array);
    const Layout* layout = found == layouts.end() ? nullptr : &found->second;
    add({"", node.weak ? Buffer::Role::number : Buffer::Role::input, node.dtype, node.shape,
         layout == nullptr || layout->aligned, array},
        strided_view(graph_.value(operand), layout).value_or(Strided()),
        region_.operands[call_.buffers.size()]);
  }

  void add(const Buffer& buffer, const Strided& array, const Port& port) {
    const Access& access = accesses_.emplace_back(Access{
        static_cast<int>(call_.buffers.size()), array.offset,
        mapped(port.axes, [&](int axis) { return axis < 0 ? Dim(0) : array.strides[axis]; })});
    // Every block must start on a boundary.
    Shape steps = access.strides;
    steps.end()[-3] = steps.end()[-3] * region_.blocking.row_step();
    steps.end()[-2] = steps.end()[-2] * column_step;
    if (region_.blocking.workers == 1) steps.pop_back();
    steps.push_back(access.offset);
    const auto keeps_alignment = [&](const Dim& step) {
      return is_multiple_of(step * size_of(buffer.dtype), 16);
    };
    layouts_.push_back({array.strides,
                        buffer.aligned && std::ranges::all_of(steps, keeps_alignment),
                        port.combine});
    call_.buffers.push_back(buffer);
  }

  const Graph& graph_;
  const Region& region_;
  RegionCall& call_;
  std::vector<Layout> layouts_;
  std::vector<Access> accesses_;
};

}  // namespace

void plan_regions(Plan& plan, const std::vector<Region>& regions, const Layouts& layouts,
                  const Target& target) {
  if (regions.empty()) return;
  const Graph& graph = plan.graph;
  std::map<std::pair<int, std::int64_t>, int> results;
  for (int node = 0; node < graph.size(); ++node) {
    if (graph[node].op == Op::result)
      results[{graph.operands(node).front(), graph[node].size().value()}] = node;
  }
  std::vector<RegionCall*> calls;
  std::int64_t bytes = 0;
  for (Step& step : plan.steps) {
    auto* call = std::get_if<RegionCall>(&step);
    if (call == nullptr) continue;
    const Region& region = regions[std::exchange(call->region, static_cast<int>(calls.size()))];
    const RegionPlan& planned = plan.regions.emplace_back(
        RegionPlanner(graph, region, *call).run(layouts, results, target));
    bytes = std::max(bytes, block_bytes(planned, SizeBindings()) *
                                blocks_at_once(planned, SizeBindings(), target.threads));
    calls.push_back(call);
  }
  for (RegionCall* call : calls) {
    call->buffers.push_back(
        {"", Buffer::Role::scratch, u8, {Dim::named(region_bytes_name, bytes)}});
    if (plan.regions[call->region].body.checks_indices())
      call->buffers.push_back({"", Buffer::Role::fault, i64, {3}});
  }
}

}  // namespace fusewright::detail
