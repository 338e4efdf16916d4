#include "graph/passes/min_cut.h"

#include <algorithm>

namespace fusewright::detail {

void FlowNetwork::connect(int from, int to, std::int64_t capacity) {
  leaving_[from].push_back(static_cast<int>(edges_.size()));
  edges_.push_back({to, capacity});
  leaving_[to].push_back(static_cast<int>(edges_.size()));
  edges_.push_back({from, 0});
}

std::vector<int> FlowNetwork::distances_from(int source) const {
  std::vector<int> distances(leaving_.size(), -1);
  distances[source] = 0;
  std::vector<int> queue{source};
  for (std::size_t next = 0; next < queue.size(); ++next) {
    const int vertex = queue[next];
    for (const int edge : leaving_[vertex]) {
      const auto [to, spare] = edges_[edge];
      if (spare == 0 || distances[to] >= 0) continue;
      distances[to] = distances[vertex] + 1;
      queue.push_back(to);
    }
  }
  return distances;
}

void FlowNetwork::saturate_shortest_paths(int source, int sink, std::vector<int> distances) {
  std::vector<std::size_t> tried(leaving_.size());
  std::vector<int> path;
  const auto spare_of = [&](int edge) { return edges_[edge].spare; };
  while (distances[source] == 0) {
    const int vertex = path.empty() ? source : edges_[path.back()].to;
    if (vertex == sink) {
      const auto narrowest = std::ranges::min_element(path, {}, spare_of);
      const std::int64_t flow = spare_of(*narrowest);
      for (const int edge : path) {
        edges_[edge].spare -= flow;
        edges_[edge ^ 1].spare += flow;
      }
      path.erase(narrowest, path.end());
    } else if (tried[vertex] == leaving_[vertex].size()) {
      distances[vertex] = -1;
      if (!path.empty()) path.pop_back();
    } else if (const int edge = leaving_[vertex][tried[vertex]];
               spare_of(edge) > 0 && distances[edges_[edge].to] == distances[vertex] + 1) {
      path.push_back(edge);
    } else {
      ++tried[vertex];
    }
  }
}

std::vector<bool> FlowNetwork::source_side(int source, int sink) {
  std::vector<int> distances = distances_from(source);
  for (; distances[sink] >= 0; distances = distances_from(source))
    saturate_shortest_paths(source, sink, distances);
  std::vector<bool> reached(distances.size());
  for (std::size_t vertex = 0; vertex < reached.size(); ++vertex)
    reached[vertex] = distances[vertex] >= 0;
  return reached;
}

}  // namespace fusewright::detail
