#include "fuser/lower/lower.h"

#include <algorithm>

#include "fuser/lower/index.h"
#include "graph/index_fault.h"

namespace fusewright::detail {
namespace {

Op combine_of(const Layouts& layouts, int node) {
  const auto layout = layouts.find(node);
  return layout == layouts.end() ? Op::copy : layout->second.combine;
}

/// What all the nests of one kernel share.
struct Context {
  const Graph& graph;
  const Grouping& grouping;
  int group;
  const Layouts& layouts;
  const Target& target;
  Kernel kernel = {};

  bool is_loaded(int node) const {
    return graph[node].op == Op::input ||
           (grouping.writer[node] != Grouping::not_stored && grouping.writer[node] != group);
  }

  int buffer_for(int node, Buffer::Role role) {
    const auto found = std::ranges::find(kernel.buffers, node, &Buffer::node);
    if (found != kernel.buffers.end()) return static_cast<int>(found - kernel.buffers.begin());
    const auto layout = layouts.find(node);
    kernel.buffers.push_back({"", graph[node].weak ? Buffer::Role::number : role, graph[node].dtype,
                              graph[node].shape, layout == layouts.end() || layout->second.aligned,
                              node});
    return static_cast<int>(kernel.buffers.size()) - 1;
  }
};

/// Builds one nest. A node has one value for each index at which it is wanted.
class NestLowering {
 public:
  /// The loops in `sequential` run along a scan or a scatter.
  NestLowering(Context& context, const Loops& loops, AxisMask sequential, bool reversed)
      : context_(context),
        graph_(context.graph),
        frames_(loops.frames),
        sequential_(sequential),
        reversed_(reversed ? sequential : 0),
        builder_(loops.extents),
        indices_(builder_, sequential) {}

  Nest compute(const std::vector<int>& results) {
    for (const int result : results) {
      const int frame = result_frame(graph_[result], context_.grouping.seats[result]);
      Index index = walk(frame);
      int value = value_of(result, index);
      if (const Op combine = combine_of(context_.layouts, result); combine != Op::copy) {
        context_.buffer_for(result, Buffer::Role::output);
        value = builder_.apply(combine, {load(result, index), value});
      }
      int holder = result;
      if (graph_[result].op == Op::place) {
        holder = context_.grouping.container[result];
        index = indices_.reshaped(index, graph_[result].shape);
        index.shape = graph_[holder].shape;
        for (std::size_t axis = 0; axis < index.at.size(); ++axis)
          index.at[axis].offset = index.at[axis].offset + graph_[result].corner()[axis];
      }
      store(value, holder, index, frame);
      context_.kernel.nodes.push_back(result);
    }
    return std::move(builder_.nest);
  }

  Nest copy_array_of(int scatter) {
    store(value_of(graph_.operands(scatter).front(), walk(0)), scatter, walk(0), 0);
    return std::move(builder_.nest);
  }

  Nest apply_updates_of(int scatter) {
    const std::vector<int>& operands = graph_.operands(scatter);
    const Node& node = graph_[scatter];
    const Index index = indices_.reshaped(walk(0), graph_[operands[1]].shape);
    const Index target = picked(index, node.shape, node.along().axis, value_of(operands[1], index));
    Store& update = store(value_of(operands[2], index), scatter, target, 0);
    if (node.op == Op::scatter_add) update.combine = Op::add;
    update.ordered = sequential_;
    return std::move(builder_.nest);
  }

