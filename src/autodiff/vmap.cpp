// Checks the axes of `vmap`, and traces its function for one example.

#include <fusewright/detail/transforms.h>
#include <fusewright/ops.h>

#include <numeric>

#include "autodiff/batching.h"
#include "graph/operations/axes.h"
#include "graph/operations/promotion.h"
#include "graph/passes/random_keys.h"
#include "graph/shape.h"
#include "process/fail.h"

namespace fusewright::detail {
namespace {

int position_among(int rank, int axis, const MappedAxis& mapped, const Value& value) {
  if (axis < -rank || axis >= rank)
    fail("vmap: axis {} is out of range for {}, which is {}", axis, mapped.name, type_of(value));
  return axis < 0 ? axis + rank : axis;
}

}  // namespace

Values map_over(const ListFunction& f, const Values& arguments,
                const std::vector<MappedAxis>& in_axes,
                const std::function<std::vector<MappedAxis>(std::size_t)>& out_axes,
                const std::optional<Dim>& count) {
  std::optional<Dim> size = count;
  std::string source = count ? "axis_size is " + count->str() : "";
  Values examples = arguments;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::optional<int> given = in_axes[i].axis;
    if (!given) continue;
    const Value& x = arguments[i];
    examples[i] = axis_moved(x, position_among(x.ndim(), *given, in_axes[i], x), 0);
    const Dim& own = examples[i].shape().front();
    const std::string says = fmt::format("{}, which is {}, has {} along axis {}", in_axes[i].name,
                                         type_of(x), own.str(), *given);
    if (size && *size != own)
      fail("vmap: the mapped axes must have one size, but {} and {}", source, says);
    if (!std::exchange(size, own)) source = says;
  }
  if (!size) fail("vmap: no argument is mapped; map one, or give axis_size");
  check_shape("vmap", {*size});

  Batching batching(*size);
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (in_axes[i].axis) examples[i] = batching.stand_in_for(examples[i]);
  }
  const KeyScope keys;
  Values results = mapped(f(examples), strengthened);
  // Each example draws numbers of its own.
  for (const Value& key : keys.drawn()) batching.replace(key, random_bits(key, iota({*size})));

  const std::vector<MappedAxis> places = out_axes(results.size());
  for (std::size_t i = 0; const Batched& result : batching.of(results)) {
    const std::optional<int> place = places[i].axis;
    if (!place && result.has_axis)
      fail("vmap: {} differs between examples, so it needs an axis in out_axes", places[i].name);
    results[i] =
        place ? axis_moved(batching.spread(result), 0,
                           position_among(results[i].ndim() + 1, *place, places[i], results[i]))
              : result.value;
    ++i;
  }
  return results;
}

std::vector<MappedAxis> axes_of_leaves(const std::vector<std::optional<int>>& axes,
                                       const std::vector<std::size_t>& leaf_counts,
                                       bool are_results) {
  const char* const noun = are_results ? "result" : "argument";
  const std::size_t leaves = std::reduce(leaf_counts.begin(), leaf_counts.end());
  const bool is_by_tree = axes.size() == 1 || axes.size() == leaf_counts.size();
  if (!is_by_tree && axes.size() != leaves)
    fail("vmap: {} lists {} axes, but there are {} {}s with {} values in all",
         are_results ? "out_axes" : "in_axes", axes.size(), leaf_counts.size(), noun, leaves);
  std::vector<MappedAxis> list;
  for (std::size_t tree = 0; tree < leaf_counts.size(); ++tree) {
    for (std::size_t leaf = 0; leaf < leaf_counts[tree]; ++leaf) {
      const std::string part = leaf_counts[tree] == 1 ? "" : fmt::format("value {} of ", leaf);
      list.push_back({axes[is_by_tree ? tree % axes.size() : list.size()],
                      fmt::format("{}{} {}", part, noun, tree)});
    }
  }
  return list;
}

}  // namespace fusewright::detail
