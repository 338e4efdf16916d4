// Chooses which work on small arrays to spell out as scalars.

#include <algorithm>
#include <map>

#include "fuser/rewrite/rewrites.h"
#include "fuser/rewrite/scalars.h"
#include "process/interrupt.h"

namespace fusewright::detail {
namespace {

/// Compiling one more kernel takes about as long as this much more arithmetic in another.
constexpr std::int64_t cost_per_break = 300;
constexpr std::int64_t most_tried_scalars = 60'000;
/// A graph's small arrays seldom come in more batches than this.
constexpr std::size_t most_row_counts = 8;
constexpr std::int64_t most_totals = 24;
constexpr std::int64_t few_rows = 16;

/// Connected nodes that can all be spelt out for one count of rows.
struct Patch {
  Dim rows;
  std::vector<std::pair<int, RowWork>> members = {};
  /// The members that would otherwise end a kernel.
  std::int64_t breaks = 0;
  std::int64_t scalars = 0;
  /// Images have many short axes, and layouts of their own.
  bool touches_image = false;
  /// Some member has just these rows as its first axes. Otherwise they only happen to divide.
  bool is_natural = false;

  /// Most lanes then stay empty, and only saving many launches pays.
  bool has_few_rows() const { return magnitude(rows) < few_rows; }
  std::int64_t allowance() const { return breaks * cost_per_break / (has_few_rows() ? 3 : 1); }
  double promise() const {
    return static_cast<double>(breaks) - static_cast<double>(scalars) / (10 * cost_per_break);
  }
};

bool may_break_kernel(const Node& node) {
  return node.op == Op::slice || node.op == Op::concat || node.op == Op::transpose ||
         node.op == Op::matmul || node.kind() == Kind::reduction;
}

/// Those that leave small rows, for the most nodes that could end a kernel.
std::vector<Dim> likely_row_counts(const Graph& graph) {
  std::map<std::string, std::pair<int, Dim>> votes;
  for (int number = 0; number < graph.size(); ++number) {
    if (!may_break_kernel(graph[number])) continue;
    const Shape& shape = graph[number].operands.front().shape();
    Dim rows = 1;
    for (std::size_t axis = 0; axis <= shape.size(); ++axis) {
      if (axis > 0 && shape[axis - 1] == 1) continue;
      if (axis > 0) rows = rows * shape[axis - 1];
      if (row_shape(shape, rows)) ++votes.try_emplace(rows.str(), 0, rows).first->second.first;
    }
  }
  std::vector<std::pair<int, Dim>> ranked;
  for (const auto& [text, vote] : votes) {
    if (vote.first > 1) ranked.push_back(vote);
  }
  std::ranges::stable_sort(ranked, std::greater(), &std::pair<int, Dim>::first);
  ranked.resize(std::min(ranked.size(), most_row_counts));
  return mapped(ranked, &std::pair<int, Dim>::second);
}

std::span<const int> operands_by_row(const Graph& graph, int node, const RowWork& work) {
  return std::span(graph.operands(node))
      .first(graph.operands(node).size() - (work.shares_last ? 1 : 0));
}

void find_patches(const Graph& graph, const Dim& rows, std::vector<Patch>& found) {
  std::vector<std::optional<RowWork>> works(graph.size());
  std::vector<int> leaders = sequence(graph.size());
  const auto leader_of = [&](int node) {
    while (leaders[node] != node) node = leaders[node] = leaders[leaders[node]];
    return node;
  };
  const auto is_in_rows = [&](int node) {
    const std::optional<RowWork>& work = works[node];
    return work && !work->joins_rows;
  };
  std::vector<bool> varies(graph.size());
  std::vector<bool> is_computed(graph.size());
  std::vector<bool> breaks(graph.size());
  std::vector<bool> is_beside_image(graph.size());
  std::int64_t totals = 0;
  for (int number = 0; number < graph.size(); ++number) {
    const Node& node = graph[number];
    std::optional<RowWork>& work = works[number] = row_work(node, rows);
    varies[number] = node.op == Op::input;
    for (const int operand : graph.operands(number)) {
      if (varies[operand]) varies[number] = true;
      for (const auto& [one, other] : {std::pair(number, operand), std::pair(operand, number)}) {
        if (is_convolution(graph[one].op) || graph[one].op == Op::windows)
          is_beside_image[other] = true;
      }
    }
    if (work && work->joins_rows) {
      const std::int64_t count = element_count(node.shape).value();
      const bool fits =
          totals + count <= most_totals && is_computed[graph.operands(number).front()];
      fits ? void(totals += count) : work.reset();
    }
    if (!work) continue;
    bool reads_computed = false;
    for (const int operand : operands_by_row(graph, number, *work)) {
      if (!is_in_rows(operand)) continue;
      leaders[leader_of(operand)] = number;
      reads_computed = reads_computed || is_computed[operand];
    }
    is_computed[number] =
        varies[number] && !work->joins_rows && (reads_computed || node.kind() > Kind::view);
    // A kernel can hold one reduction to each row's single number, but not others beside it.
    breaks[number] = node.kind() == Kind::reduction
                         ? is_computed[number] && element_count(node.shape) != rows
                         : node.op == Op::matmul || (reads_computed && may_break_kernel(node));
  }
  std::map<int, Patch> patches;
  for (int number = 0; number < graph.size(); ++number) {
    const std::optional<RowWork>& work = works[number];
    if (!work) continue;
    Patch& patch = patches.try_emplace(leader_of(number), Patch{rows}).first->second;
    patch.members.emplace_back(number, *work);
    patch.breaks += breaks[number] ? 1 : 0;
    patch.scalars += work->scalars;
    const std::optional<RowShape> row = row_shape(graph[number].shape, rows);
    if (row && (row->leading == 0 || row->sizes[row->leading - 1] == 1)) patch.is_natural = true;
    patch.touches_image = patch.touches_image || is_beside_image[number];
  }
  for (auto& [leader, patch] : patches) {
    if (patch.breaks >= (patch.has_few_rows() ? 4 : 2) &&
        patch.scalars <= std::min(most_tried_scalars, 4 * patch.allowance()) &&
        !patch.touches_image && patch.is_natural)
      found.push_back(std::move(patch));
  }
}

class Speller {
 public:
  explicit Speller(const Graph& graph)
      : graph_(graph), is_taken_(graph.size()), uses_(graph.size()) {
    for (const int output : graph.outputs()) ++uses_[output];
    for (int node = 0; node < graph.size(); ++node) {
      for (const int operand : graph.operands(node)) ++uses_[operand];
    }
  }

