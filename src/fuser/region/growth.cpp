// Which nodes a region computes, and which of them it stores.

#include <set>

#include "fuser/region/draft.h"
#include "graph/passes/min_cut.h"
#include "kernel/strided.h"

namespace fusewright::detail {
namespace {

using Seeds = std::map<int, Placement>;

class Grower {
 public:
  Grower(const Survey& survey, Draft& draft)
      : survey_(survey), graph_(survey.graph), draft_(draft) {}

  void run(const Seeds& seeds) {
    spread(seeds);
    if (!members_.contains(draft_.seed)) return;
    trim();
    choose_results();
    list_pieces();
    for (const auto& [node, unused] : members_) draft_.members.push_back(node);
  }

  /// The wide products that a block computes, but that something outside needs as well.
  Seeds shared_products() const {
    Seeds seeds;
    for (const Piece& piece : draft_.pieces) {
      if (piece.is_computed && graph_[piece.node].op == Op::matmul &&
          !members_.contains(piece.node) && !own_.contains(piece.node) &&
          draft_.axes.has_all(piece.placement))
        seeds.emplace(piece.node, piece.placement);
    }
    return seeds;
  }

 private:
  const Shape& extents() const { return draft_.axes.extents; }
  int result_side(int node) const { return static_cast<int>(graph_.operands(node).size()); }
  bool joins_rows(int member) const { return !draft_.axes.has_rows(members_.at(member).back()); }

  /// Whether it has over a quarter as many elements in a block as the seed has.
  bool is_wide(int node, const Placement& placement) const {
    auto elements = static_cast<double>(magnitude(element_count(graph_[node].shape)));
    for (int axis = 0; axis < draft_.axes.rows; ++axis) {
      if (placement[axis] == 0) elements *= static_cast<double>(extents()[axis].example());
    }
    return draft_.axes.has_rows(placement) &&
           4 * elements > static_cast<double>(magnitude(draft_.seed_elements));
  }
  bool is_wide_member(int node) const {
    return members_.contains(node) && is_wide(node, members_.at(node).back());
  }

  /// How a node would be cut to suit those of its operands that are members.
  std::optional<Cut> cut_after_members(int node, const Seeds& seeds) const {
    std::optional<Cut> cut;
    if (seeds.contains(node))
      cut = follow(graph_[node], result_side(node), seeds.at(node), extents());
    if (seeds.contains(node) && !cut) return std::nullopt;
    for (int side = 0; side < result_side(node); ++side) {
      const auto member = members_.find(graph_.operands(node)[side]);
      if (member == members_.end() || joins_rows(member->first)) continue;
      if (!cut) cut = follow(graph_[node], side, member->second.back(), extents());
      if (!cut || (*cut)[side] != member->second.back()) return std::nullopt;
    }
    // A sum over the batch alone would leave partial results that are as large as its operand.
    return cut && draft_.axes.has_rows(cut->back()) && !draft_.axes.has_all(cut->back())
               ? std::nullopt
               : cut;
  }

  /// A node that waits for something outside, which in turn waits for a member, is too late.
  void spread(const Seeds& seeds) {
    std::vector<bool> is_late(graph_.size());
    std::set<int> waiting;
    for (const auto& [seed, placement] : seeds) waiting.insert(seed);
    for (int node = *waiting.begin(); !waiting.empty(); ++node) {
      is_late[node] =
          std::ranges::any_of(graph_.operands(node), [&](int operand) { return is_late[operand]; });
      if (waiting.erase(node) == 0) continue;
      const std::optional<Cut> cut = cut_after_members(node, seeds);
      if (!cut) uncut_.insert(node);
      if (cut && !is_late[node]) members_[node] = *cut;
      is_late[node] = !members_.contains(node) || joins_rows(node);
      if (!is_late[node]) waiting.insert(survey_.users[node].begin(), survey_.users[node].end());
    }
  }

  /// Narrow work stays only where it leads to wide work.
  void trim() {
    std::set<int> wanted;
    for (auto member = members_.rbegin(); member != members_.rend(); ++member) {
      const std::vector<int>& operands = graph_.operands(member->first);
      if (wanted.contains(member->first) || is_wide_member(member->first) ||
          std::ranges::any_of(operands, [&](int operand) { return is_wide_member(operand); })) {
        wanted.insert(member->first);
        wanted.insert(operands.begin(), operands.end());
      }
    }
    std::erase_if(members_, [&](const auto& member) { return !wanted.contains(member.first); });
  }

  /// In bytes of traffic that would take as long.
  std::int64_t cost_of_repeating(int member) const {
    const Node& node = graph_[member];
    if (survey_.is_worth_repeating[member] && !joins_rows(member)) return 0;
    const bool can_repeat =
        only_strides(node.op) || (node.kind() == Kind::elementwise && is_wide_member(member));
    constexpr std::int64_t instructions_per_byte = 5;
    return can_repeat ? element_count(node.shape).example() * primitive(node.op).cost /
                            instructions_per_byte
                      : FlowNetwork::unlimited;
  }

