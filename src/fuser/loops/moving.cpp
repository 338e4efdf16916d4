// Moves work out of a loop, to be done for all its steps at once.

#include <fusewright/ops.h>

#include "autodiff/batching.h"
#include "fuser/loops/loops.h"
#include "fuser/lower/row_loops.h"
#include "graph/node_map.h"
#include "kernel/strided.h"

namespace fusewright::detail {
namespace {

/// Whether so many bytes for each step can be held for all the steps.
bool can_be_stacked(std::int64_t bytes, const OpenLoop& loop, std::int64_t limit) {
  return bytes <= limit / std::max<std::int64_t>(loop.count.example(), 1);
}

bool takes_every_step(const Stepping& loop) { return !loop.has_test() && !loop.is_single(); }

/// Maps a step's work over all the steps.
Batching over_steps(const OpenLoop& loop) {
  Batching batching(loop.count);
  batching.replace(loop.step, iota({loop.count}));
  for (const auto& [array, current] : loop.items) batching.replace(current, array);
  return batching;
}

/// The values that follow from `sources`, in this step or a later one.
NodeMap<bool> followers_of(const OpenLoop& loop, const Values& order, const Values& sources) {
  NodeMap<bool> follows;
  for (const Value& source : sources) follows[source] = true;
  for (bool is_growing = true; is_growing;) {
    for (const Value& value : order) {
      if (loop.is_new(value) &&
          std::ranges::any_of(Node::of(value).operands, [&](const Value& x) { return follows[x]; }))
        follows[value] = true;
    }
    is_growing = false;
    for (const auto& [start, current, next] : loop.state) {
      if (follows[next] && !std::exchange(follows[current], true)) is_growing = true;
    }
  }
  return follows;
}

/// Splits a loop into the recurrence, some sums of all its steps, and a loop for what needs those.
class Distributor {
 public:
  explicit Distributor(const Value& loop) : whole_(loop), order_(whole_.walk(whole_.outputs())) {}

  std::optional<Values> run(const Target& target) {
    choose_sums();
    if (sums_.empty()) return std::nullopt;
    NodeMap<bool> is_late = followers_of(whole_, order_, sums_);

    OpenLoop first = whole_;
    std::erase_if(first.state, [&](const OpenLoop::State& one) { return is_late[one.current]; });
    std::erase_if(first.stacked, [&](const Value& x) { return is_late[x]; });
    const std::size_t own_results = first.state.size() + first.stacked.size();
    const Values handed_on = values_to_hand_on(is_late);
    std::int64_t bytes = 0;
    for (const Value& x : handed_on) bytes += example_bytes(Node::of(x));
    if (!can_be_stacked(bytes, whole_, target.very_large_bytes)) return std::nullopt;
    first.stacked.insert(first.stacked.end(), handed_on.begin(), handed_on.end());
    const Values early = results_of(first.close_for_planning());

    OpenLoop second = whole_;
    std::erase_if(second.state, [&](const OpenLoop::State& one) { return !is_late[one.current]; });
    std::erase_if(second.stacked, [&](const Value& x) { return !is_late[x]; });
    const Values late =
        results_after(std::move(second), handed_on,
                      {early.begin() + static_cast<std::ptrdiff_t>(own_results), early.end()});
    auto next_early = early.begin();
    auto next_late = late.begin();
    Values results = mapped(whole_.state, &OpenLoop::State::current);
    results.insert(results.end(), whole_.stacked.begin(), whole_.stacked.end());
    for (Value& result : results) result = is_late[result] ? *next_late++ : *next_early++;
    return results;
  }

 private:
  /// A product is worth stacking its operands for unless it is added up, and they are the larger.
  bool is_worth_moving(const Value& value) const {
    const Node& node = Node::of(value);
    if (node.op == Op::matmul) {
      const bool is_shared = std::ranges::any_of(
          node.operands, [&](const Value& x) { return !whole_.is_new(array_behind(x)); });
      return is_shared || magnitude(terms_of(node)) > most_row_terms * most_row_terms ||
             example_bytes(Node::of(node.operands[0])) +
                     example_bytes(Node::of(node.operands[1])) <=
                 example_bytes(node);
    }
    return node.kind() == Kind::reduction && magnitude(terms_of(node)) > most_row_terms;
  }

  void choose_sums() {
    Values joins;
    std::ranges::copy_if(order_, std::back_inserter(joins), [&](const Value& x) {
      const Node& node = Node::of(x);
      return whole_.is_new(x) && (node.op == Op::matmul || node.kind() == Kind::reduction);
    });
    constexpr std::size_t most_tried = 64;
    std::erase_if(joins, [&](const Value& x) { return !is_worth_moving(x); });
    if (joins.size() > most_tried) return;
    for (const Value& join : joins) {
      NodeMap<bool> follows = followers_of(whole_, order_, {join});
      const auto feeds = [&](const Value& other) {
        return std::ranges::any_of(Node::of(other).operands,
                                   [&](const Value& x) { return follows[x]; });
      };
      if (std::ranges::none_of(joins, feeds)) sums_.push_back(join);
    }
  }

