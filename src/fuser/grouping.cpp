#include "fuser/grouping.h"

#include <algorithm>
#include <set>

#include "fuser/partition.h"

namespace fusewright::detail {
namespace {

constexpr std::size_t max_recomputed_nodes = 12;
constexpr std::size_t max_recomputed_reads = 3;

/// True if computing `node` again from what is in memory anyway beats writing and reading it.
bool is_worth_recomputing(const Graph& graph, const Dataflow& flow, const std::vector<bool>& stored,
                          int node) {
  std::set<int> computed;
  std::set<int> read;
  for (std::vector<int> stack{node}; !stack.empty();) {
    const int current = stack.back();
    stack.pop_back();
    if (!computed.insert(current).second) continue;
    if (!is_cheap(graph[current].op) || computed.size() > max_recomputed_nodes) return false;
    for (const Source& source : flow.sources[current]) {
      if (stored[source.node] || graph[source.node].op == Op::input) {
        read.insert(source.node);
      } else {
        stack.push_back(source.node);
      }
    }
  }
  std::int64_t bytes = 0;
  for (const int source : read) bytes += example_bytes(graph[source]);
  // What a mask compares is nearly always read by the mask's user too.
  return read.size() <= max_recomputed_reads &&
         (graph[node].dtype == bool_ || bytes <= 2 * example_bytes(graph[node]));
}

std::vector<bool> choose_stored(const Graph& graph, const Dataflow& flow,
                                const std::vector<int>& part_of, bool fuse) {
  std::vector<bool> stored = flow.is_output;
  for (int node = 0; node < graph.size(); ++node) {
    if (!flow.is_member[node]) continue;
    for (const Source& source : flow.sources[node]) {
      if (flow.is_member[source.node] && part_of[source.node] != part_of[node])
        stored[source.node] = true;
    }
  }
  for (int node = 0; fuse && node < graph.size(); ++node) {
    if (stored[node] && !flow.is_output[node] && is_worth_recomputing(graph, flow, stored, node))
      stored[node] = false;
  }
  return stored;
}

}  // namespace

Grouping group(const Graph& graph, bool fuse) {
  const Dataflow flow = trace_dataflow(graph, fuse);
  const Partition partition = merge_greedily(graph, flow, fuse);
  const std::vector<Part> parts = cut_oversized(graph, flow, partition.parts);
  std::vector<int> part_of(graph.size());
  for (int part = 0; part < std::ssize(parts); ++part) {
    for (const int member : parts[part].members) part_of[member] = part;
  }
  const std::vector<bool> stored = choose_stored(graph, flow, part_of, fuse);

  Grouping grouping{{}, std::vector<int>(graph.size(), Grouping::not_stored), {}};
  std::vector<int> group_of_part(parts.size(), Grouping::not_stored);
  for (std::size_t part = 0; part < parts.size(); ++part) {
    Group next{parts[part].space, parts[part].members};
    std::erase_if(next.results, [&](int member) { return !stored[member]; });
    if (next.results.empty()) continue;
    group_of_part[part] = static_cast<int>(grouping.groups.size());
    for (const int result : next.results) grouping.writer[result] = group_of_part[part];
    grouping.groups.push_back(std::move(next));
  }

  std::set<std::pair<int, int>> reported;
  for (const Neighbours& pair : partition.neighbours) {
    const auto [first, second] =
        std::minmax(group_of_part[part_of[pair.first]], group_of_part[part_of[pair.second]]);
    if (first == second || first == Grouping::not_stored || !reported.emplace(first, second).second)
      continue;
    grouping.refusals.push_back(
        {first, second,
         pair.refusal.empty() ? "together they have too many operations or arguments for one kernel"
                              : pair.refusal});
  }
  std::ranges::sort(grouping.refusals, {},
                    [](const auto& refusal) { return std::pair(refusal.first, refusal.second); });
  return grouping;
}

}  // namespace fusewright::detail