  /// The first update of each run adds them all, along frame 1. Without adding, the last one wins.
  Nest apply_runs_of(int scatter) {
    const std::vector<int>& operands = graph_.operands(scatter);
    const Node& node = graph_[scatter];
    const int axis = node.along().axis;
    const bool adds = node.op == Op::scatter_add;
    const Index index = indices_.reshaped(walk(0), graph_[operands[1]].shape);
    const int key = value_of(operands[1], index);
    const auto shares_key = [&](Index other, Op test, const Dim& limit) {
      const int exists = other.at[axis].guard = indices_.compare(test, other.at[axis], limit);
      return indices_.both(exists, builder_.apply(Op::eq, {value_of(operands[1], other), key}));
    };
    Index neighbour = index;
    neighbour.at[axis].offset = neighbour.at[axis].offset + (adds ? -1 : 1);
    const int is_inside =
        adds ? shares_key(neighbour, Op::ge, 0) : shares_key(neighbour, Op::lt, index.shape[axis]);
    Index target = picked(index, node.shape, axis, key);
    int& is_wanted = target.at[axis].guard;
    is_wanted = indices_.both(is_wanted, builder_.apply(Op::bit_not, {is_inside}));
    if (!adds) {
      store(value_of(operands[2], index), scatter, target, 0);
      return std::move(builder_.nest);
    }
    Index later = index;
    later.at[axis] = indices_.combined({{}, {index.at[axis], walk(1).at.front()}}, {1, 1});
    const int term = value_of(operands[2], later);
    const int goes_on = indices_.both(is_wanted, shares_key(later, Op::lt, index.shape[axis]));
    const int start = graph_[operands[0]].op == Op::constant ? value_of(operands[0], target)
                                                             : load(scatter, target);
    const DType dtype = builder_[term].dtype;
    const int total = builder_.add({.op = Op::scatter_add,
                                    .dtype = dtype,
                                    .operands = {term, goes_on, builder_.convert(start, dtype)},
                                    .over = mask_of(frames_[1])});
    store(builder_.convert(total, node.dtype), scatter, target, 0);
    return std::move(builder_.nest);
  }

 private:
  using Wanted = std::optional<int>;

  Index walk(int frame) const { return indices_.walk(frames_[frame], reversed_); }