  /// What is needed outside is either stored, or computed again there from what is.
  void choose_results() {
    std::map<int, int> vertices;
    for (const auto& [node, cut] : members_) vertices.emplace(node, 2 * vertices.size());
    const int source = 2 * static_cast<int>(vertices.size());
    const int sink = source + 1;
    FlowNetwork network(sink + 1);
    std::set<int> needed;
    // What no other region could take will be in memory anyway.
    std::set<int> whole;
    for (auto member = vertices.rbegin(); member != vertices.rend(); ++member) {
      const auto [node, vertex] = *member;
      if (survey_.is_output[node]) needed.insert(*whole.insert(node).first);
      for (const int user : survey_.users[node]) {
        if (!members_.contains(user)) needed.insert(node);
        if (!members_.contains(user) && is_wide_member(node)) draft_.leaves_wide_work = true;
        if (uncut_.contains(user) || (whole.contains(user) && only_strides(graph_[user].op)))
          whole.insert(node);
      }
      const bool is_view = only_strides(graph_[node].op);
      const bool is_free = whole.contains(node) && !is_view;
      network.connect(vertex, vertex + 1,
                      is_view   ? FlowNetwork::unlimited
                      : is_free ? 0
                                : 2 * example_bytes(graph_[node]));
      network.connect(source, vertex, is_free ? FlowNetwork::unlimited : cost_of_repeating(node));
      if (needed.contains(node)) network.connect(vertex + 1, sink);
      for (const int operand : graph_.operands(node)) {
        if (members_.contains(operand)) network.connect(vertices.at(operand) + 1, vertex);
      }
    }
    const std::vector<bool> is_inside = network.source_side(source, sink);
    for (auto member = vertices.rbegin(); member != vertices.rend(); ++member) {
      const auto [node, vertex] = *member;
      if (!needed.contains(node)) continue;
      (is_inside[vertex] ? results_ : repeated_).insert(node);
      if (!is_inside[vertex])
        needed.insert(graph_.operands(node).begin(), graph_.operands(node).end());
    }
  }

  /// Whether a block should compute a node that does not follow from the seed.
  bool is_worth_taking(int number, const Placement& placement, bool is_own) const {
    const Node& node = graph_[number];
    if (only_strides(node.op) || node.op == Op::constant || node.op == Op::size) return true;
    if (node.op == Op::iota) return is_wide(number, placement);
    if (node.kind() == Kind::leaf || survey_.is_output[number]) return false;
    if (node.kind() == Kind::elementwise || node.op == Op::gather)
      return is_own || is_wide(number, placement) || element_count(node.shape) == 1;
    if (node.op == Op::matmul)
      return is_wide(number, placement) && (is_own || survey_.is_worth_repeating[number]);
    return is_own;
  }

  /// Works back from the results. Each use of what has no rows gets a piece of its own, since the
  /// uses may differ in their columns.
  void list_pieces() {
    struct Request {
      Placement placement;
      int user = -1;
      int side = 0;
    };
    std::map<int, std::vector<Request>, std::greater<>> requests;
    for (const int result : results_) requests[result].push_back({members_.at(result).back()});
    std::vector<Piece>& pieces = draft_.pieces;
    for (const auto& [node, uses] : requests) {
      const auto member = members_.find(node);
      const bool is_member = member != members_.end();
      const auto is_like_first = [&](const Request& use) {
        return use.placement == uses.front().placement;
      };
      const bool is_own = is_member ? !repeated_.contains(node)
                                    : draft_.axes.has_all(uses.front().placement) &&
                                          std::ranges::all_of(uses, is_like_first) &&
                                          std::ranges::all_of(survey_.users[node], [&](int user) {
                                            return own_.contains(user);
                                          });
      const auto first_piece = std::ssize(pieces);
      for (const auto& [placement, user, side] : uses) {
        const bool is_shared = draft_.axes.has_rows(placement)
                                   ? graph_[node].op != Op::constant
                                   : element_count(graph_[node].shape) == 1;
        const auto found = std::ranges::find(pieces.begin() + first_piece, pieces.end(), placement,
                                             &Piece::placement);
        const int position =
            static_cast<int>(is_shared ? found - pieces.begin() : std::ssize(pieces));
        if (user >= 0) pieces[user].operands[side] = position;
        if (position < std::ssize(pieces)) continue;
        std::optional<Cut> cut;
        if (is_member) {
          cut = member->second;
        } else if (is_worth_taking(node, placement, is_own)) {
          cut = follow(graph_[node], result_side(node), placement, extents());
        }
        pieces.push_back({node, placement, cut.has_value(), {}, user < 0});
        if (!cut) continue;
        if (is_own) own_.insert(node);
        pieces.back().operands.resize(result_side(node));
        for (int i = 0; i < result_side(node); ++i)
          requests[graph_.operands(node)[i]].push_back({(*cut)[i], position, i});
      }
    }
  }

  const Survey& survey_;
  const Graph& graph_;
  Draft& draft_;
  std::map<int, Cut> members_;
  /// Users of members that mix their rows.
  std::set<int> uncut_;
  std::set<int> results_;
  /// Members that are computed again outside.
  std::set<int> repeated_;
  /// The nodes that nothing outside will compute.
  std::set<int> own_;
};

}  // namespace

Draft grow(const Survey& survey, int seed, const Shape& shape, int row_axis) {
  Draft draft{{}, seed, element_count(shape), row_axis + 2 < std::ssize(shape)};
  const Shape strides = row_major_strides(shape);
  Placement placement;
  for (int axis = 0; axis <= row_axis; ++axis) {
    if (axis != row_axis && (shape[axis] == 1 || axis + 2 >= std::ssize(shape))) continue;
    draft.axes.rows = static_cast<int>(placement.size());
    draft.axes.extents.push_back(shape[axis]);
    placement.push_back(strides[axis]);
  }
  Draft wider = draft;
  Grower grower(survey, draft);
  grower.run({{seed, placement}});
  // The other users of such products may fit too, and then none is computed twice.
  Seeds seeds = grower.shared_products();
  if (seeds.empty()) return draft;
  seeds.emplace(seed, placement);
  Grower(survey, wider).run(seeds);
  return wider.pieces.empty() ? draft : wider;
}

}  // namespace fusewright::detail
