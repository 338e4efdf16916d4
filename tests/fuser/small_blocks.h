#pragma once

// Plans for made-up machines, whose caches are so small that small arrays are blocked.

#include <fmt/format.h>

#include "graph/passes/default_float.h"
#include "runtime/cuda/gpu.h"
#include "runtime/execute/executor.h"
#include "runtime/tensor/backend.h"
#include "runtime/tensor/tensor_data.h"
#include "support/engines.h"

namespace fusewright::tests {

struct SmallBlocks {
  std::int64_t cache_bytes = 16 << 10;
  std::int64_t very_large_bytes = 1 << 20;
  std::int64_t least_rows = 2;
  /// With this, the plan has a name for each size that is over 20.
  bool names_sizes = false;
  JitOptions options = {};

  /// Its blocks run in turn.
  static SmallBlocks in_turn() { return {.cache_bytes = 64, .very_large_bytes = 8 << 10}; }

  detail::Plan plan(const Program& program, const std::vector<Tensor>& inputs) const {
    detail::Trace trace;
    std::vector<detail::Layout> layouts;
    for (const Tensor& input : inputs) {
      trace.inputs.push_back(
          detail::make_input(fmt::format("in{}", layouts.size()), input.dtype(), shape_of(input)));
      layouts.push_back(names_sizes ? detail::row_major_layouts({trace.inputs.back()}).front()
                                    : detail::layout_of(input));
    }
    trace.outputs = program(trace.inputs);
    trace.output_names = detail::default_output_names(trace.outputs.size());
    detail::Target target = detail::backend_of(test_device).target(options);
    target.core_cache_bytes = cache_bytes / 16;
    target.last_cache_bytes = cache_bytes;
    target.very_large_bytes = very_large_bytes;
    target.least_block_rows = least_rows;
    return make_plan(detail::Graph(without_needless_rounding(trace)), layouts, target, true);
  }

  std::vector<Tensor> run(detail::Plan plan, const std::vector<Tensor>& inputs) const {
    const detail::cuda::CallScope scope(test_device);
    SizeBindings sizes;
    for (const Tensor& input : inputs) {
      for (const std::int64_t size : input.shape()) sizes[name_for(size)] = size;
    }
    const std::vector<Tensor> outputs = detail::mapped(plan.graph.outputs(), [&](int output) {
      const detail::Node& node = plan.graph[output];
      return detail::allocate_tensor(detail::values_of(detail::substitute(node.shape, sizes)),
                                     node.dtype, test_device);
    });
    const std::vector<detail::Argument> arguments(inputs.begin(), inputs.end());
    load_plan(std::move(plan), test_device, options)(sizes)->run(arguments, outputs);
    return outputs;
  }

 private:
  static std::string name_for(std::int64_t size) { return fmt::format("N{}", size); }

  Shape shape_of(const Tensor& input) const {
    return detail::mapped(input.shape(), [&](std::int64_t size) {
      return names_sizes && size > 20 ? Dim::named(name_for(size), size) : Dim(size);
    });
  }
};

}  // namespace fusewright::tests
