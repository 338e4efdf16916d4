// Takes a graph's nodes in turn, and a loop's steps.

#include "graph/loops/loop.h"
#include "process/interrupt.h"
#include "runtime/reference/reference.h"

namespace fusewright::detail {
namespace {

/// Stacks only the results that are `used`.
std::vector<Elements> loop_results(const Loop& loop, const std::vector<const Elements*>& operands,
                                   const std::multimap<int, int>& used) {
  Trace step = loop.body;
  step.outputs.resize(loop.result_count());
  const Graph body(step);
  step.outputs = loop.has_test() ? Values{loop.body.outputs.back()} : Values();
  const Graph test(step);

  std::vector<Elements> inputs(1);
  for (int i = 0; i < std::ssize(operands); ++i)
    inputs.push_back(i < loop.state_count || i >= loop.first_captured() ? *operands[i]
                                                                        : Elements());
  std::vector<Elements> results(loop.result_count());
  const std::int64_t count = loop.count.value();
  const auto size_of_item = [](const Value& x) { return element_count(x.shape()).value(); };
  for (int i = loop.state_count; i < loop.result_count(); ++i) {
    if (used.contains(i)) results[i].resize(count * size_of_item(loop.body.outputs[i]));
  }

  for (std::int64_t done = 0; done < count; ++done) {
    const std::int64_t number = loop.is_reversed ? count - 1 - done : done;
    inputs.front() = {Scalar{number}};
    for (int i = loop.state_count; i < loop.first_captured(); ++i) {
      const std::int64_t size = size_of_item(loop.body.inputs[1 + i]);
      const auto first = operands[i]->begin() + number * size;
      inputs[1 + i].assign(first, first + size);
    }
    if (loop.has_test() && std::ranges::none_of(reference_outputs(test, inputs).front(),
                                                [](Scalar truth) { return truth.bits != 0; })) {
      if (loop.test == Stepping::Test::stops) break;
      continue;
    }
    std::vector<Elements> outputs = reference_outputs(body, inputs);
    for (int i = 0; i < loop.result_count(); ++i) {
      if (i < loop.state_count) {
        inputs[1 + i] = std::move(outputs[i]);
      } else if (used.contains(i)) {
        std::ranges::copy(outputs[i], results[i].begin() + number * std::ssize(outputs[i]));
      }
    }
  }
  std::move(inputs.begin() + 1, inputs.begin() + 1 + loop.state_count, results.begin());
  return results;
}

}  // namespace

std::vector<Elements> reference_values(const Graph& graph, std::vector<Elements> inputs,
                                       bool keeps_all) {
  std::vector<int> last_use(graph.size());
  for (int node = 0; node < graph.size(); ++node) {
    for (const int operand : graph.operands(node)) last_use[operand] = node;
  }
  for (const int output : graph.outputs()) last_use[output] = graph.size();

  std::vector<Elements> values = std::move(inputs);
  values.resize(graph.size());
  check_for_interrupt();
  for (int node = graph.input_count(); node < graph.size(); ++node) {
    check_for_interrupt();
    std::vector<const Elements*> operands;
    for (const int operand : graph.operands(node)) operands.push_back(&values[operand]);
    if (is_loop(graph[node])) {
      const std::multimap<int, int> used = results_in(graph, node);
      const std::vector<Elements> results = loop_results(graph[node].loop(), operands, used);
      for (const auto& [position, result] : used) values[result] = results[position];
    } else if (graph[node].op != Op::result) {
      values[node] = reference_result(graph[node], operands);
    }
    for (const int operand : graph.operands(node)) {
      if (last_use[operand] == node && !keeps_all) values[operand] = Elements();
    }
  }
  return values;
}

std::vector<Elements> reference_outputs(const Graph& graph, std::vector<Elements> inputs) {
  const std::vector<Elements> values = reference_values(graph, std::move(inputs), false);
  return mapped(graph.outputs(), [&](int output) { return values[output]; });
}

}  // namespace fusewright::detail
