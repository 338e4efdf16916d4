#include <unordered_map>
#include <unordered_set>

#include "fuser/group/partition.h"
#include "kernel/kernel.h"

namespace fusewright::detail {
namespace {

/// Compile time grows faster than a kernel's length.
constexpr int max_cost = 2000;
/// A longer kernel is better than a cut which would store more values than this.
constexpr std::size_t narrow_cut = 4;
/// Recomputation may triple this. With scratch buffers, that still fits CUDA's 4,096 bytes of
/// parameters.
constexpr std::size_t max_buffers = 128;
/// Each pass may repeat the work of those before it.
constexpr int max_reductions = 24;

/// The length of the longest prefix of `members` that fits one kernel, and at least 1.
std::size_t fitting_prefix(const Graph& graph, const Dataflow& flow, const std::vector<int>& uses,
                           std::span<const int> members) {
  std::unordered_set<int> read;
  std::unordered_map<int, int> uses_left;
  int cost = 0;
  std::int64_t limit = max_cost;
  int reductions = 0;
  std::size_t best = 1;
  for (std::size_t i = 0; i < members.size() && read.size() <= max_buffers; ++i) {
    if (cost > max_cost && uses_left.size() > narrow_cut) limit = most_spelt_out_cost + max_cost;
    if (cost > limit) break;
    const int node = members[i];
    if (graph[node].kind() == Kind::reduction && ++reductions > max_reductions) break;
    cost += flow.cost[node];
    for (const Source& source : flow.sources[node]) {
      const auto inside = uses_left.find(source.node);
      if (inside == uses_left.end()) {
        read.insert(source.node);
      } else if (--inside->second == 0) {
        uses_left.erase(inside);
      }
    }
    // The pieces of a concat share its buffer.
    if (graph[node].op == Op::place) {
      read.insert(flow.container[node]);
    } else {
      uses_left[node] = uses[node];
    }
    if (read.size() + uses_left.size() <= max_buffers) best = i + 1;
  }
  return best;
}

}  // namespace

std::vector<Part> cut_oversized(const Graph& graph, const Dataflow& flow,
                                const std::vector<Part>& parts) {
  std::vector<int> uses(flow.is_kept.begin(), flow.is_kept.end());
  for (int node = 0; node < graph.size(); ++node) {
    if (!flow.is_member[node]) continue;
    for (const Source& source : flow.sources[node]) ++uses[source.node];
  }
  // Members are in order, so consecutive pieces can never form a cycle.
  std::vector<Part> pieces;
  for (const Part& part : parts) {
    for (std::span<const int> rest = part.members; !rest.empty();) {
      const std::span<const int> piece = rest.first(fitting_prefix(graph, flow, uses, rest));
      pieces.push_back({part.space, {piece.begin(), piece.end()}});
      rest = rest.subspan(piece.size());
    }
  }
  return pieces;
}

}  // namespace fusewright::detail
