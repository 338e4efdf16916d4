#pragma once

#include "graph/node.h"

namespace fusewright::detail {

/// Row-major.
using Elements = std::vector<Scalar>;

/// What one node of fixed sizes means.
Elements reference_result(const Node& node, const std::vector<const Elements*>& operands);

}  // namespace fusewright::detail
