// What blocks gain and lose.

#include <bit>
#include <cmath>
#include <set>

#include "fuser/region/block_sizes.h"
#include "fuser/region/draft.h"
#include "kernel/strided.h"

namespace fusewright::detail {
namespace {

constexpr std::int64_t most_tasks = 64;
/// What it costs to read a shared byte again, beside one from main memory, while few are shared.
constexpr double cached_share = 0.25;

double bytes_of(const Node& node) {
  return static_cast<double>(magnitude(element_count(node.shape))) *
         static_cast<double>(size_of(node.dtype));
}

/// Code for named sizes must serve long rows and many of them, whatever its examples are.
double elements_at_worst(const Shape& shape) {
  constexpr std::int64_t long_axis = 8192;
  double count = 1;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const bool may_grow = !shape[axis].is_constant() && axis + 2 >= shape.size();
    count *= static_cast<double>(std::max(shape[axis].example(), may_grow ? long_axis : 0));
  }
  return count;
}

/// The sums over a draft's arrays that decide whether it pays.
struct Traffic {
  /// The arrays beside products that are never whole, and the bytes that one row has of them.
  double spared = 0;
  Dim row_bytes = 0;
  bool spares_very_large = false;
  /// For one position of the batch: what each block's products read, and what the block adds to.
  double shared = 0;
  double accumulated = 0;
  double multiplications = 0;
};

Traffic traffic_of(const Graph& graph, const Draft& draft, const Target& target) {
  const RegionAxes& axes = draft.axes;
  Shape one_row = axes.extents;
  std::fill_n(one_row.begin(), axes.rows + 1, 1);
  const auto row_elements = [&](const Piece& piece) {
    return element_count(resized(graph[piece.node].shape, piece.placement, axes.extents, one_row));
  };
  const auto row_bytes = [&](const Piece& piece) {
    return row_elements(piece) * size_of(graph[piece.node].dtype);
  };
  Traffic traffic;
  std::set<const Piece*> arrays;
  for (const Piece& piece : draft.pieces) {
    if (draft.is_partial(piece))
      traffic.accumulated += static_cast<double>(magnitude(row_bytes(piece)));
    if (!piece.is_computed || graph[piece.node].op != Op::matmul) continue;
    arrays.insert(&piece);
    const Node& product = graph[piece.node];
    traffic.multiplications += static_cast<double>(magnitude(element_count(product.shape))) *
                               static_cast<double>(magnitude(product.operands[0].shape().back()));
    for (const int operand : piece.operands) {
      const Piece* array = &draft.pieces[operand];
      if (!axes.has_rows(array->placement))
        traffic.shared += static_cast<double>(magnitude(row_bytes(*array)));
      while (array->is_computed && only_strides(graph[array->node].op))
        array = &draft.pieces[array->operands.front()];
      arrays.insert(array);
    }
  }
  for (const Piece& piece : draft.pieces) {
    // Storing this in place of a product gains nothing.
    if (piece.is_result && !arrays.contains(&piece) && axes.has_rows(piece.placement))
      traffic.spared -= bytes_of(graph[piece.node]);
  }
  for (const Piece* array : arrays) {
    if (!array->is_computed || array->is_result || !axes.has_rows(array->placement)) continue;
    traffic.spared += bytes_of(graph[array->node]);
    traffic.row_bytes = traffic.row_bytes + row_bytes(*array);
    traffic.spares_very_large =
        traffic.spares_very_large || is_very_large(graph[array->node], target);
  }
  return traffic;
}

/// Each thread takes whole blocks, which stay in its caches.
Verdict in_parallel(const Traffic& traffic, Blocking blocking, const Target& target) {
  const auto cache = static_cast<double>(target.last_cache_bytes);
  blocking.is_parallel = true;
  // Each block reads all that is shared, so the more there is, the taller it should be. But a tall
  // block has few columns that are hidden from all its rows.
  const double reread = traffic.shared + traffic.accumulated;
  blocking.block_bytes =
      blocking.columns ? 0
                       : std::clamp(static_cast<std::int64_t>(2 * reread),
                                    (traffic.accumulated > 0 ? 4 : 1) * target.core_cache_bytes,
                                    target.last_cache_bytes / 2);
  if (static_cast<double>(magnitude(traffic.row_bytes) * blocking.least_rows) > 2 * cache ||
      traffic.accumulated > cache)
    return {std::nullopt, "a block would not stay in the cache"};
  const std::int64_t batch = std::max<std::int64_t>(element_count(blocking.batch).example(), 1);
  const std::int64_t fewest = ceil_div(std::max<std::int64_t>(least_tasks, target.threads), batch);
  const std::int64_t rows = magnitude(blocking.rows);
  if (ceil_div(rows, blocking.least_rows) < fewest)
    return {std::nullopt, "it has too few rows for every thread to have a block"};
  const auto blocks = static_cast<double>(ceil_div(rows, blocking.block_rows()));
  if (traffic.accumulated > 0) {
    // More workers balance better. Adding up theirs should take under a hundredth of the time.
    const double affordable =
        traffic.multiplications / static_cast<double>(batch) / (1600 * traffic.accumulated);
    const auto wanted = std::bit_floor(static_cast<std::uint64_t>(
        std::clamp<double>(std::min(affordable, blocks / 4), 1, most_tasks)));
    blocking.workers =
        std::max(fewest, std::min(static_cast<std::int64_t>(wanted), most_tasks / batch));
  }
  const double partials = blocking.workers > 1
                              ? static_cast<double>(blocking.workers * batch) * traffic.accumulated
                              : 0;
  if (partials > static_cast<double>(target.very_large_bytes))
    return {std::nullopt, "its accumulators would be too large"};
  // What fits the last cache was cheap anyway.
  const double won = 2 * (traffic.spared - cache);
  const double lost =
      static_cast<double>(batch) * blocks * reread * (4 * reread > cache ? 1 : cached_share) +
      2 * partials;
  if (won <= lost && !blocking.columns)
    return {std::nullopt, won <= 0
                              ? "it fits the cache as it is"
                              : "each block would read more of the shared arrays than it saves"};
  return {blocking};
}

}  // namespace

