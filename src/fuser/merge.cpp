#include <algorithm>
#include <map>

#include "fuser/clusters.h"
#include "fuser/partition.h"

namespace fusewright::detail {
namespace {

/// A merge can remove the obstacle to an earlier one, so refusals are tried again.
constexpr int max_rounds = 4;

const char* barrier_between(const Node& producer, const Source& source) {
  if (producer.kind() == Kind::placement)
    return "the second reads an array that the first assembles";
  if (source.aligned) return nullptr;
  return producer.kind() == Kind::reduction
             ? "the second broadcasts the result of a reduction in the first"
             : "the second reads the first's result through a broadcast or a slice";
}

/// Counting narrow dtypes as 4 bytes keeps a mask in order with the arithmetic around it.
std::int64_t traffic(const Node& node) {
  return element_count(node.shape).example() * std::max<std::int64_t>(size_of(node.dtype), 4);
}

std::vector<Neighbours> connect_members(const Graph& graph, const Dataflow& flow,
                                        Clusters& clusters) {
  std::vector<Neighbours> neighbours;
  std::vector<int> last_reader(graph.size(), -1);
  for (int node = 0; node < graph.size(); ++node) {
    if (!flow.is_member[node]) continue;
    for (const Source& source : flow.sources[node]) {
      const Node& read = graph[source.node];
      if (flow.is_member[source.node]) {
        clusters.connect(source.node, node, barrier_between(read, source));
        neighbours.push_back({source.node, node, 2 * traffic(read)});
      }
      if (!source.aligned) continue;
      const int sibling = std::exchange(last_reader[source.node], node);
      if (sibling >= 0) neighbours.push_back({sibling, node, traffic(read)});
    }
  }
  std::ranges::stable_sort(neighbours, std::greater(), &Neighbours::bytes_saved);
  return neighbours;
}

/// Returns true if the pair was newly merged.
bool try_merge(Neighbours& pair, Clusters& clusters, std::vector<Space>& spaces) {
  pair.refusal.clear();
  const int a = clusters.find(pair.first);
  const int b = clusters.find(pair.second);
  if (a == b) return false;
  auto joined = join(spaces[a], spaces[b]);
  if (auto* reason = std::get_if<std::string>(&joined)) {
    pair.refusal = std::move(*reason);
    return false;
  }
  if (std::optional<std::string> reason = clusters.merge(a, b)) {
    pair.refusal = std::move(*reason);
    return false;
  }
  spaces[clusters.find(a)] = std::get<Space>(std::move(joined));
  return true;
}

}  // namespace

Partition merge_greedily(const Graph& graph, const Dataflow& flow, bool fuse) {
  Clusters clusters(graph.size());
  Partition partition{{}, connect_members(graph, flow, clusters)};
  std::vector<Space> spaces(graph.size());
  for (int node = 0; node < graph.size(); ++node) {
    if (flow.is_member[node]) spaces[node] = space_of(graph, node);
  }
  bool merging = fuse;
  for (int round = 0; merging && round < max_rounds; ++round) {
    merging = false;
    for (Neighbours& pair : partition.neighbours)
      merging = try_merge(pair, clusters, spaces) || merging;
  }
  if (!fuse) {
    for (Neighbours& pair : partition.neighbours) pair.refusal = "fusion is switched off";
  }

  std::map<int, Part> by_position;
  for (int node = 0; node < graph.size(); ++node) {
    if (!flow.is_member[node]) continue;
    Part& part = by_position[clusters.position(node)];
    if (part.members.empty()) part.space = spaces[clusters.find(node)];
    part.members.push_back(node);
  }
  for (auto& [position, part] : by_position) partition.parts.push_back(std::move(part));
  return partition;
}

}  // namespace fusewright::detail