  /// Keeps a stack of its own, since a chain of views may be of any length.
  int value_of(int root, const Index& root_index) {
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

  /// Nothing if the value must be made first. The caller is then tried again.
  Wanted want(int node, const Index& index) {
    const Wanted value = find(node, key_of(node, index));
    if (!value) pending_.emplace_back(node, index);
    return value;
  }

  /// Grouping has made sure that a reduction or a scan is only wanted at its own seat.
  Coordinate key_of(int node, const Index& index) {
    const Kind kind = graph_[node].kind();
    const bool is_seated =
        (kind == Kind::reduction || kind == Kind::scan) && !context_.is_loaded(node);
    return is_seated ? Coordinate() : indices_.flattened(index);
  }

  Wanted find(int node, const Coordinate& key) {
    const auto& known = values_[node];
    const auto found = std::ranges::find(known, key, &std::pair<Coordinate, int>::first);
    return found == known.end() ? Wanted() : found->second;
  }

  Wanted make(int number, const Index& index) {
    const Node& node = graph_[number];
    if (context_.is_loaded(number)) return load(number, index);
    if (node.op == Op::constant) return builder_.constant(node.constant(), node.dtype);
    if (node.op == Op::size) return builder_.size(node.size());
    if (node.op == Op::iota)
      return builder_.convert(indices_.value_of(indices_.flattened(index)), i64);
    if (node.op == Op::reshape) return want(graph_.operands(number).front(), index);
    if (node.kind() == Kind::view)
      return look_through(number, indices_.reshaped(index, node.shape));
    const bool is_seated = node.kind() == Kind::reduction || node.kind() == Kind::scan;
    const Seat seat = context_.grouping.seats[number];
    std::vector<int> operands;
    for (const int operand : graph_.operands(number)) {
      const Wanted value = want(operand, is_seated ? walk(seat.elements) : index);
      if (!value) return std::nullopt;
      operands.push_back(*value);
    }
    context_.kernel.nodes.push_back(number);
    if (is_seated)
      return sweep(node, operands, mask_of(frames_[seat.elements]) & ~mask_of(frames_[seat.rows]));
    if (node.op == Op::wrap_index)
      return check(node.bound(), operands.front(), indices_.flattened(index).guard);
    if (node.op == Op::copy || node.op == Op::cast || node.op == Op::place)
      return builder_.convert(operands.front(), node.dtype);
    return builder_.apply(node.op, operands);
  }

  /// Products and scans are never done in blocks, so their rounding errors would pile up in f32.
  int sweep(const Node& node, std::vector<int> operands, AxisMask over) {
    DType working = is_half(node.dtype) ? f32 : node.dtype;
    const bool piles_up_errors = node.op == Op::prod || node.kind() == Kind::scan;
    // Where f64 is slow, a cumulative sum carries its rounding errors instead.
    const bool is_compensated = node.op == Op::cumsum && !context_.target.has_fast_f64;
    if (is_floating(working) && piles_up_errors && !is_compensated) working = f64;
    for (int& operand : operands) operand = builder_.convert(operand, working);
    return builder_.convert(
        builder_.add({.op = node.op, .dtype = working, .operands = operands, .over = over}),
        node.dtype);
  }

  int check(const Bound& bound, int index, int guard) {
    return builder_.add({.op = Op::wrap_index,
                         .dtype = i64,
                         .operands = {index, guard_value(guard),
                                      builder_.size(bound.from_end ? 0 - bound.size : 0)},
                         .constant = {operation_code(bound.operation)},
                         .size = bound.size});
  }

  Wanted look_through(int number, const Index& index) {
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

  Wanted look_through_windows(int number, const Index& index) {
    const auto [axis, size, step, dilation] = graph_[number].window();
    Index moved{graph_[number].operands.front().shape(), index.at};
    moved.at[axis] =
        indices_.combined({{}, {index.at[axis], index.at[axis + 1]}}, {step, dilation});
    moved.at.erase(moved.at.begin() + axis + 1);
    return want(graph_.operands(number).front(), moved);
  }

  Wanted choose_piece(int concat, const Index& index) {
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
      if (!is_early)
        own.guard = indices_.both(own.guard, indices_.compare(Op::ge, position, start));
      if (!is_in_time)
        own.guard = indices_.both(own.guard, indices_.compare(Op::lt, position, end));
      if (inside.shape[axis] == 1) own = indices_.zero();
      const Wanted value = want(pieces[i], inside);
      if (!value) return std::nullopt;
      result = result ? builder_.apply(Op::where,
                                       {indices_.compare(Op::lt, position, end), *value, *result})
                      : *value;
    }
    return result ? result : builder_.constant({}, node.dtype);
  }

  /// `index`, moved along one axis to `position` in an array of `shape`.
  Index picked(const Index& index, const Shape& shape, int axis, int position) {
    Index moved{shape, index.at};
    const int is_valid = builder_.apply(Op::ge, {position, builder_.size(0)});
    moved.at[axis] = {indices_.zero().steps, 0, position,
                      indices_.both(index.at[axis].guard, is_valid)};
    return moved;
  }

  Wanted gather(int number, const Index& index) {
    const Node& node = graph_[number];
    const int axis = node.along().axis;
    const Wanted position = want(graph_.operands(number)[1], index);
    if (!position) return std::nullopt;
    const Index moved = picked(index, node.operands.front().shape(), axis, *position);
    const Wanted value = want(graph_.operands(number)[0], moved);
    if (!value) return std::nullopt;
    context_.kernel.nodes.push_back(number);
    const int guard = moved.at[axis].guard;
    if (builder_[*value].op == Op::gather && builder_[*value].operands.back() == guard)
      return value;
    // This also keeps the index checked where the array is the same all along the axis.
    return builder_.apply(Op::where, {guard, *value, builder_.constant({}, node.dtype)});
  }

  Coordinate address(int node, const Index& index) {
    const Shape& shape = graph_[node].shape;
    const auto layout = context_.layouts.find(node);
    if (layout == context_.layouts.end() || layout->second.strides == row_major_strides(shape))
      return indices_.flattened(index);
    return indices_.combined(indices_.reshaped(index, shape), layout->second.strides);
  }

  int guard_value(int guard) { return guard >= 0 ? guard : builder_.constant({1}, bool_); }

  /// The index and the guard of an access, or nothing if it needs neither.
  std::vector<int> indirection(const Coordinate& place) {
    if (place.value < 0 && place.guard < 0) return {};
    return {place.value >= 0 ? place.value : builder_.size(0), guard_value(place.guard)};
  }

  int load(int node, const Index& index) {
    const Coordinate place = graph_[node].weak ? indices_.zero() : address(node, index);
    const std::vector<int> operands = indirection(place);
    return builder_.add(
        {.op = operands.empty() ? Op::input : Op::gather,
         .dtype = graph_[node].dtype,
         .operands = operands,
         .access = {context_.buffer_for(node, Buffer::Role::input), place.offset, place.steps}});
  }

  Store& store(int value, int node, const Index& index, int frame) {
    const Coordinate place = address(node, index);
    Store result{value,
                 {context_.buffer_for(node, Buffer::Role::output), place.offset, place.steps},
                 mask_of(frames_[frame])};
    if (const std::vector<int> operands = indirection(place); !operands.empty()) {
      result.index = operands.front();
      result.guard = operands.back();
    }
    return builder_.nest.stores.emplace_back(result);
  }

  Context& context_;
  const Graph& graph_;
  const std::vector<Frame>& frames_;
  AxisMask sequential_;
  AxisMask reversed_;
  NestBuilder builder_;
  IndexArithmetic indices_;
  std::vector<std::pair<int, Index>> pending_;
  /// For each node, its value at each row-major position.
  std::unordered_map<int, std::vector<std::pair<Coordinate, int>>> values_;
};

/// Calls `build` on a lowering, and starts again each time that asks for a loop to be split.
template <typename Build>
Nest lower_nest(Context& context, Loops loops, AxisMask sequential, bool reversed, Build build) {
  while (true) {
    try {
      NestLowering lowering(context, loops, sequential, reversed);
      return build(lowering);
    } catch (const SplitWanted& split) {
      loops.split(split.loop, split.inner_extent);
    }
  }
}

Nest lower_section(Context& context, const Section& section) {
  const Space& space = section.space;
  AxisMask scanned = 0;
  bool reversed = false;
  for (const auto& [seat, backward] : space.scans) {
    scanned = mask_of(space.loops.frames[seat.elements]) & ~mask_of(space.loops.frames[seat.rows]);
    reversed = backward;
  }
  return lower_nest(context, space.loops, scanned, reversed,
                    [&](NestLowering& lowering) { return lowering.compute(section.results); });
}

std::vector<Nest> lower_scatter(Context& context, int scatter) {
  const Node& node = context.graph[scatter];
  Loops updates;
  std::vector<Frame> by_axis;
  for (const Dim& size : node.operands.back().shape()) by_axis.push_back(updates.add(size));
  updates.frames = {joined(by_axis)};
  const int axis = node.along().axis;
  AxisMask sequential = mask_of(by_axis[axis]);
  if (node.along().is_sorted) {
    updates.frames.push_back(updates.add(node.operands.back().shape()[axis]));
    sequential |= mask_of(updates.frames.back());
  }
  context.kernel.nodes.push_back(scatter);
  return {lower_nest(context, Loops::over(node.shape, 1), 0, false,
                     [&](NestLowering& lowering) { return lowering.copy_array_of(scatter); }),
          lower_nest(context, updates, sequential, false, [&](NestLowering& lowering) {
            return node.along().is_sorted ? lowering.apply_runs_of(scatter)
                                          : lowering.apply_updates_of(scatter);
          })};
}

Sort lower_sort(const Graph& graph, int sort) {
  const Node& node = graph[sort];
  const int copy = graph.operands(sort).front();
  const Shape& keys = graph[copy].shape;
  const Buffer scratch{"", Buffer::Role::scratch, i64, keys};
  return {{"",
           {{"", Buffer::Role::input, graph[copy].dtype, keys, true, copy},
            {"", Buffer::Role::output, node.dtype, node.shape, true, sort},
            scratch,
            scratch},
           {sort}},
          element_count({keys.begin(), keys.end() - 1}),
          keys.back(),
          node.shape.back(),
          node.along().reversed};
}

LibraryCall lower_library_call(const Graph& graph, int product, const Layouts& layouts) {
  LibraryCall call{{"", {}, {product}},
                   graph[product].op,
                   graph[product].dtype,
                   graph[product].operands.front().dtype()};
  if (is_convolution(call.op)) call.convolution = graph[product].convolution();
  if (call.op == Op::substitute) call.is_upper = graph[product].along().reversed;
  for (const int operand : graph.operands(product)) {
    const int array = array_behind(graph, operand);
    const auto layout = layouts.find(array);
    call.arrays.push_back(
        strided_view(graph.value(operand), layout == layouts.end() ? nullptr : &layout->second)
            .value_or(Strided()));
    // The two may be one array, and still each has its own buffer.
    call.buffers.push_back(
        {"", Buffer::Role::input, graph[array].dtype, graph[array].shape, true, array});
  }
  const Shape& shape = graph[product].shape;
  const auto layout = layouts.find(product);
  call.arrays.push_back(
      {shape, layout == layouts.end() ? row_major_strides(shape) : layout->second.strides});
  call.accumulates = combine_of(layouts, product) != Op::copy;
  call.buffers.push_back(
      {"", Buffer::Role::output, call.dtype, graph[product].shape, true, product});
  if (!is_product(call.op))
    call.buffers.push_back(
        {"", Buffer::Role::scratch, i64, {call.matrix_count(), call.side() + 3}});
  return call;
}

Lowered generated(const LibraryCall& call) {
  const auto access = [&](int buffer) {
    return Access{buffer, call.arrays[buffer].offset, call.arrays[buffer].strides};
  };
  const Shape& shape = call.arrays[2].shape;
  return {Kernel{{call}, {}, {}, {}},
          {},
          Product{call.dtype,
                  {shape.begin(), shape.end() - 2},
                  shape.end()[-2],
                  shape.back(),
                  call.arrays[0].shape.back(),
                  access(0),
                  access(1),
                  access(2),
                  call.accumulates}};
}

/// Puts inputs before outputs, each in the graph's order, which is what a reader expects.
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

}  // namespace

Lowered lower(const Graph& graph, const Grouping& grouping, int group, const Layouts& layouts,
              const Target& target) {
  Context context{graph, grouping, group, layouts, target};
  std::vector<Nest> nests;
  for (const Section& section : grouping.groups[group]) {
    const int first = section.results.front();
    if (graph[first].op == Op::argsort) return {lower_sort(graph, first), {}};
    if (graph[first].op == Op::region)
      return {RegionCall{{"", {}, {first}}, static_cast<int>(graph[first].size().value())}, {}};
    if (is_linear_algebra(graph[first].op)) {
      const LibraryCall call = lower_library_call(graph, first, layouts);
      return is_generated(call.op, target) ? generated(call) : Lowered{call, {}};
    }
    if (graph[first].kind() == Kind::fixed) {
      nests = lower_scatter(context, first);
    } else {
      nests.push_back(lower_section(context, section));
    }
  }
  Kernel& kernel = context.kernel;
  sort_buffers(kernel, nests);
  std::ranges::sort(kernel.nodes);
  kernel.nodes.erase(std::ranges::unique(kernel.nodes).begin(), kernel.nodes.end());
  return {std::move(kernel), std::move(nests)};
}

}  // namespace fusewright::detail