  /// Only what is left once the constants are folded tells whether a patch pays.
  void try_patch(const Patch& patch) {
    if (std::ranges::any_of(patch.members,
                            [&](const auto& member) { return is_taken_[member.first]; }))
      return;
    check_for_interrupt();
    Scalars scalars(patch.rows);
    for (const auto& [node, work] : patch.members) scalars.expand(graph_.value(node), work);
    const std::vector<int> results = results_of(patch);
    const std::vector<Value> arrays =
        mapped(results, [&](int node) { return scalars.array(graph_.value(node)); });
    if (new_cost(arrays) > std::min(patch.allowance(), most_spelt_out_cost)) return;
    for (const auto& [node, work] : patch.members) is_taken_[node] = true;
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (!is_same(arrays[i], graph_.value(results[i])))
        replacements_[&graph_[results[i]]] = arrays[i];
    }
  }

  Rewritten finish() const {
    return replacements_.empty() ? Rewritten() : with_replacements(graph_, replacements_);
  }

 private:
  /// The members that must exist as arrays. Broadcasts, and views of other arrays, stay views.
  std::vector<int> results_of(const Patch& patch) const {
    std::map<int, int> outside_uses;
    std::map<int, bool> is_plain_view;
    for (const auto& [node, work] : patch.members) {
      outside_uses[node] = uses_[node];
      bool& is_plain = is_plain_view[node] = graph_[node].kind() <= Kind::view;
      for (const int operand : operands_by_row(graph_, node, work)) {
        const auto inside = outside_uses.find(operand);
        if (inside == outside_uses.end() || is_total(patch, operand)) continue;
        --inside->second;
        is_plain = is_plain && is_plain_view[operand];
      }
    }
    std::vector<int> results;
    for (auto member = outside_uses.rbegin(); member != outside_uses.rend(); ++member) {
      const auto [node, uses] = *member;
      if (uses == 0 || is_plain_view[node]) continue;
      if (graph_[node].op == Op::broadcast) {
        ++outside_uses[graph_.operands(node).front()];
      } else {
        results.push_back(node);
      }
    }
    return results;
  }

  bool is_total(const Patch& patch, int node) const {
    return row_work(graph_[node], patch.rows).value_or(RowWork()).joins_rows;
  }

  std::int64_t new_cost(const std::vector<Value>& arrays) const {
    const auto is_new = [&](const Node& node) { return node.serial > newest_; };
    std::int64_t cost = 0;
    for (const Value& value : topological_order(arrays, [&](const Node& node) {
           return is_new(node) ? all_operands(node) : std::span<const Value>();
         })) {
      const Node& node = Node::of(value);
      // A slice is a load, and each piece of a concat is a store.
      const std::int64_t own =
          node.op == Op::concat ? std::ssize(node.operands) : primitive(node.op).cost;
      if (is_new(node)) cost += node.op == Op::slice ? 1 : own;
    }
    return cost;
  }

  const Graph& graph_;
  std::uint64_t newest_ = Node::of(Value(0)).serial;
  std::vector<bool> is_taken_;
  std::vector<int> uses_;
  std::map<const Node*, Value> replacements_;
};

}  // namespace

Rewritten fold_uniform_masks(const Graph& graph) {
  Scalars scalars(1);
  std::vector<bool> is_known(graph.size());
  std::map<int, Scalar> uniform;
  for (int number = 0; number < graph.size(); ++number) {
    const Node& node = graph[number];
    const auto is_operand_known = [&](int operand) { return is_known[operand]; };
    is_known[number] =
        node.op == Op::constant ||
        (!is_floating(node.dtype) &&
         std::ranges::all_of(graph.operands(number), is_operand_known) && row_work(node, 1));
    if (!is_known[number] || node.op != Op::any) continue;
    if (const std::optional<Scalar> value = scalars.uniform_value(graph.value(number)))
      uniform[number] = *value;
  }
  if (uniform.empty()) return {};
  return rebuilt(graph, [&](int number, Node node) {
    return uniform.contains(number) ? make_constant(uniform[number], node.dtype, node.shape)
                                    : Node::make(std::move(node));
  });
}

Rewritten spell_out_small_arrays(const Graph& graph) {
  std::vector<Patch> patches;
  for (const Dim& rows : likely_row_counts(graph)) find_patches(graph, rows, patches);
  if (patches.empty()) return {};
  std::ranges::stable_sort(patches, std::greater(), &Patch::promise);
  Speller speller(graph);
  for (const Patch& patch : patches) speller.try_patch(patch);
  return speller.finish();
}

}  // namespace fusewright::detail
