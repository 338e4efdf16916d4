// The search for regions, from the largest arrays beside products down.

#include "fuser/region/regions.h"

#include <fmt/format.h>

#include <set>

#include "fuser/region/draft.h"
#include "graph/passes/simplify.h"
#include "kernel/strided.h"
#include "process/interrupt.h"

namespace fusewright::detail {
namespace {

/// A large array that a product reads or writes, in the shape that the product sees.
struct Seed {
  int node = 0;
  Shape shape;
};

/// A batch that is merged just for the product is split again, since a mask may repeat along part.
Shape finest_shape(const Survey& survey, int node, Shape shape) {
  std::vector<int> forms = survey.users[node];
  std::erase_if(forms, [&](int user) { return survey.graph[user].op != Op::reshape; });
  forms.push_back(node);
  for (const int form : forms) {
    const Shape& other = survey.graph[form].shape;
    if (other.size() > shape.size() && std::equal(shape.end() - 2, shape.end(), other.end() - 2))
      shape = other;
  }
  return shape;
}

std::vector<Seed> seeds_of(const Survey& survey) {
  const Graph& graph = survey.graph;
  std::vector<Seed> seeds;
  for (int product = 0; product < graph.size(); ++product) {
    if (graph[product].op != Op::matmul) continue;
    for (int view : {product, graph.operands(product)[0], graph.operands(product)[1]}) {
      if (graph[view].op == Op::transpose) view = graph.operands(view).front();
      const int array = holder_of(graph, view);
      const Node& node = graph[array];
      if ((array == product || node.kind() >= Kind::reduction) &&
          is_large(graph[view], survey.target))
        seeds.push_back({array, finest_shape(survey, array, graph[view].shape)});
    }
  }
  std::ranges::stable_sort(seeds, {}, [](const Seed& seed) {
    return std::pair(-magnitude(element_count(seed.shape)), seed.node);
  });
  return seeds;
}

/// Where a product's rows are a few for each example, as tangents are: the seed with one row for
/// each example. The work that those few share then fits the blocks too.
std::optional<Shape> by_examples(const Survey& survey, const Seed& seed) {
  constexpr std::int64_t most_per_example = 16;
  constexpr std::int64_t least_examples = 512;
  std::vector<int> forms = survey.users[seed.node];
  std::erase_if(forms, [&](int user) { return survey.graph[user].op != Op::reshape; });
  forms.push_back(seed.node);
  for (const int form : forms) {
    const Shape shape = squeezed(survey.graph[form].shape);
    if (seed.shape.size() == 2 && shape.size() > 2 && shape.back() == seed.shape.back() &&
        magnitude(shape.front()) >= least_examples &&
        magnitude(element_count({shape.begin() + 1, shape.end() - 1})) <= most_per_example)
      return Shape{shape.front(), element_count({shape.begin() + 1, shape.end()})};
  }
  return std::nullopt;
}

/// Blocks cut the seed's rows, unless its columns or, to save much memory, a batch axis do more.
std::pair<Draft, Verdict> best_draft(const Survey& survey, const Seed& seed) {
  if (const std::optional<Shape> shape = by_examples(survey, seed)) {
    Draft draft = grow(survey, seed.node, *shape, 0);
    const Verdict verdict = judge(survey, draft);
    if (verdict.blocking && verdict.blocking->is_parallel) return {std::move(draft), verdict};
  }
  std::pair<Draft, Verdict> best;
  const int last = static_cast<int>(seed.shape.size()) - 1;
  std::vector<int> choices{last - 1, last};
  if (is_very_large(survey.graph[seed.node], survey.target))
    std::ranges::copy(sequence(last - 1), std::back_inserter(choices));
  for (const int rows : choices) {
    if (seed.shape[rows] == 1) continue;
    const int columns = rows == last ? last - 1 : last;
    Draft draft = grow(survey, seed.node, seed.shape, rows);
    if (!draft.pieces.empty() && seed.shape[columns] != 1)
      find_masks(survey.graph, draft, row_major_strides(seed.shape)[columns], seed.shape[columns]);
    Verdict verdict = judge(survey, draft);
    const bool is_better = verdict.blocking && (!best.second.blocking ||
                                                (!draft.leaves_wide_work && !draft.cuts_batch));
    if (is_better || (best.second.reason.empty() && !best.second.blocking))
      best = {std::move(draft), std::move(verdict)};
    if (best.second.blocking && !best.first.leaves_wide_work) break;
  }
  return best;
}

/// Finds regions that have no bearing on each other, so that one copy of the graph takes them all.
class Round {
 public:
  Round(const Graph& graph, const Target& target, Blocked& blocked)
      : survey_(graph, target),
        blocked_(blocked),
        is_tried_(graph.size()),
        is_taken_(graph.size()),
        is_spanned_(graph.size()) {}

