#include <algorithm>
#include <map>

#include "fuser/group/clusters.h"
#include "fuser/group/partition.h"
#include "process/interrupt.h"

namespace fusewright::detail {
namespace {

/// A merge can remove the obstacle to an earlier one, so refusals are tried again.
constexpr int max_rounds = 8;

const char* barrier_between(const Node& producer, const Node& consumer, const Source& source) {
  if (producer.op == Op::result || consumer.op == Op::result || is_nested(consumer))
    return "a region or a loop is between them";
  if (is_product(producer.op) || is_product(consumer.op))
    return "a product shares its kernel only with elementwise work that follows it, along its rows";
  if (producer.op == Op::assemble || consumer.op == Op::assemble)
    return "the second reads an array that the first assembles";
  if (producer.kind() == Kind::fixed || consumer.kind() == Kind::fixed)
    return "a sort, a scatter or a large solve is a kernel of its own";
  return source.walk
             ? nullptr
             : "the second reads the first's result through a slice, windows, a concat or a gather";
}

/// Counting narrow dtypes as 4 bytes keeps a mask in order with the arithmetic around it.
std::int64_t traffic(const Node& node) {
  return element_count(node.shape).example() * std::max<std::int64_t>(size_of(node.dtype), 4);
}

/// A member and one of its sources.
struct Read {
  int reader = -1;
  const Source* source = nullptr;
};

class Merger {
 public:
  Merger(const Graph& graph, const Dataflow& flow)
      : graph_(graph),
        flow_(flow),
        clusters_(graph.size()),
        parts_(graph.size()),
        reads_(graph.size()),
        seats_(graph.size()) {
    std::vector<Read> last_read(graph.size());
    for (int node = 0; node < graph.size(); ++node) {
      if (!flow.is_member[node]) continue;
      std::tie(parts_[node].space, seats_[node]) = space_of(graph[node]);
      parts_[node].members = {node};
      for (const Source& source : flow.sources[node]) {
        if (flow.is_member[source.node]) add_edge({node, &source});
        if (source.is_one_to_one() && graph[node].kind() != Kind::fixed)
          add_siblings(std::exchange(last_read[source.node], {node, &source}), {node, &source});
      }
      if (graph[node].op == Op::assemble) add_pieces(node);
    }
    std::ranges::stable_sort(candidates_, std::greater(), &Candidate::bytes_saved);
  }

  Partition run(bool fuse) {
    bool merging = fuse;
    for (int round = 0; merging && round < max_rounds; ++round) {
      merging = false;
      for (Candidate& candidate : candidates_) merging = try_merge(candidate) || merging;
    }
    Partition partition{{}, seats_, {}};
    for (const Candidate& candidate : candidates_) {
      partition.neighbours.push_back(candidate.pair);
      if (!fuse) partition.neighbours.back().refusal = "fusion is switched off";
    }
    std::map<int, Part> by_position;
    for (int node = 0; node < graph_.size(); ++node) {
      if (flow_.is_member[node] && clusters_.find(node) == node)
        by_position[clusters_.position(node)] = std::move(parts_[node]);
    }
    for (auto& [position, part] : by_position) {
      std::ranges::sort(part.members);
      partition.parts.push_back(std::move(part));
    }
    return partition;
  }

 private:
  struct Candidate {
    Neighbours pair;
    std::int64_t bytes_saved = 0;
    /// How the second lines up with the first, if neither reads the other.
    std::optional<Loops> walk = {};
  };

  void add_edge(Read read) {
    const int producer = read.source->node;
    const char* barrier = barrier_between(graph_[producer], graph_[read.reader], *read.source);
    clusters_.connect(producer, read.reader, barrier);
    candidates_.push_back({{producer, read.reader}, 2 * traffic(graph_[producer])});
    if (barrier != nullptr) return;
    reads_[producer].push_back(read);
    reads_[read.reader].push_back(read);
  }

