#pragma once

#include "graph/graph.h"
#include "runtime/tensor/executable.h"

namespace fusewright::detail {

/// Evaluates a graph node by node on the host, sharing no code with the fuser or the emitters.
Binder make_interpreter(Trace trace);

/// Row-major.
using Elements = std::vector<Scalar>;

Elements elements_of(const Argument& argument);

/// Of each node of a graph of fixed sizes. Without `keeps_all`, only the outputs' are left.
std::vector<Elements> reference_values(const Graph& graph, std::vector<Elements> inputs,
                                       bool keeps_all);
std::vector<Elements> reference_outputs(const Graph& graph, std::vector<Elements> inputs);

/// What one node of fixed sizes means, unless it is a loop or its result.
Elements reference_result(const Node& node, const std::vector<const Elements*>& operands);

/// The same for a `matmul` or a convolution.
Elements reference_product(const Node& node, const Elements& first, const Elements& second);
/// The same for `lu`, `cholesky` or `substitute`.
Elements reference_elimination(const Node& node, const Elements& first, const Elements& last);

}  // namespace fusewright::detail
