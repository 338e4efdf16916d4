#include <algorithm>
#include <map>
#include <set>

#include "fuser/lower/lower.h"

namespace fusewright::detail {
namespace {

/// Whether all its work is done once for each point of its loops.
bool is_elementwise(const Nest& nest) {
  const AxisMask all = bit(static_cast<int>(nest.loops.size())) - 1;
  return std::ranges::all_of(nest.instructions, [](const auto& work) { return work.over == 0; }) &&
         std::ranges::all_of(nest.stores, [&](const Store& store) {
           return store.is_plain() && store.axes == all;
         });
}

/// The one instruction that loads from `buffer`, or -1.
int sole_load(const Nest& nest, int buffer) {
  const auto reads = [&](const Instruction& work) {
    return work.is_load() && work.access.buffer == buffer;
  };
  const auto found = std::ranges::find_if(nest.instructions, reads);
  return std::ranges::count_if(nest.instructions, reads) == 1 && found->op == Op::input
             ? static_cast<int>(found - nest.instructions.begin())
             : -1;
}

/// The loops in the order in which `access` walks all of a row-major array, if it does.
std::optional<std::vector<int>> walking_order(const Nest& nest, const Access& access,
                                              const Dim& elements) {
  std::vector<int> order;
  Dim step = 1;
  while (order.size() < nest.loops.size()) {
    const auto found = std::ranges::find(access.strides, step);
    if (found == access.strides.end()) return std::nullopt;
    order.insert(order.begin(), static_cast<int>(found - access.strides.begin()));
    step = step * nest.loops[order.front()];
  }
  return step == elements && access.offset == 0 ? std::optional(order) : std::nullopt;
}

/// The nest with a last loop along the product's columns, and the others along its rows.
std::optional<Nest> as_epilogue(Nest nest, int buffer, const Product& product) {
  nest = tidied(nest);
  const int load = sole_load(nest, buffer);
  if (load < 0 || nest.loops.empty() || !is_elementwise(nest)) return std::nullopt;
  const auto order =
      walking_order(nest, nest.instructions[load].access, element_count(product.shape()));
  if (!order) return std::nullopt;
  nest = with_loops(std::move(nest), *order);
  const std::optional<Dim> rows = exact_quotient(nest.loops.back(), product.columns);
  if (!rows) return std::nullopt;
  if (*rows != 1) nest.split_last_loop(*rows, product.columns);
  // An epilogue has no tiles through which to turn an array.
  const auto runs_along = [](const Access& access) {
    return access.buffer < 0 || access.strides.back() == 0 || access.strides.back() == 1;
  };
  const bool fits = std::ranges::all_of(nest.instructions, runs_along, &Instruction::access) &&
                    std::ranges::all_of(nest.stores, runs_along, &Store::access);
  return fits ? std::optional(std::move(nest)) : std::nullopt;
}

/// `is_wanted` says that something other than `reader` needs the product.
bool absorb(Lowered& reader, const Lowered& maker, int buffer, bool is_wanted) {
  auto* kernel = std::get_if<Kernel>(&reader.step);
  if (kernel == nullptr || reader.product || reader.nests.size() != 1 || !reader.repeats.empty() ||
      !maker.product)
    return false;
  Product product = *maker.product;
  if (product.result.strides != row_major_strides(product.shape())) return false;
  std::optional<Nest> epilogue = as_epilogue(reader.nests.front(), buffer, product);
  if (!epilogue) return false;

  const Interface& own = interface_of(maker.step);
  for (Access* operand : {&product.left, &product.right}) {
    const Buffer& array = own.buffers[operand->buffer];
    const auto found = std::ranges::find(kernel->buffers, array.node, &Buffer::node);
    operand->buffer = static_cast<int>(found - kernel->buffers.begin());
    if (found == kernel->buffers.end()) kernel->buffers.push_back(array);
  }
  product.result.buffer = buffer;
  kernel->buffers[buffer].role = is_wanted ? Buffer::Role::output : Buffer::Role::scratch;
  kernel->nodes.insert(kernel->nodes.begin(), own.nodes.front());
  reader.nests = {std::move(*epilogue)};
  reader.product = product;
  return true;
}

}  // namespace

std::vector<int> fuse_epilogues(std::vector<Lowered>& steps, const Graph& graph) {
  const int count = static_cast<int>(steps.size());
  constexpr int the_caller = std::numeric_limits<int>::max();
  std::map<int, std::set<int>> readers;
  for (const int output : graph.outputs()) readers[holder_of(graph, output)].insert(the_caller);
  for (int step = 0; step < count; ++step) {
    for (const Buffer& buffer : interface_of(steps[step].step).buffers) {
      if (buffer.role == Buffer::Role::input) readers[buffer.node].insert(step);
    }
    // A region or a loop gets its buffers only once its own plan is made.
    if (const Interface& own = interface_of(steps[step].step); own.buffers.empty()) {
      for (const int operand : graph.operands(own.nodes.front()))
        readers[array_behind(graph, operand)].insert(step);
    }
  }
  // Of two products that one kernel reads, the later goes in. Its operands then live no longer.
  std::vector<int> hosts = sequence(count);
  for (int step = count - 1; step >= 0; --step) {
    if (!steps[step].product || !steps[step].nests.empty()) continue;
    const Interface& own = interface_of(steps[step].step);
    const std::set<int>& wanting = readers[own.nodes.front()];
    const int first = wanting.empty() ? the_caller : *wanting.begin();
    if (first == the_caller) continue;
    const std::vector<Buffer>& buffers = interface_of(steps[first].step).buffers;
    const auto buffer = std::ranges::find(buffers, own.nodes.front(), &Buffer::node);
    if (!absorb(steps[first], steps[step], static_cast<int>(buffer - buffers.begin()),
                wanting.size() > 1))
      continue;
    hosts[step] = first;
    for (const Buffer& operand : own.buffers) {
      if (readers[operand.node].erase(step) > 0) readers[operand.node].insert(first);
    }
  }
  std::vector<Lowered> kept;
  std::vector<int> positions(count);
  for (int step = 0; step < count; ++step) {
    positions[step] = static_cast<int>(kept.size());
    if (hosts[step] == step) kept.push_back(std::move(steps[step]));
  }
  steps = std::move(kept);
  return mapped(hosts, [&](int host) { return positions[host]; });
}

}  // namespace fusewright::detail