std::int64_t Blocking::block_rows(const SizeBindings& sizes) const {
  return rows_in_block(*this, sizes);
}

Verdict judge(const Survey& survey, const Draft& draft) {
  if (draft.pieces.empty()) return {std::nullopt, "the work on it mixes its rows"};
  const Target& target = survey.target;
  const Traffic traffic = traffic_of(survey.graph, draft, target);
  if (traffic.spared <= 0) return {std::nullopt, "all of it is needed at once"};
  const auto& [extents, rows] = draft.axes;
  Blocking blocking{.batch = {extents.begin(), extents.begin() + rows},
                    .rows = extents[rows],
                    .columns = draft.masks.empty() ? std::nullopt : std::optional(extents.back()),
                    .row_bytes = traffic.row_bytes,
                    .least_rows = draft.cuts_batch ? 1 : target.least_block_rows};
  Verdict verdict = target.threads > 0 ? in_parallel(traffic, blocking, target) : Verdict();
  if (verdict.blocking || !traffic.spares_very_large) return verdict;
  blocking.row_bytes = blocking.row_bytes * element_count(std::exchange(blocking.batch, {}));
  blocking.workers = 1;
  blocking.block_bytes = target.very_large_bytes;
  if (blocking.rows.is_constant() && blocking.block_rows() >= blocking.rows.value())
    return {std::nullopt, "it has too few rows"};
  return {blocking};
}

std::vector<bool> products_worth_repeating(const Graph& graph, const Target& target) {
  // The deepest products that take less time than a trip to memory, or than hidden columns would.
  constexpr std::int64_t shallow = 32;
  constexpr std::int64_t shallow_if_masked = 256;
  // A repeated product may be rounded differently, which a test for equality would notice.
  std::vector<bool> is_compared(graph.size());
  std::vector<bool> is_masked(graph.size());
  std::vector<bool> is_worth(graph.size());
  for (int number = graph.size() - 1; number >= 0; --number) {
    const Node& node = graph[number];
    const auto is_constant = [&](const Value& x) { return Node::of(x).op == Op::constant; };
    const auto hides = [&](const Value& x) {
      return is_constant(x) && is_floating(x.dtype()) && Node::of(x).constant().real() == -HUGE_VAL;
    };
    if (node.op == Op::eq && std::ranges::none_of(node.operands, is_constant))
      is_compared[number] = true;
    // Any matrix that is added whole may hold minus infinities.
    const auto may_hide = [&](const Value& x) {
      const Node& array = Node::of(array_behind(x));
      return array.op == Op::input && array.shape.size() >= 2 && x.ndim() >= 2 &&
             std::equal(array.shape.end() - 2, array.shape.end(), x.shape().end() - 2);
    };
    const auto chooses_to_hide = [&](const Value& x) {
      const Node& array = Node::of(array_behind(x));
      return array.op == Op::where && std::ranges::any_of(array.operands, hides);
    };
    if (chooses_to_hide(graph.value(number)) ||
        (node.op == Op::add && (std::ranges::any_of(node.operands, may_hide) ||
                                std::ranges::any_of(node.operands, chooses_to_hide))))
      is_masked[number] = true;
    for (const int operand : graph.operands(number)) {
      if (node.kind() != Kind::elementwise && node.op != Op::reshape && node.op != Op::transpose)
        break;
      is_compared[operand] = is_compared[operand] || is_compared[number];
      is_masked[operand] = is_masked[operand] || is_masked[number];
    }
    if (node.op != Op::matmul) continue;
    const Dim& depth = node.operands[0].shape().back();
    if (is_compared[number] && !(target.generates_products && is_one_sum(depth))) continue;
    const double widening =
        elements_at_worst(node.shape) /
        (elements_at_worst(node.operands[0].shape()) + elements_at_worst(node.operands[1].shape()));
    const bool is_quick = target.threads > 0 && is_large(node, target) && widening >= 2 &&
                          magnitude(depth) <= (is_masked[number] ? shallow_if_masked : shallow);
    is_worth[number] = is_quick || (is_very_large(node, target) && widening >= 4);
  }
  return is_worth;
}

bool is_very_large(const Node& node, const Target& target) {
  return elements_at_worst(node.shape) * static_cast<double>(size_of(node.dtype)) >=
         static_cast<double>(target.very_large_bytes);
}

bool is_large(const Node& node, const Target& target) {
  return is_very_large(node, target) ||
         (target.threads > 0 && bytes_of(node) >= 4 * static_cast<double>(target.core_cache_bytes));
}

}  // namespace fusewright::detail
