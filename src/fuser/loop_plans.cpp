// Plans the steps of the loops that run around kernels.

#include <fusewright/ops.h>

#include "fuser/loops/loops.h"
#include "fuser/nesting.h"
#include "fuser/plan_sizes.h"
#include "graph/operations/promotion.h"

namespace fusewright::detail {
namespace {

class LoopPlanner {
 public:
  LoopPlanner(const Graph& graph, const Layouts& layouts, LoopCall& call)
      : graph_(graph),
        layouts_(layouts),
        call_(call),
        node_(call.nodes.front()),
        loop_(graph[node_].loop()) {}

  LoopPlan run(const Target& target, bool fuse) {
    call_.name = fmt::format("loop{}", call_.loop);
    call_.state_count = loop_.state_count;
    std::vector<Layout> inputs(1);
    for (const int operand : graph_.operands(node_)) inputs.push_back(add_operand(operand));
    call_.first_result = static_cast<int>(call_.buffers.size());
    const std::vector<Layout> outputs = add_results();
    std::vector<Update> updates;
    for (int i = 0; i < loop_.state_count; ++i) {
      // The state lies where its result will.
      inputs[1 + i] = outputs[i];
      updates.push_back({1 + i, i, true});
    }

    const auto planned = [&](const char* suffix, const Values& from, const Values& to,
                             const std::vector<Layout>& layouts, const std::vector<Update>& own) {
      const Graph graph(Trace{from, to, default_output_names(to.size())});
      Plan plan = make_plan(with_sparse_totals(graph), layouts, target, fuse, own);
      rename(plan, call_.name + suffix + "_");
      return plan;
    };
    const Values& arguments = loop_.body.inputs;
    const Values results(loop_.body.outputs.begin(),
                         loop_.body.outputs.begin() + loop_.result_count());
    Values truths;
    Values zeros;
    if (loop_.has_test()) {
      truths = {any(loop_.body.outputs.back())};
      zeros = mapped(std::span(results).subspan(loop_.state_count),
                     [](const Value& x) { return make_constant({}, x.dtype(), x.shape()); });
    }
    std::vector<Layout> all = inputs;
    all.insert(all.end(), outputs.begin(), outputs.end());
    return {loop_, planned("_test", arguments, truths, inputs, {}),
            planned("", arguments, results, all, updates),
            planned("_skipped", {}, zeros, {outputs.end() - std::ssize(zeros), outputs.end()}, {}),
            accesses_};
  }

 private:
  static void rename(Plan& plan, const std::string& prefix) {
    for (Step& step : plan.steps) interface_of(step).name.insert(0, prefix);
    for (Plan* inner : plan.nested()) rename(*inner, prefix);
  }

  const Layout* layout_of(int node) const {
    const auto found = layouts_.find(node);
    return found == layouts_.end() ? nullptr : &found->second;
  }

  /// Returns how one step's part of the array lies.
  Layout add(Buffer buffer, Strided array, bool has_items) {
    const Dim step = has_items ? array.strides.front() : 0;
    if (has_items) array.strides.erase(array.strides.begin());
    accesses_.push_back({static_cast<int>(call_.buffers.size()), array.offset, {step}});
    const auto keeps_alignment = [&](const Dim& distance) {
      return is_multiple_of(distance * size_of(buffer.dtype), 16);
    };
    const Layout* layout = layout_of(buffer.node);
    buffer.aligned = layout == nullptr || layout->aligned;
    call_.buffers.push_back(buffer);
    return {array.strides,
            buffer.aligned && keeps_alignment(array.offset) && keeps_alignment(step)};
  }

  Layout add_operand(int operand) {
    const int position = static_cast<int>(call_.buffers.size());
    const int array = array_behind(graph_, operand);
    const Node& node = graph_[array];
    const Shape& shape = graph_[operand].shape;
    return add({"", node.weak ? Buffer::Role::number : Buffer::Role::input, node.dtype, node.shape,
                true, array},
               strided_view(graph_.value(operand), layout_of(array))
                   .value_or(Strided{shape, Shape(shape.size(), 0)}),
               position >= loop_.state_count && position < loop_.first_captured());
  }

  std::vector<Layout> add_results() {
    const std::multimap<int, int> used = results_in(graph_, node_);
    return mapped(sequence(loop_.result_count()), [&](int position) {
      const Value type = result_of(graph_.value(node_), position);
      const auto found = used.find(position);
      const bool is_used = found != used.end();
      return add({"", is_used ? Buffer::Role::output : Buffer::Role::scratch, type.dtype(),
                  type.shape(), true, is_used ? found->second : -1},
                 {type.shape(), row_major_strides(type.shape())}, position >= loop_.state_count);
    });
  }

  const Graph& graph_;
  const Layouts& layouts_;
  LoopCall& call_;
  int node_;
  const Loop& loop_;
  std::vector<Access> accesses_;
};

}  // namespace

std::string loop_bytes_name(std::size_t loop) { return fmt::format("_loop_bytes{}", loop); }

void plan_loops(Plan& plan, const Layouts& layouts, const Target& target, bool fuse) {
  for (Step& step : plan.steps) {
    auto* call = std::get_if<LoopCall>(&step);
    if (call == nullptr) continue;
    call->loop = static_cast<int>(plan.loops.size());
    const LoopPlan& loop =
        plan.loops.emplace_back(LoopPlanner(plan.graph, layouts, *call).run(target, fuse));
    const Dim bytes =
        Dim::named(loop_bytes_name(call->loop), loop_bytes(loop, SizeBindings(), target.threads));
    call->buffers.push_back({"", Buffer::Role::scratch, u8, {bytes}});
    if (loop.test.checks_indices() || loop.body.checks_indices())
      call->buffers.push_back({"", Buffer::Role::fault, i64, {3}});
  }
}

}  // namespace fusewright::detail
