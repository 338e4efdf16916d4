#include "fuser/space.h"

#include <fmt/format.h>

#include <algorithm>

namespace fusewright::detail {

Space space_of(const Graph& graph, int node) {
  const Node& self = graph[node];
  if (self.kind() == Kind::elementwise) return {squeezed(self.shape)};
  const Shape& shape = self.operands.front().shape();
  if (self.kind() == Kind::placement) return {squeezed(shape), {}, true};
  Space space;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 1) continue;
    if (std::ranges::binary_search(self.axes(), axis))
      space.reduced.push_back(static_cast<int>(space.domain.size()));
    space.domain.push_back(shape[axis]);
  }
  return space;
}

std::variant<Space, std::string> join(const Space& a, const Space& b) {
  if (a.reduced.empty() && !b.reduced.empty()) return join(b, a);
  if (!a.reduced.empty() && b.places) return "one reduces and the other writes into a slice";
  const bool is_per_row = b.reduced.empty() && b.domain == without_axes(a.domain, a.reduced);
  if (a.domain != b.domain && !is_per_row) {
    return fmt::format("they loop over different shapes, {} and {}", shape_string(a.domain),
                       shape_string(b.domain));
  }
  if (!b.reduced.empty() && a.reduced != b.reduced) return "they reduce over different axes";
  return Space{a.domain, a.reduced, a.places || b.places};
}

}  // namespace fusewright::detail
