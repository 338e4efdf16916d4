#pragma once

#include <unordered_map>

#include "fuser/lower/index.h"
#include "kernel/strided.h"

namespace fusewright::detail {

/// Adds to a nest the elements of nodes, through any views. A node has one value for each index at
/// which it is wanted.
class ElementLowering {
 public:
  ElementLowering(const ElementLowering&) = delete;
  ElementLowering& operator=(const ElementLowering&) = delete;
  virtual ~ElementLowering() = default;

 protected:
  using Wanted = std::optional<int>;

  /// The loops in `whole` are never to be split.
  ElementLowering(const Graph& graph, const Layouts& layouts, Kernel& kernel, const Loops& loops,
                  AxisMask whole);

  /// Keeps a stack of its own, since a chain of views may be of any length.
  int value_of(int root, const Index& root_index);
  /// Nothing if the value must be made first. The caller is then tried again.
  Wanted want(int node, const Index& index);
  std::optional<std::vector<int>> want_operands(int number, const Index& index);

  /// This one takes leaves other than inputs, views and elementwise nodes.
  virtual Wanted make(int number, const Index& index);
  /// Equal for two indices at which a node has one value.
  virtual Coordinate key_of(int /*node*/, const Index& index) { return indices_.flattened(index); }

  /// `index`, moved along one axis to `position` in an array of `shape`.
  Index picked(const Index& index, const Shape& shape, int axis, int position);
  /// The index and the guard of an access, or nothing if it needs neither.
  std::vector<int> indirection(const Coordinate& place);
  int buffer_for(int node, Buffer::Role role);
  int load(int node, const Index& index);
  Store& store(int value, int node, const Index& index, int frame);

  const Graph& graph_;
  const Layouts& layouts_;
  Kernel& kernel_;
  const std::vector<Frame>& frames_;
  NestBuilder builder_;
  IndexArithmetic indices_;

 private:
  Wanted find(int node, const Coordinate& key);
  int check(const Bound& bound, int index, int guard);
  Wanted look_through(int number, const Index& index);
  Wanted look_through_windows(int number, const Index& index);
  Wanted choose_piece(int concat, const Index& index);
  Wanted gather(int number, const Index& index);
  Coordinate address(int node, const Index& index);
  int guard_value(int guard);

  std::vector<std::pair<int, Index>> pending_;
  /// For each node, its value at each row-major position.
  std::unordered_map<int, std::vector<std::pair<Coordinate, int>>> values_;
};

/// Calls `build`, and starts again each time that asks for a loop to be split.
template <typename Build>
auto with_splits(Loops loops, const Build& build) {
  while (true) {
    try {
      return build(loops);
    } catch (const SplitWanted& split) {
      loops.split(split.loop, split.inner_extent);
    }
  }
}

/// Puts inputs before outputs, each in the graph's order, which is what a reader expects. It adds
/// the fault buffer, if any index is checked.
void sort_buffers(Kernel& kernel, std::vector<Nest>& nests);

}  // namespace fusewright::detail