  void add_siblings(Read first, Read second) {
    if (first.source == nullptr || first.reader == second.reader) return;
    const std::optional<Loops>& a = first.source->walk;
    const std::optional<Loops>& b = second.source->walk;
    if (!a || !b) return;
    const Node& shared = graph_[first.source->node];
    // Two different transposes of one array are rare enough to leave apart.
    Loops walk = *b;
    if (a == b) {
      walk = Loops::over(shared.shape, 2);
    } else if (b->extents.size() == 1) {
      walk = {a->extents, {a->frames[1], a->frames[0]}};
    } else if (a->extents.size() > 1) {
      return;
    }
    candidates_.push_back({{first.reader, second.reader}, traffic(shared), std::move(walk)});
  }

  /// Pieces that interleave, as those of a stack on the last axis do, fill cache lines together.
  void add_pieces(int assemble) {
    const std::vector<int>& pieces = graph_.operands(assemble);
    for (std::size_t i = 1; i < pieces.size(); ++i) {
      const Shape& shape = graph_[pieces[i]].shape;
      if (shape == graph_[pieces[i - 1]].shape)
        candidates_.push_back({{pieces[i - 1], pieces[i]}, 0, Loops::over(shape, 2)});
    }
  }

  std::vector<Link> links_between(int large, int small) {
    std::vector<Link> links;
    // A read inside the cluster, or one that repeats a link, never matters again.
    std::erase_if(reads_[small], [&](Read read) {
      const auto& [reader, source] = read;
      const int reading = clusters_.find(reader);
      const int giving = clusters_.find(source->node);
      if (!source->walk || reading == giving) return true;
      if (reading != large && giving != large) return false;
      Link link{*source->walk, seats_[reader].elements,
                result_frame(graph_[source->node], seats_[source->node]), reading == large};
      if (std::ranges::find(links, link) != links.end()) return true;
      links.push_back(std::move(link));
      return false;
    });
    return links;
  }

  /// Returns true if the pair was newly merged.
  bool try_merge(Candidate& candidate) {
    auto& [first, second, refusal] = candidate.pair;
    refusal.clear();
    int large = clusters_.find(first);
    int small = clusters_.find(second);
    if (large == small) return false;
    check_for_interrupt();
    if (parts_[large].members.size() < parts_[small].members.size()) std::swap(large, small);
    if (const char* barrier = clusters_.barrier(large, small)) {
      refusal = barrier;
      return false;
    }
    std::vector<Link> links = links_between(large, small);
    if (links.empty() && candidate.walk)
      links.push_back({*candidate.walk, seats_[second].elements, seats_[first].elements,
                       clusters_.find(second) == large});
    auto outcome = join(parts_[large].space, parts_[small].space, links);
    Joined* joined = std::get_if<Joined>(&outcome);
    refusal = joined == nullptr ? std::get<std::string>(outcome)
                                : clusters_.merge(large, small).value_or("");
    if (joined == nullptr || !refusal.empty()) return false;

    for (const int member : parts_[small].members) {
      seats_[member] = {joined->frames[seats_[member].elements],
                        joined->frames[seats_[member].rows]};
      parts_[large].members.push_back(member);
    }
    parts_[large].space = std::move(joined->space);
    parts_[small] = {};
    std::ranges::copy(std::exchange(reads_[small], {}), std::back_inserter(reads_[large]));
    if (clusters_.find(large) == small) {
      std::swap(parts_[large], parts_[small]);
      std::swap(reads_[large], reads_[small]);
    }
    return true;
  }

  const Graph& graph_;
  const Dataflow& flow_;
  Clusters clusters_;
  std::vector<Candidate> candidates_;
  /// These two are by cluster. `reads_` has the reads by and of its members that no barrier stops.
  std::vector<Part> parts_;
  std::vector<std::vector<Read>> reads_;
  std::vector<Seat> seats_;
};

}  // namespace

Partition merge_greedily(const Graph& graph, const Dataflow& flow, bool fuse) {
  return Merger(graph, flow).run(fuse);
}

}  // namespace fusewright::detail
