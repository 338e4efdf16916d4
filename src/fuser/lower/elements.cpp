#include "fuser/lower/elements.h"

#include <algorithm>

#include "graph/index_fault.h"

namespace fusewright::detail {

ElementLowering::ElementLowering(const Graph& graph, const Layouts& layouts, Kernel& kernel,
                                 const Loops& loops, AxisMask whole)
    : graph_(graph),
      layouts_(layouts),
      kernel_(kernel),
      frames_(loops.frames),
      builder_(loops.extents),
      indices_(builder_, whole) {}

int ElementLowering::buffer_for(int node, Buffer::Role role) {
  const auto found = std::ranges::find(kernel_.buffers, node, &Buffer::node);
  if (found != kernel_.buffers.end()) return static_cast<int>(found - kernel_.buffers.begin());
  const auto layout = layouts_.find(node);
  kernel_.buffers.push_back({"", graph_[node].weak ? Buffer::Role::number : role,
                             graph_[node].dtype, graph_[node].shape,
                             layout == layouts_.end() || layout->second.aligned, node});
  return static_cast<int>(kernel_.buffers.size()) - 1;
}

int ElementLowering::value_of(int root, const Index& root_index) {
  Wanted value;
  while (!(value = want(root, root_index))) {
    while (!pending_.empty()) {
      const auto [node, index] = pending_.back();
      const Coordinate key = key_of(node, index);
      const Wanted known = find(node, key);
      const Wanted made = known ? known : make(node, index);
      if (made && !known) values_[node].emplace_back(key, *made);
      if (made) pending_.pop_back();
    }
  }
  return *value;
}

ElementLowering::Wanted ElementLowering::want(int node, const Index& index) {
  const Wanted value = find(node, key_of(node, index));
  if (!value) pending_.emplace_back(node, index);
  return value;
}

ElementLowering::Wanted ElementLowering::find(int node, const Coordinate& key) {
  const auto& known = values_[node];
  const auto found = std::ranges::find(known, key, &std::pair<Coordinate, int>::first);
  return found == known.end() ? Wanted() : found->second;
}

std::optional<std::vector<int>> ElementLowering::want_operands(int number, const Index& index) {
  std::vector<int> operands;
  for (const int operand : graph_.operands(number)) {
    const Wanted value = want(operand, index);
    if (!value) return std::nullopt;
    operands.push_back(*value);
  }
  kernel_.nodes.push_back(number);
  return operands;
}

ElementLowering::Wanted ElementLowering::make(int number, const Index& index) {
  const Node& node = graph_[number];
  if (node.op == Op::constant) return builder_.constant(node.constant(), node.dtype);
  if (node.op == Op::size) return builder_.size(node.size());
  if (node.op == Op::iota)
    return builder_.convert(indices_.value_of(indices_.flattened(index)), i64);
  if (node.op == Op::reshape) return want(graph_.operands(number).front(), index);
  if (node.kind() == Kind::view) return look_through(number, indices_.reshaped(index, node.shape));

  const std::optional<std::vector<int>> operands = want_operands(number, index);
  if (!operands) return std::nullopt;
  if (node.op == Op::wrap_index)
    return check(node.bound(), operands->front(), indices_.flattened(index).guard);
  if (node.op == Op::copy || node.op == Op::cast || node.op == Op::place)
    return builder_.convert(operands->front(), node.dtype);
  return builder_.apply(node.op, *operands);
}

int ElementLowering::check(const Bound& bound, int index, int guard) {
  return builder_.add(
      {.op = Op::wrap_index,
       .dtype = i64,
       .operands = {index, guard_value(guard), builder_.size(bound.from_end ? 0 - bound.size : 0)},
       .constant = {operation_code(bound.operation)},
       .size = bound.size});
}

ElementLowering::Wanted ElementLowering::look_through(int number, const Index& index) {
  const Node& node = graph_[number];
  if (node.op == Op::concat) return choose_piece(number, index);
  if (node.op == Op::gather) return gather(number, index);
  if (node.op == Op::windows) return look_through_windows(number, index);
  Index moved{node.operands.front().shape(), index.at};
  for (std::size_t axis = 0; axis < index.at.size(); ++axis) {
    if (node.op == Op::transpose) moved.at[node.axes()[axis]] = index.at[axis];
    if (node.op == Op::broadcast && moved.shape[axis] == 1) moved.at[axis] = indices_.zero();
  }
  if (node.op == Op::slice) {
    Coordinate& coordinate = moved.at[node.stride().axis];
    coordinate = indices_.scaled(coordinate, node.stride().step);
    coordinate.offset = coordinate.offset + node.stride().start;
  }
  return want(graph_.operands(number).front(), moved);
}

ElementLowering::Wanted ElementLowering::look_through_windows(int number, const Index& index) {
  const auto [axis, size, step, dilation] = graph_[number].window();
  Index moved{graph_[number].operands.front().shape(), index.at};
  moved.at[axis] = indices_.combined({{}, {index.at[axis], index.at[axis + 1]}}, {step, dilation});
  moved.at.erase(moved.at.begin() + axis + 1);
  return want(graph_.operands(number).front(), moved);
}

ElementLowering::Wanted ElementLowering::choose_piece(int concat, const Index& index) {
  const Node& node = graph_[concat];
  const int axis = node.along().axis;
  const Coordinate& position = index.at[axis];
  const std::vector<int>& pieces = graph_.operands(concat);
  Wanted result;
  Dim start = node.shape[axis];
  for (auto i = std::ssize(pieces) - 1; i >= 0; --i) {
    Index inside{graph_[pieces[i]].shape, index.at};
    const Dim end = std::exchange(start, start - inside.shape[axis]);
    const std::optional<bool> is_early = i == 0 ? false : indices_.is_below(position, start);
    const std::optional<bool> is_in_time =
        i + 1 == std::ssize(pieces) ? true : indices_.is_below(position, end);
    if (is_early == true || is_in_time == false) continue;
    Coordinate& own = inside.at[axis];
    own.offset = own.offset - start;
    if (!is_early) own.guard = indices_.both(own.guard, indices_.compare(Op::ge, position, start));
    if (!is_in_time) own.guard = indices_.both(own.guard, indices_.compare(Op::lt, position, end));
    if (inside.shape[axis] == 1) own = indices_.zero();
    const Wanted value = want(pieces[i], inside);
    if (!value) return std::nullopt;
    result = result ? builder_.apply(Op::where,
                                     {indices_.compare(Op::lt, position, end), *value, *result})
                    : *value;
  }
  return result ? result : builder_.constant({}, node.dtype);
}

Index ElementLowering::picked(const Index& index, const Shape& shape, int axis, int position) {
  Index moved{shape, index.at};
  const int is_valid = builder_.apply(Op::ge, {position, builder_.size(0)});
  moved.at[axis] = {indices_.zero().steps, 0, position,
                    indices_.both(index.at[axis].guard, is_valid)};
  return moved;
}

ElementLowering::Wanted ElementLowering::gather(int number, const Index& index) {
  const Node& node = graph_[number];
  const int axis = node.along().axis;
  const Wanted position = want(graph_.operands(number)[1], index);
  if (!position) return std::nullopt;
  const Index moved = picked(index, node.operands.front().shape(), axis, *position);
  const Wanted value = want(graph_.operands(number)[0], moved);
  if (!value) return std::nullopt;
  kernel_.nodes.push_back(number);
  const int guard = moved.at[axis].guard;
  if (builder_[*value].op == Op::gather && builder_[*value].operands.back() == guard) return value;
  // This also keeps the index checked where the array is the same all along the axis.
  return builder_.apply(Op::where, {guard, *value, builder_.constant({}, node.dtype)});
}

Coordinate ElementLowering::address(int node, const Index& index) {
  const Shape& shape = graph_[node].shape;
  const auto layout = layouts_.find(node);
  if (layout == layouts_.end() || layout->second.strides == row_major_strides(shape))
    return indices_.flattened(index);
  return indices_.combined(indices_.reshaped(index, shape), layout->second.strides);
}

int ElementLowering::guard_value(int guard) {
  return guard >= 0 ? guard : builder_.constant({1}, bool_);
}

std::vector<int> ElementLowering::indirection(const Coordinate& place) {
  if (place.value < 0 && place.guard < 0) return {};
  return {place.value >= 0 ? place.value : builder_.size(0), guard_value(place.guard)};
}

int ElementLowering::load(int node, const Index& index) {
  const Coordinate place = graph_[node].weak ? indices_.zero() : address(node, index);
  const std::vector<int> operands = indirection(place);
  return builder_.add(
      {.op = operands.empty() ? Op::input : Op::gather,
       .dtype = graph_[node].dtype,
       .operands = operands,
       .access = {buffer_for(node, Buffer::Role::input), place.offset, place.steps}});
}

Store& ElementLowering::store(int value, int node, const Index& index, int frame) {
  const Coordinate place = address(node, index);
  Store result{value,
               {buffer_for(node, Buffer::Role::output), place.offset, place.steps},
               mask_of(frames_[frame])};
  if (const std::vector<int> operands = indirection(place); !operands.empty()) {
    result.index = operands.front();
    result.guard = operands.back();
  }
  return builder_.nest.stores.emplace_back(result);
}

void sort_buffers(Kernel& kernel, std::vector<Nest>& nests) {
  const std::vector<Buffer> unsorted = kernel.buffers;
  std::ranges::sort(kernel.buffers, {}, [](const Buffer& buffer) {
    return std::pair(buffer.role == Buffer::Role::output, buffer.node);
  });
  const auto renumber = [&](Access& access) {
    access.buffer = static_cast<int>(
        std::ranges::find(kernel.buffers, unsorted[access.buffer].node, &Buffer::node) -
        kernel.buffers.begin());
  };
  bool checks_indices = false;
  for (Nest& nest : nests) {
    for (Instruction& instruction : nest.instructions) {
      if (instruction.is_load()) renumber(instruction.access);
      checks_indices = checks_indices || instruction.op == Op::wrap_index;
    }
    for (Store& store : nest.stores) renumber(store.access);
  }
  if (checks_indices) kernel.buffers.push_back({"", Buffer::Role::fault, i64, {3}});
}

}  // namespace fusewright::detail
