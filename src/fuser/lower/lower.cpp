#include "fuser/lower/lower.h"

#include <algorithm>

#include "fuser/lower/elements.h"
#include "fuser/lower/row_loops.h"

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
};

/// Builds one nest of a group.
class NestLowering final : public ElementLowering {
 public:
  /// The loops in `sequential` run along a scan or a scatter.
  NestLowering(Context& context, const Loops& loops, AxisMask sequential, bool reversed)
      : ElementLowering(context.graph, context.layouts, context.kernel, loops, sequential),
        context_(context),
        sequential_(sequential),
        reversed_(reversed ? sequential : 0) {}

  Nest compute(const std::vector<int>& results) {
    for (const int result : results) {
      const int frame = result_frame(graph_[result], context_.grouping.seats[result]);
      Index index = walk(frame);
      int value = value_of(result, index);
      if (const Op combine = combine_of(context_.layouts, result); combine != Op::copy) {
        buffer_for(result, Buffer::Role::output);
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
  Index walk(int frame) const { return indices_.walk(frames_[frame], reversed_); }

  /// Grouping has made sure that a reduction or a scan is only wanted at its own seat.
  Coordinate key_of(int node, const Index& index) override {
    const Kind kind = graph_[node].kind();
    const bool is_seated =
        (kind == Kind::reduction || kind == Kind::scan) && !context_.is_loaded(node);
    return is_seated ? Coordinate() : indices_.flattened(index);
  }

  Wanted make(int number, const Index& index) override {
    const Node& node = graph_[number];
    if (context_.is_loaded(number)) return load(number, index);
    if (node.kind() != Kind::reduction && node.kind() != Kind::scan)
      return ElementLowering::make(number, index);
    const Seat seat = context_.grouping.seats[number];
    const std::optional<std::vector<int>> operands = want_operands(number, walk(seat.elements));
    if (!operands) return std::nullopt;
    return sweep(node, *operands, mask_of(frames_[seat.elements]) & ~mask_of(frames_[seat.rows]));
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

  Context& context_;
  AxisMask sequential_;
  AxisMask reversed_;
};

template <typename Build>
Nest lower_nest(Context& context, Loops loops, AxisMask sequential, bool reversed, Build build) {
  return with_splits(std::move(loops), [&](const Loops& split) {
    NestLowering lowering(context, split, sequential, reversed);
    return build(lowering);
  });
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
    if (is_open_loop(graph[first])) return {LoopCall{{"", {}, {first}}}, {}};
    if (is_loop(graph[first])) return lower_row_loops(graph, first, layouts);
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
