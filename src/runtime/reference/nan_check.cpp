#include "runtime/reference/nan_check.h"

#include <algorithm>
#include <cmath>

#include "graph/passes/instantiate.h"
#include "process/fail.h"
#include "process/float_mode.h"
#include "runtime/reference/reference.h"
#include "runtime/tensor/tensor_data.h"

namespace fusewright::detail {
namespace {

/// Follows a NaN back through the values that the reference interpreter finds.
class NanTracker {
 public:
  NanTracker(const Graph& graph, std::span<const Argument> inputs)
      : graph_(graph),
        values_(reference_values(graph, mapped(inputs.first(graph.input_count()), elements_of),
                                 true)) {}

  std::string describe_origin(int output, int argument_count) {
    std::optional<Place> place = first_nan(graph_.outputs()[output]);
    if (!place)
      return fmt::format(
          "output {} has a NaN where the reference interpreter has none: a sum overflowed, or a "
          "convolution's padding met an infinity",
          output + 1);
    for (std::optional<Place> source; enter(place->node), source = source_of(*place);)
      place = source;
    const Node& node = graph_[place->node];
    const std::string where =
        fmt::format("element {} of {}", place->element, type_string(node.dtype, node.shape));
    if (node.op == Op::input)
      return fmt::format("a NaN came in with {}, at {}",
                         place->node < argument_count ? fmt::format("argument {}", place->node + 1)
                                                      : "a variable or a captured tensor",
                         where);
    std::vector<std::string> operands;
    for (const int operand : graph_.operands(place->node)) {
      if (node.kind() == Kind::elementwise)
        operands.push_back(scalar_string(values_[operand][place->element], graph_[operand].dtype));
    }
    const std::string_view step =
        node.op == Op::result ? "a loop or a branch" : primitive(node.op).name;
    return fmt::format(
        "{}{} made a NaN at {}{}", node.label ? *node.label + ": " : "",
        calls_.empty() ? step : calls_.front()->call().name, where,
        operands.empty() ? "" : fmt::format(", from {}({})", step, fmt::join(operands, ", ")));
  }

 private:
  struct Place {
    int node;
    std::size_t element;
  };

  bool is_nan(Place place) const {
    return is_floating(graph_[place.node].dtype) &&
           std::isnan(values_[place.node][place.element].real());
  }

  std::optional<Place> first_nan(int node) const {
    for (Place place{node, 0}; place.element < values_[node].size(); ++place.element) {
      if (is_nan(place)) return place;
    }
    return std::nullopt;
  }

  std::optional<Place> source_of(Place place) const {
    const Node& node = graph_[place.node];
    const std::vector<int>& operands =
        graph_.operands(node.op == Op::result ? graph_.operands(place.node).front() : place.node);
    if (node.op == Op::where)
      return Place{operands[values_[operands[0]][place.element].bits != 0 ? 1 : 2], place.element};
    const bool keeps_places =
        node.kind() == Kind::elementwise || node.op == Op::call || node.op == Op::reshape;
    for (const int operand : operands) {
      if (keeps_places && is_nan({operand, place.element})) return Place{operand, place.element};
      if (const std::optional<Place> first = keeps_places ? std::nullopt : first_nan(operand))
        return first;
    }
    return std::nullopt;
  }

  void enter(int number) {
    const Node& node = graph_[number];
    const auto is_left_here = [&](const Node* call) {
      return std::ranges::any_of(all_operands(*call).subspan(1), [&](const Value& argument) {
        return &Node::of(argument) == &node;
      });
    };
    calls_.erase(std::ranges::find_if(calls_, is_left_here), calls_.end());
    if (node.op == Op::call) calls_.push_back(&node);
  }

  const Graph& graph_;
  std::vector<Elements> values_;
  /// The named operations whose expansions hold the present node, from the outermost.
  std::vector<const Node*> calls_;
};

class NanCheck final : public Executable {
 public:
  NanCheck(std::unique_ptr<Executable> inner, Graph graph, int argument_count,
           std::size_t result_count)
      : inner_(std::move(inner)),
        graph_(std::move(graph)),
        argument_count_(argument_count),
        result_count_(result_count) {}

  void run(std::span<const Argument> inputs, std::span<const Tensor> outputs) const override {
    std::vector<Tensor> staged(outputs.begin(), outputs.end());
    for (Tensor& update : std::span(staged).subspan(result_count_))
      update = allocate_tensor(update.shape(), update.dtype(), update.device());
    inner_->run(inputs, staged);
    const DefaultFloatMode mode;
    for (int i = 0; i < std::ssize(staged); ++i) {
      if (is_floating(staged[i].dtype()) &&
          std::ranges::any_of(staged[i].to_vector<float>(), [](float x) { return std::isnan(x); }))
        fail("{}", NanTracker(graph_, inputs).describe_origin(i, argument_count_));
    }
    for (std::size_t i = result_count_; i < staged.size(); ++i) outputs[i].copy_from(staged[i]);
  }

 private:
  std::unique_ptr<Executable> inner_;
  Graph graph_;
  int argument_count_;
  std::size_t result_count_;
};

}  // namespace

Binder stopping_at_nan(Binder binder, Trace trace, int argument_count, std::size_t result_count) {
  return [binder = std::move(binder), trace = std::move(trace), argument_count,
          result_count](const SizeBindings& sizes) {
    return std::make_unique<NanCheck>(binder(sizes), Graph(with_sizes(trace, sizes)),
                                      argument_count, result_count);
  };
}

}  // namespace fusewright::detail
