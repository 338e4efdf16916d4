#include <algorithm>
#include <set>

#include "fuser/memory.h"

namespace fusewright::detail {
namespace {

/// Moves to the end each step that writes an update, and whose results no other step touches later.
void postpone(Plan& plan, const std::set<int>& new_values) {
  std::vector<int> early;
  std::vector<int> late;
  std::set<int> touched_later;
  for (int i = static_cast<int>(plan.steps.size()) - 1; i >= 0; --i) {
    const Interface& kernel = interface_of(plan.steps[i]);
    const auto writes_any_of = [&](const std::set<int>& nodes) {
      return std::ranges::any_of(kernel.buffers, [&](const Buffer& buffer) {
        return buffer.role == Buffer::Role::output && nodes.contains(buffer.node);
      });
    };
    const bool can_wait = writes_any_of(new_values) && !writes_any_of(touched_later);
    (can_wait ? late : early).push_back(i);
    if (can_wait) continue;
    for (const Buffer& buffer : kernel.buffers) touched_later.insert(buffer.node);
  }
  late.insert(late.end(), early.begin(), early.end());
  std::vector<Step> steps;
  std::vector<int> new_position(late.size());
  for (auto old = late.rbegin(); old != late.rend(); ++old) {
    new_position[*old] = static_cast<int>(steps.size());
    steps.push_back(std::move(plan.steps[*old]));
  }
  plan.steps = std::move(steps);
  renumber_refusals(plan, new_position);
}

/// A scatter within a chain of them, which is given the memory of the `last`. The next one no
/// longer uses its buffer, which then stands for the chain's `input`.
struct ChainLink {
  int input = 0;
  int last = 0;
  std::size_t next_step = 0;
};

int buffer_of(const Interface& kernel, int node) {
  const auto found = std::ranges::find(kernel.buffers, node, &Buffer::node);
  return found == kernel.buffers.end() ? -1 : static_cast<int>(found - kernel.buffers.begin());
}

/// Whether each element of one buffer is read before the same element of the other is written, and
/// by the same thread if they are in one phase.
bool reads_before_writing(const Kernel& kernel, int old_buffer, int new_buffer) {
  bool is_written = false;
  for (const Phase& phase : kernel.phases) {
    if (!phase.repeats.empty()) return false;
    if (const auto& product = phase.product;
        product && (product->left.buffer == old_buffer || product->right.buffer == old_buffer ||
                    product->result.buffer == new_buffer))
      return false;
    std::vector<Store> stores;
    for (const Block* block : phase.blocks())
      std::ranges::copy_if(block->stores, std::back_inserter(stores),
                           [&](const Store& store) { return store.access.buffer == new_buffer; });
    for (const Instruction& load : phase.instructions) {
      if (!load.is_load() || load.access.buffer != old_buffer) continue;
      const auto is_same_element = [&](const Store& store) {
        return load.op == Op::input && store.index < 0 &&
               store.access == Access{new_buffer, load.access.offset, load.access.strides};
      };
      const auto* gpu = std::get_if<GpuSchedule>(&phase.schedule);
      const bool is_shared_among_threads = (gpu != nullptr && gpu->threads_per_row > 1) ||
                                           (phase.worker_axis >= 0 && !phase.inner.empty());
      const bool is_written_last = std::ranges::all_of(
          stores, [&](const Store& store) { return (store.axes & ~phase.row_axes()) == 0; });
      if (is_written || (!stores.empty() && (is_shared_among_threads || !is_written_last ||
                                             !std::ranges::all_of(stores, is_same_element))))
        return false;
    }
    is_written = is_written || !stores.empty();
  }
  return true;
}

/// Whether each store writes what the same element holds, as a scatter's copy does in its place.
bool changes_nothing(const Phase& phase) {
  return std::ranges::all_of(phase.stores(), [&](const Store* store) {
    const Instruction& value = phase.instructions[store->value];
    return store->is_plain() && value.op == Op::input && value.access == store->access;
  });
}

/// Lets a step write one node over another, if that is safe. Their buffers are declared not to
/// alias, so it must then reach the memory through just one.
bool read_through(Step& step, int old_node, int new_node) {
  if (const auto* loop = std::get_if<LoopCall>(&step)) {
    const int state = buffer_of(*loop, old_node);
    return state < loop->state_count && buffer_of(*loop, new_node) == loop->first_result + state &&
           std::ranges::count(loop->buffers, old_node, &Buffer::node) == 1;
  }
  auto* kernel = std::get_if<Kernel>(&step);
  if (kernel == nullptr) return false;
  const int old_buffer = buffer_of(*kernel, old_node);
  const int new_buffer = buffer_of(*kernel, new_node);
  if (!reads_before_writing(*kernel, old_buffer, new_buffer)) return false;
  for (Phase& phase : kernel->phases) {
    for (Instruction& load : phase.instructions) {
      if (!load.is_load() || load.access.buffer != old_buffer) continue;
      load.access.buffer = new_buffer;
      // The line is in the cache already.
      if (auto* cpu = std::get_if<CpuSchedule>(&phase.schedule)) cpu->streams = false;
    }
  }
  if (kernel->phases.size() > 1) std::erase_if(kernel->phases, changes_nothing);
  return true;
}

}  // namespace

std::vector<DeferredOutput> update_in_place(Plan& plan, const std::vector<Update>& updates) {
  if (updates.empty()) return {};
  const auto new_value = [&](const Update& update) {
    return holder_of(plan.graph, plan.graph.outputs()[update.output]);
  };
  std::set<int> new_values;
  for (const Update& update : updates) {
    int written = new_value(update);
    new_values.insert(written);
    // The first of a chain of scatters already writes the old value's memory.
    while (is_scatter(plan.graph[written])) {
      new_values.insert(written);
      written = holder_of(plan.graph, plan.graph.operands(written).front());
    }
  }
  postpone(plan, new_values);

  std::unordered_map<int, std::size_t> first_user;
  std::unordered_map<int, std::size_t> last_user;
  for (std::size_t step = 0; step < plan.steps.size(); ++step) {
    for (const Buffer& buffer : interface_of(plan.steps[step]).buffers) {
      first_user.emplace(buffer.node, step);
      last_user[buffer.node] = step;
    }
  }
  std::set<int> outputs;
  for (const int output : plan.graph.outputs()) outputs.insert(holder_of(plan.graph, output));
  std::unordered_map<int, ChainLink> links;
  std::vector<DeferredOutput> deferred;
  for (const Update& update : updates) {
    int written = new_value(update);
    // A loop may be stopped at any step.
    if (!update.is_private && plan.graph[written].op == Op::result &&
        is_loop(plan.graph[plan.graph.operands(written).front()])) {
      deferred.push_back({update.output});
      continue;
    }
    // A chain of scatters works on one array.
    while (is_scatter(plan.graph[written])) {
      const int earlier = holder_of(plan.graph, plan.graph.operands(written).front());
      const std::size_t step = first_user.at(written);
      if (!is_scatter(plan.graph[earlier]) || outputs.contains(earlier) ||
          last_user.at(earlier) != step || !read_through(plan.steps[step], earlier, written))
        break;
      links[earlier] = {update.input, new_value(update), step};
      written = earlier;
    }
    const std::size_t writer = first_user.at(written);
    if (!last_user.contains(update.input) || last_user.at(update.input) < writer) continue;
    if (last_user.at(update.input) != writer ||
        !read_through(plan.steps[writer], update.input, written))
      deferred.push_back({update.output});
  }
  for (std::size_t step = 0; step < plan.steps.size(); ++step) {
    for (Buffer& buffer : interface_of(plan.steps[step]).buffers) {
      if (const auto link = links.find(buffer.node); link != links.end())
        buffer.node = step == link->second.next_step ? link->second.input : link->second.last;
    }
  }
  return deferred;
}

}  // namespace fusewright::detail