  std::optional<Graph> run() {
    const Graph& graph = survey_.graph;
    blocked_.refusals.clear();
    for (const Seed& seed : seeds_of(survey_)) {
      if (is_tried_[seed.node]) continue;
      check_for_interrupt();
      const auto [draft, verdict] = best_draft(survey_, seed);
      is_tried_[seed.node] = true;
      for (const int member : draft.members) is_tried_[member] = true;
      if (!verdict.blocking) {
        blocked_.refusals.push_back(
            fmt::format("{}: {}", type_string(graph[seed.node].dtype, seed.shape), verdict.reason));
      } else if (claim(draft)) {
        const int number = static_cast<int>(blocked_.regions.size());
        blocked_.regions.push_back(build(graph, draft, *verdict.blocking, number, replacements_));
      }
    }
    return replacements_.empty() ? std::nullopt
                                 : std::optional(simplify(with_replacements(graph, replacements_)));
  }

 private:
  /// Regions whose members lie in separate runs of the graph cannot wait for each other. One that
  /// gives way still holds its nodes, so that a smaller one does not take them meanwhile.
  bool claim(const Draft& draft) {
    bool is_free = true;
    for (int node = draft.members.front(); node <= draft.members.back(); ++node)
      is_free = is_free && !is_spanned_[node];
    std::vector<int> work;
    for (const Piece& piece : draft.pieces) {
      const Node& node = survey_.graph[piece.node];
      if (piece.is_computed && !only_strides(node.op) && node.kind() != Kind::leaf &&
          draft.axes.has_all(piece.placement))
        work.push_back(piece.node);
    }
    is_free = is_free && std::ranges::none_of(work, [&](int node) { return is_taken_[node]; });
    for (const int node : work) is_tried_[node] = is_taken_[node] = true;
    if (is_free)
      std::fill(is_spanned_.begin() + draft.members.front(),
                is_spanned_.begin() + draft.members.back() + 1, true);
    return is_free;
  }

  Survey survey_;
  Blocked& blocked_;
  std::vector<bool> is_tried_;
  std::vector<bool> is_taken_;
  std::vector<bool> is_spanned_;
  std::map<const Node*, Value> replacements_;
};

}  // namespace

Survey::Survey(const Graph& graph, const Target& target)
    : graph(graph),
      target(target),
      users(graph.size()),
      is_output(graph.size()),
      is_worth_repeating(products_worth_repeating(graph, target)) {
  for (int node = 0; node < graph.size(); ++node) {
    for (const int operand : graph.operands(node)) users[operand].push_back(node);
  }
  for (const int output : graph.outputs()) is_output[output] = true;
}

Blocked find_regions(const Graph& graph, const Target& target) {
  Blocked blocked;
  if (!graph.has([](const Node& node) { return node.op == Op::matmul; })) return blocked;
  while (std::optional<Graph> next =
             Round(blocked.graph ? *blocked.graph : graph, target, blocked).run())
    blocked.graph = std::move(next);
  return blocked;
}

}  // namespace fusewright::detail
