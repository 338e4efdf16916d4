// Reads the subscripts of `einsum`.

#include <algorithm>
#include <map>

#include "graph/operations/promotion.h"
#include "graph/shape.h"
#include "ops/composite.h"
#include "ops/linalg/contractions.h"
#include "process/fail.h"

namespace fusewright {

using namespace detail;

namespace {

/// Choosing an order takes cubic time.
constexpr std::size_t most_einsum_operands = 256;

/// A letter's label is its code. The axes of an ellipsis count back from -1, so they line up.
std::vector<int> labels_in(std::string_view term, int ellipsis_rank) {
  const std::size_t dots = term.find("...");
  std::vector<int> labels;
  for (std::size_t i = 0; i < term.size(); ++i) {
    if (i == dots) {
      std::ranges::copy(sequence(ellipsis_rank, -ellipsis_rank), std::back_inserter(labels));
      i += 2;
    } else if (term[i] != '_' && is_identifier(term.substr(i, 1))) {
      labels.push_back(term[i]);
    } else {
      fail("einsum: '{}' may have only letters and one '...'", term);
    }
  }
  return labels;
}

std::string label_name(int label) {
  return label < 0 ? "an axis of '...'" : fmt::format("'{}'", static_cast<char>(label));
}

/// Drops the axes of size 1 that broadcast, and checks the sizes of the others.
void match_sizes(std::vector<Labelled>& terms) {
  struct Source {
    Dim size;
    std::size_t operand;
  };
  std::map<int, Source> sources;
  for (std::size_t i = 0; i < terms.size(); ++i) {
    for (int axis = 0; const int label : terms[i].labels) {
      const Dim& size = terms[i].array.shape()[axis++];
      Source& known = sources.try_emplace(label, Source{size, i}).first->second;
      if (known.size == size || (size == 1 && known.operand != i)) continue;
      if (known.size != 1 || known.operand == i)
        fail("einsum: {} has size {} in operand {}, but {} in operand {}", label_name(label),
             known.size.str(), known.operand, size.str(), i);
      known = {size, i};
    }
  }
  for (auto& [array, labels] : terms) {
    for (int axis = array.ndim() - 1; axis >= 0; --axis) {
      if (array.shape()[axis] == sources.at(labels[axis]).size) continue;
      array = squeeze(array, axis);
      labels.erase(labels.begin() + axis);
    }
  }
}

}  // namespace

Value einsum(const std::string& subscripts, const std::vector<Value>& operands) {
  std::string text = subscripts;
  std::erase(text, ' ');
  const std::size_t arrow = text.find("->");
  std::string_view rest = std::string_view(text).substr(0, arrow);
  if (operands.size() > most_einsum_operands)
    fail("einsum: {} operands are more than the limit of {}", operands.size(),
         most_einsum_operands);
  if (const auto count = std::ranges::count(rest, ',') + 1; count != std::ssize(operands))
    fail("einsum: '{}' describes {} operands, but {} were given", subscripts, count,
         operands.size());
  std::vector<Labelled> terms;
  std::map<int, int> uses;
  int ellipsis_rank = 0;
  for (const Value& operand : operands) {
    const std::string_view term = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(rest.size(), term.size() + 1));
    const int spare = std::max(0, operand.ndim() - static_cast<int>(labels_in(term, 0).size()));
    terms.push_back({operand, labels_in(term, spare)});
    if (std::ssize(terms.back().labels) != operand.ndim())
      fail("einsum: '{}' does not name the axes of operand {}, which is {}", term, terms.size() - 1,
           type_of(operand));
    for (const int label : terms.back().labels) ++uses[label];
    ellipsis_rank = std::max(ellipsis_rank, spare);
  }
  std::vector<int> result;
  for (const auto& [label, count] : uses) {
    if (label < 0 || count == 1) result.push_back(label);
  }
  if (arrow != std::string::npos) result = labels_in(text.substr(arrow + 2), ellipsis_rank);
  for (const int label : result) {
    if (!uses.contains(label) || std::ranges::count(result, label) > 1)
      fail("einsum: the result of '{}' names {} {}", subscripts, label_name(label),
           uses.contains(label) ? "twice" : "but no operand does");
  }
  match_sizes(terms);
  return mark({.name = "einsum",
               .attributes = {{"subscripts", text}},
               .takes_list = true,
               .keywords = {"operands"}},
              operands, contracted("einsum", std::move(terms), result));
}

}  // namespace fusewright
