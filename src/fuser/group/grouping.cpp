#include "fuser/group/grouping.h"

#include <algorithm>
#include <set>

#include "fuser/group/partition.h"

namespace fusewright::detail {
namespace {

constexpr std::size_t max_recomputed_nodes = 12;
constexpr std::size_t max_recomputed_reads = 3;
constexpr int max_sections = 16;

/// Stops storing `node` if computing it again beats writing and reading it. That may need only what
/// is in memory anyway, and far smaller values such as a row's sum, which are then stored instead.
void consider_recomputing(const Graph& graph, const Dataflow& flow, std::vector<bool>& stored,
                          int node) {
  const std::int64_t elements = element_count(graph[node].shape).example();
  std::set<int> computed;
  std::set<int> read;
  for (std::vector<int> stack{node}; !stack.empty();) {
    const int current = stack.back();
    stack.pop_back();
    if (!computed.insert(current).second) continue;
    const bool repeats_costly_work =
        flow.cost[current] > primitive(graph[current].op).cost + 2 * std::ssize(computed) + 8;
    if (!is_cheap(graph[current].op) || repeats_costly_work ||
        computed.size() > max_recomputed_nodes)
      return;
    for (const Source& source : flow.sources[current]) {
      const Node& operand = graph[source.node];
      if (stored[source.node] || operand.op == Op::input ||
          8 * element_count(operand.shape).example() <= elements) {
        read.insert(source.node);
      } else {
        stack.push_back(source.node);
      }
    }
  }
  std::int64_t bytes = 0;
  for (const int source : read) bytes += example_bytes(graph[source]);
  // What a mask compares is nearly always read by the mask's user too.
  if (read.size() > max_recomputed_reads ||
      (graph[node].dtype != bool_ && bytes > 2 * example_bytes(graph[node])))
    return;
  stored[node] = false;
  for (const int source : read) stored[source] = flow.is_member[source];
}

std::vector<bool> choose_stored(const Graph& graph, const Dataflow& flow,
                                const std::vector<int>& part_of, bool fuse) {
  std::vector<bool> stored = flow.is_kept;
  for (int node = 0; node < graph.size(); ++node) {
    if (!flow.is_member[node]) continue;
    for (const Source& source : flow.sources[node]) {
      if (flow.is_member[source.node] && part_of[source.node] != part_of[node])
        stored[source.node] = true;
    }
  }
  for (int node = 0; fuse && node < graph.size(); ++node) {
    if (stored[node] && !flow.is_kept[node]) consider_recomputing(graph, flow, stored, node);
  }
  return stored;
}

/// For each part, the one in whose kernel it runs. A part that only copies a piece of a concat,
/// such as the zeros of a pad, waits for the last part that writes that concat.
std::vector<int> choose_hosts(const Graph& graph, const Dataflow& flow,
                              const std::vector<Part>& parts) {
  struct Host {
    int part;
    int sections;
  };
  std::vector<int> hosts = sequence(static_cast<int>(parts.size()));
  std::unordered_map<int, Host> by_container;
  for (int part = static_cast<int>(parts.size()) - 1; part >= 0; --part) {
    const std::vector<int>& members = parts[part].members;
    const int container = flow.container[members.front()];
    const auto only_copies = [&](int member) {
      return graph[member].op == Op::place && flow.container[member] == container;
    };
    std::size_t reads = 0;
    for (const int member : members) reads += flow.sources[member].size();
    const auto host = by_container.find(container);
    if (std::ranges::all_of(members, only_copies) && reads <= 2 && host != by_container.end() &&
        host->second.sections < max_sections) {
      hosts[part] = host->second.part;
      ++host->second.sections;
      continue;
    }
    for (const int member : members) {
      if (graph[member].op == Op::place) by_container[flow.container[member]] = {part, 1};
    }
  }
  return hosts;
}

std::vector<Explanation::Refusal> refusals_among(const std::vector<Neighbours>& neighbours,
                                                 const std::vector<int>& group_of) {
  std::map<std::pair<int, int>, std::string> reasons;
  for (const Neighbours& pair : neighbours) {
    const auto [first, second] = std::minmax(group_of[pair.first], group_of[pair.second]);
    if (first == second || first == Grouping::not_stored) continue;
    reasons.emplace(std::pair(first, second),
                    pair.refusal.empty()
                        ? "together they have too many operations or arguments for one kernel"
                        : pair.refusal);
  }
  return mapped(reasons, [](const auto& entry) {
    return Explanation::Refusal{entry.first.first, entry.first.second, entry.second};
  });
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
  const std::vector<int> hosts = choose_hosts(graph, flow, parts);

  std::vector<int> group_of(graph.size(), Grouping::not_stored);
  Grouping grouping{{}, group_of, partition.seats, flow.container, {}};
  std::vector<std::vector<int>> guests(parts.size());
  for (int part = 0; part < std::ssize(parts); ++part) {
    guests[hosts[part]].insert(guests[hosts[part]].begin(), part);
    const int number = static_cast<int>(grouping.groups.size());
    Group next;
    for (const int guest : guests[part]) {
      Section section{parts[guest].space, parts[guest].members};
      std::erase_if(section.results, [&](int member) {
        if (graph[member].op == Op::result)
          grouping.writer[member] = grouping.writer[graph.operands(member).front()];
        return !stored[member] || graph[member].op == Op::assemble ||
               graph[member].op == Op::result;
      });
      if (section.results.empty()) continue;
      for (const int member : parts[guest].members) group_of[member] = number;
      for (const int result : section.results) {
        grouping.writer[result] = number;
        if (graph[result].op == Op::place)
          grouping.writer[flow.container[result]] = group_of[flow.container[result]] = number;
      }
      next.push_back(std::move(section));
    }
    if (!next.empty()) grouping.groups.push_back(std::move(next));
  }
  grouping.refusals = refusals_among(partition.neighbours, group_of);
  return grouping;
}

}  // namespace fusewright::detail
