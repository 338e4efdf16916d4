#include "fuser/lower.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace fusewright::detail {
namespace {

/// A node's position along one of its axes: `offset + step * (the loop's index)`.
struct Coordinate {
  int loop = -1;
  std::int64_t step = 0;
  Dim offset = 0;

  friend bool operator==(const Coordinate&, const Coordinate&) = default;
};
using Index = std::vector<Coordinate>;

/// Gives the axes of `shape` that are not of size 1 the next of `coordinates`, in order.
Index spread(const Shape& shape, const Index& coordinates) {
  Index index;
  auto next = coordinates.begin();
  for (const Dim& size : shape) index.push_back(size == 1 ? Coordinate() : *next++);
  return index;
}

Index strided(Index index, const Stride& stride) {
  Coordinate& coordinate = index[stride.axis];
  coordinate.offset = stride.start + coordinate.offset * stride.step;
  coordinate.step *= stride.step;
  return index;
}

/// Which element of its operands a view or an elementwise node reads for its own at `index`.
Index operand_index(const Node& node, Index index) {
  if (node.op == Op::slice) return strided(std::move(index), node.stride());
  if (node.kind() != Kind::view) return index;
  const Shape& shape = node.operands.front().shape();
  const Shape& own = node.op == Op::reshape ? node.shape : shape;
  Index kept;
  for (std::size_t axis = 0; axis < own.size(); ++axis) {
    if (own[axis] != 1) kept.push_back(index[axis]);
  }
  return spread(shape, kept);
}

Index loops_from(const std::vector<int>& loops) {
  Index index;
  for (const int loop : loops) index.push_back({loop, 1});
  return index;
}

/// Builds one phase. Its values are asked for by node and index, and then all emitted in order.
class PhaseBuilder {
 public:
  PhaseBuilder(const Graph& graph, const Grouping& grouping, int group, const Layouts& layouts,
               Kernel& kernel, const Space& space)
      : graph_(graph),
        grouping_(grouping),
        group_(group),
        layouts_(layouts),
        kernel_(kernel),
        rank_(space.domain.size()) {
    phase_.outer = without_axes(space.domain, space.reduced);
    std::vector<int> outer_loops(phase_.outer.size());
    std::iota(outer_loops.begin(), outer_loops.end(), 0);
    per_row_ = per_element_ = loops_from(outer_loops);
    for (const int axis : space.reduced) {
      per_element_.insert(per_element_.begin() + axis, {phase_.axis_count(), 1});
      phase_.inner.push_back(space.domain[axis]);
    }
    if (!phase_.inner.empty()) phase_.passes.emplace_back();
  }

  Phase compute(const std::vector<int>& results) {
    for (const int result : results)
      request(computed_node(result), index_of(computed_node(result)));
    // Operands have lower numbers, so this reaches the requests that it adds.
    for (auto& [node, instances] : instances_) {
      if (is_loaded(node)) continue;
      for (const auto& [index, value] : instances) {
        for (const int operand : graph_.operands(node))
          request(operand, index_of_operands(node, index));
      }
    }
    for (auto entry = instances_.rbegin(); entry != instances_.rend(); ++entry) {
      for (auto& [index, value] : entry->second) value = emit(entry->first, index);
    }
    for (const int result : results) store(result);
    return std::move(phase_);
  }

  Phase fill_with_zeros(int node) {
    phase_.row.stores.push_back(
        {add({.op = Op::constant, .dtype = graph_[node].dtype}), access(node, index_of(node))});
    return std::move(phase_);
  }

 private:
  int computed_node(int result) const {
    return graph_[result].kind() == Kind::placement ? graph_.operands(result).front() : result;
  }

  bool is_loaded(int node) const {
    return graph_[node].op == Op::input ||
           (grouping_.writer[node] != Grouping::not_stored && grouping_.writer[node] != group_);
  }

  bool is_per_row(int node) const {
    return phase_.inner.empty() || squeezed(graph_[node].shape).size() < rank_;
  }

  Index index_of(int node) const {
    return spread(graph_[node].shape, is_per_row(node) ? per_row_ : per_element_);
  }

  Index index_of_operands(int node, const Index& index) const {
    return graph_[node].kind() == Kind::reduction ? index_of(graph_.operands(node).front())
                                                  : operand_index(graph_[node], index);
  }

  int& request(int node, const Index& index) {
    auto& instances = instances_[node];
    const auto found = std::ranges::find(instances, index, &std::pair<Index, int>::first);
    return found != instances.end() ? found->second : instances.emplace_back(index, -1).second;
  }

  int add(Instruction instruction) {
    phase_.instructions.push_back(std::move(instruction));
    return static_cast<int>(phase_.instructions.size()) - 1;
  }

  int convert(int value, DType dtype) {
    const Instruction& source = phase_.instructions[value];
    if (source.dtype == dtype) return value;
    if (source.op == Op::constant)
      return add({.op = Op::constant,
                  .dtype = dtype,
                  .constant = detail::convert(source.constant, source.dtype, dtype)});
    // Half precision converts exactly to f32, and integers reach it exactly through f64.
    if (is_half(source.dtype) && dtype != f32) return convert(convert(value, f32), dtype);
    if (is_half(dtype) && !is_floating(source.dtype))
      return convert(convert(value, size_of(source.dtype) < 4 ? f32 : f64), dtype);
    return add({.op = Op::cast, .dtype = dtype, .operands = {value}});
  }