  /// The values of the recurrence that the late work reads.
  Values values_to_hand_on(NodeMap<bool>& is_late) const {
    Values values;
    NodeMap<bool> is_listed;
    const auto add = [&](Value x) {
      if (is_late[x]) return;
      // Its views cost nothing to take again.
      x = array_behind(x);
      const auto is_item = [&](const OpenLoop::Item& item) { return is_same(item.current, x); };
      const bool is_free = !whole_.is_new(x) || is_same(x, whole_.step) ||
                           std::ranges::any_of(whole_.items, is_item) ||
                           (Node::of(x).kind() == Kind::leaf && Node::of(x).op != Op::input);
      if (!is_free && !std::exchange(is_listed[x], true)) values.push_back(x);
    };
    for (const Value& value : order_) {
      if (is_late[value]) std::ranges::for_each(Node::of(value).operands, add);
    }
    return values;
  }

  Values results_after(OpenLoop loop, const Values& handed_on, const Values& stacks) const {
    Batching batching = over_steps(loop);
    std::vector<std::pair<Value, Value>> items;
    for (std::size_t i = 0; i < handed_on.size(); ++i) {
      batching.replace(handed_on[i], stacks[i]);
      items.emplace_back(handed_on[i], loop.add_item(stacks[i]));
    }
    for (auto sum = sums_.begin(); const Batched& all : batching.of(sums_))
      items.emplace_back(*sum++, loop.add_item(batching.spread(all)));
    loop.set_outputs(loop.replaced(loop.outputs(), items));
    const std::optional<Values> plain = without_steps(loop);
    return plain ? *plain : results_of(loop.close_for_planning());
  }

  /// The results of a loop whose state only adds up terms, which do not depend on it.
  static std::optional<Values> without_steps(const OpenLoop& loop) {
    Values terms;
    for (const auto& [start, current, next] : loop.state) {
      const Node& sum = Node::of(next);
      if (sum.op != Op::add || !is_same(sum.operands.front(), current)) return std::nullopt;
      terms.push_back(sum.operands.back());
    }
    terms.insert(terms.end(), loop.stacked.begin(), loop.stacked.end());
    const Values order = loop.walk(terms);
    NodeMap<bool> follows =
        followers_of(loop, order, mapped(loop.state, &OpenLoop::State::current));
    if (std::ranges::any_of(terms, [&](const Value& x) { return follows[x]; })) return std::nullopt;
    const Batching batching = over_steps(loop);
    // Each term on its own lets a sum of products become one deep product.
    const std::function<Value(const Value&)> total = [&](const Value& term) {
      const Node& node = Node::of(term);
      return node.op == Op::add && loop.is_new(term) && Node::of(node.operands.back()).op != Op::add
                 ? total(node.operands.front()) + total(node.operands.back())
                 : cast(sum(batching.spread(batching.of({term}).front()), 0), term.dtype());
    };
    return mapped(sequence(static_cast<int>(terms.size())), [&](int i) {
      return i < std::ssize(loop.state) ? loop.state[i].start + total(terms[i])
                                        : batching.spread(batching.of({terms[i]}).front());
    });
  }

  OpenLoop whole_;
  Values order_;
  Values sums_;
};

}  // namespace

std::optional<Values> with_products_ahead(const Value& node, const Target& target) {
  OpenLoop loop(node);
  if (!takes_every_step(loop)) return std::nullopt;
  const Values order = loop.walk(loop.outputs());
  NodeMap<bool> needs_step =
      followers_of(loop, order, mapped(loop.state, &OpenLoop::State::current));
  const Batching batching = over_steps(loop);
  std::vector<std::pair<Value, Value>> products;
  std::int64_t bytes = 0;
  for (const Value& value : order) {
    const Node& own = Node::of(value);
    if (!loop.is_new(value)) continue;
    const auto waits = [&](const Value& x) { return needs_step[x]; };
    if (std::ranges::any_of(own.operands, waits) ||
        (own.kind() == Kind::fixed && own.op != Op::matmul))
      needs_step[value] = true;
    const auto is_shared = [&](const Value& x) { return !loop.is_new(array_behind(x)); };
    if (needs_step[value] || own.op != Op::matmul || std::ranges::none_of(own.operands, is_shared))
      continue;
    bytes += example_bytes(own);
    if (!can_be_stacked(bytes, loop, target.very_large_bytes)) break;
    products.emplace_back(value, loop.add_item(batching.spread(batching.of({value}).front())));
  }
  if (products.empty()) return std::nullopt;
  loop.set_outputs(loop.replaced(loop.outputs(), products));
  return results_of(loop.close_for_planning());
}

std::optional<Values> with_sums_afterward(const Value& loop, const Target& target) {
  return takes_every_step(Node::of(loop).loop()) ? Distributor(loop).run(target) : std::nullopt;
}

}  // namespace fusewright::detail
