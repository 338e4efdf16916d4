#pragma once

// The steps of finding a region, which share a draft of it.

#include <map>

#include "fuser/region/axes.h"
#include "fuser/region/regions.h"

namespace fusewright::detail {

/// A graph, and what a search for regions knows of it.
struct Survey {
  Survey(const Graph& graph, const Target& target);

  const Graph& graph;
  const Target& target;
  std::vector<std::vector<int>> users;
  std::vector<bool> is_output;
  std::vector<bool> is_worth_repeating;
};

/// A node as a block needs it. One node may be needed in several ways, as `x` is in `x @ x.T`.
struct Piece {
  int node = 0;
  Placement placement;
  /// False for an operand of the region.
  bool is_computed = false;
  /// The positions of other pieces, all later than this one.
  std::vector<int> operands = {};
  bool is_result = false;
};

/// A mask leaves out the elements at which `piece` has this value.
struct Mask {
  int piece = 0;
  Scalar hiding;
};

struct Draft {
  RegionAxes axes;
  /// The array that it grew from.
  int seed = 0;
  Dim seed_elements;
  /// Its rows are whole matrices, so one is enough for a block.
  bool cuts_batch = false;
  std::vector<Piece> pieces = {};
  /// The nodes that follow from the seed, and whose place the region takes.
  std::vector<int> members = {};
  /// True if some work on a wide member cannot be cut along these rows, or must wait for them all.
  bool leaves_wide_work = false;
  /// If there are any, the axes end with the columns.
  std::vector<Mask> masks = {};
  /// Why there are none, if something looked like a mask.
  std::string unskipped = {};

  /// Whether a computed piece joins the rows, and so is only part of its node.
  bool is_partial(const Piece& piece) const {
    return piece.is_result && !axes.has_rows(piece.placement);
  }
};

/// Takes in all the work on the rows of `seed` that passes through arrays about as wide. `shape`
/// is a reshape of the seed, which names its axes.
Draft grow(const Survey& survey, int seed, const Shape& shape, int row_axis);

/// Looks for masks that let a block leave out some of the columns, which lie so in the seed.
void find_masks(const Graph& graph, Draft& draft, const Dim& stride, const Dim& extent);

struct Verdict {
  /// Nothing if the blocks are not worth making, and `reason` then says why.
  std::optional<Blocking> blocking;
  std::string reason = {};
};

bool is_very_large(const Node& node, const Target& target);
/// Whether blocks could be worth making for this array.
bool is_large(const Node& node, const Target& target);
Verdict judge(const Survey& survey, const Draft& draft);

/// Makes the region with this number, and notes what replaces each of its results.
Region build(const Graph& graph, const Draft& draft, const Blocking& blocking, int number,
             std::map<const Node*, Value>& replacements);

}  // namespace fusewright::detail
