#include <algorithm>

#include "fuser/rewrite/rewrites.h"
#include "graph/operations/axes.h"
#include "graph/operations/products.h"

namespace fusewright::detail {
namespace {

/// The product whose matrices a sum adds up, if their operands are smaller than they are.
const Node* summed_product(const Node& node) {
  if (node.op != Op::sum || is_half(node.dtype)) return nullptr;
  const Node* terms = &Node::of(node.operands.front());
  const int rank = static_cast<int>(terms->shape.size());
  if (terms->op == Op::transpose &&
      std::is_sorted(terms->axes().begin(), terms->axes().end() - 1) &&
      terms->axes().back() == rank - 2)
    terms = &Node::of(terms->operands.front());
  if (terms->op != Op::matmul || node.axes().back() >= rank - 2) return nullptr;
  const auto rough = [](const Dim& size) { return static_cast<double>(magnitude(size)); };
  const double rows = rough(terms->shape.end()[-2]);
  const double columns = rough(terms->shape.back());
  return rough(terms->operands.front().shape().back()) * (rows + columns) <= rows * columns
             ? terms
             : nullptr;
}

}  // namespace

Rewritten deepen_summed_products(const Graph& graph) {
  if (!graph.has([](const Node& node) { return summed_product(node) != nullptr; })) return {};
  return rebuilt(graph, [](int /*number*/, Node node) {
    const Node* product = summed_product(node);
    if (product == nullptr) return Node::make(std::move(node));
    std::vector<int> depth = node.axes();
    depth.push_back(static_cast<int>(product->shape.size()) - 1);
    const Value total =
        matmul(merged_last(product->operands[0], depth),
               swap_last_two(merged_last(swap_last_two(product->operands[1]), depth)));
    return product == &Node::of(node.operands.front()) ? total : swap_last_two(total);
  });
}

}  // namespace fusewright::detail
