#pragma once

#include <cstdint>
#include <vector>

namespace fusewright::detail {

/// A flow network. Its minimum cut is found by Dinic's algorithm, without recursion.
class FlowNetwork {
 public:
  static constexpr std::int64_t unlimited = std::int64_t{1} << 62;

  explicit FlowNetwork(int vertices) : leaving_(vertices) {}

  void connect(int from, int to, std::int64_t capacity = unlimited);
  /// Which vertices lie on the source's side of the minimum cut that is nearest to it. Every path
  /// to the sink must have an edge of limited capacity.
  std::vector<bool> source_side(int source, int sink);

 private:
  struct Edge {
    int to;
    std::int64_t spare;
  };

  /// Each vertex's distance from `source` along edges with capacity to spare, or -1.
  std::vector<int> distances_from(int source) const;
  void saturate_shortest_paths(int source, int sink, std::vector<int> distances);

  /// Edge `e ^ 1` is the reverse of edge `e`.
  std::vector<Edge> edges_;
  std::vector<std::vector<int>> leaving_;
};

}  // namespace fusewright::detail