  int emit(int number, const Index& index) {
    const Node& node = graph_[number];
    if (is_loaded(number))
      return add({.op = Op::input, .dtype = node.dtype, .access = access(number, index)});
    if (node.op == Op::constant)
      return add({.op = node.op, .dtype = node.dtype, .constant = node.constant()});
    if (node.op == Op::size) return add({.op = node.op, .dtype = node.dtype, .size = node.size()});
    std::vector<int> operands;
    for (const int operand : graph_.operands(number))
      operands.push_back(request(operand, index_of_operands(number, index)));
    if (node.kind() == Kind::view) return operands.front();
    kernel_.nodes.push_back(number);
    if (node.op == Op::copy || node.op == Op::cast) return convert(operands.front(), node.dtype);
    if (node.op == Op::where)
      return add({.op = node.op, .dtype = node.dtype, .operands = operands});
    if (node.kind() == Kind::reduction) {
      // Summing in f64 keeps the error of a long sum far below one rounding of its result.
      const DType wide = is_floating(node.dtype) ? f64 : node.dtype;
      const int total =
          add({.op = node.op, .dtype = wide, .operands = {convert(operands.front(), wide)}});
      phase_.passes.front().reductions.push_back(total);
      return convert(total, node.dtype);
    }
    for (int& operand : operands) {
      if (is_half(phase_.instructions[operand].dtype)) operand = convert(operand, f32);
    }
    return convert(
        add({.op = node.op, .dtype = is_half(node.dtype) ? f32 : node.dtype, .operands = operands}),
        node.dtype);
  }

  void store(int result) {
    const int node = computed_node(result);
    const Index index = index_of(node);
    if (node != result) kernel_.nodes.push_back(result);
    Block& block = is_per_row(node) ? phase_.row : phase_.passes.front().body;
    block.stores.push_back(
        {request(node, index),
         access(result, node == result ? index : strided(index, graph_[result].stride()))});
  }

  Access access(int node, const Index& index) {
    const Node& held = graph_[node];
    const auto given = layouts_.find(node);
    const auto [strides, aligned] =
        given != layouts_.end() ? given->second : Layout{row_major_strides(held.shape)};
    auto buffer = std::ranges::find(kernel_.buffers, node, &Buffer::node);
    if (buffer == kernel_.buffers.end()) {
      Buffer::Role role = is_loaded(node) ? Buffer::Role::input : Buffer::Role::output;
      if (held.weak) role = Buffer::Role::number;
      buffer = kernel_.buffers.insert(buffer, {"", role, held.dtype, held.shape, aligned, node});
    }

    Access result{static_cast<int>(buffer - kernel_.buffers.begin()), 0,
                  Shape(phase_.axis_count(), 0)};
    for (std::size_t axis = 0; axis < index.size(); ++axis) {
      result.offset = result.offset + index[axis].offset * strides[axis];
      if (index[axis].loop >= 0)
        result.strides[index[axis].loop] = strides[axis] * index[axis].step;
    }
    return result;
  }

  const Graph& graph_;
  const Grouping& grouping_;
  int group_;
  const Layouts& layouts_;
  Kernel& kernel_;
  std::size_t rank_;
  Phase phase_;
  Index per_row_;
  Index per_element_;
  /// For each node, latest first: the indices at which it is needed, and its value at each.
  std::map<int, std::vector<std::pair<Index, int>>, std::greater<>> instances_;
};

/// Puts inputs before outputs, each in the graph's order, which is what a reader expects.
void sort_buffers(Kernel& kernel) {
  const std::vector<Buffer> unsorted = kernel.buffers;
  std::ranges::sort(kernel.buffers, {}, [](const Buffer& buffer) {
    return std::pair(buffer.role == Buffer::Role::output, buffer.node);
  });
  for (Phase& phase : kernel.phases) {
    for_each_access(phase, [&](Access& access) {
      access.buffer = static_cast<int>(
          std::ranges::find(kernel.buffers, unsorted[access.buffer].node, &Buffer::node) -
          kernel.buffers.begin());
    });
  }
}

}  // namespace

Kernel lower(const Graph& graph, const Grouping& grouping, int group, const Layouts& layouts) {
  Kernel kernel;
  const auto& [space, results] = grouping.groups[group];
  const auto builder = [&](const Space& loops) {
    return PhaseBuilder(graph, grouping, group, layouts, kernel, loops);
  };
  for (const int result : results) {
    if (graph[result].kind() == Kind::placement) {
      kernel.phases.push_back(builder({squeezed(graph[result].shape)}).fill_with_zeros(result));
    }
  }
  kernel.phases.push_back(builder(space).compute(results));
  sort_buffers(kernel);
  std::ranges::sort(kernel.nodes);
  kernel.nodes.erase(std::ranges::unique(kernel.nodes).begin(), kernel.nodes.end());
  return kernel;
}

}  // namespace fusewright::detail
