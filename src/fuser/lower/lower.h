#pragma once

#include "fuser/group/grouping.h"
#include "fuser/lower/nest.h"
#include "kernel/step.h"
#include "kernel/target.h"

namespace fusewright::detail {

/// A step that has no names yet. If it is a kernel it has no phases either, and `nests` is the work
/// that they must do, in order.
struct Lowered {
  Step step;
  std::vector<Nest> nests;
  /// If set, any nest is its epilogue, with the loops that its phase will have.
  std::optional<Product> product = {};
  /// If there are any, the one nest has their values. Its first loops count steps,
  /// and the others rows. Their blocks list no values yet.
  std::vector<Repeat> repeats = {};
  /// The loops of those rows, from the slowest.
  Frame row_loops = {};
};

/// Views become the strides, indices and guards of loads.
Lowered lower(const Graph& graph, const Grouping& grouping, int group, const Layouts& layouts,
              const Target& target);

/// Moves each generated product into the elementwise kernel that reads it first, where that can be
/// its epilogue. Returns the new position of each step.
std::vector<int> fuse_epilogues(std::vector<Lowered>& steps, const Graph& graph);

}  // namespace fusewright::detail
