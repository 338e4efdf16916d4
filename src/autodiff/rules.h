#pragma once

#include "autodiff/cotangent.h"

namespace fusewright::detail {

/// What a concat passes back to each of its pieces.
std::vector<Cotangent> pull_back_concat(const Node& node, const Cotangent& cotangent);
/// What any other primitive but a slice passes back to its floating-point operand at `position`.
Cotangent pull_back(const Value& output, int position, const Cotangent& cotangent);
/// The same for a small matrix product, term by term, so that the mask holds for each element.
/// Nothing for any other node.
std::optional<Cotangent> pull_back_terms(const Node& node, int position,
                                         const Cotangent& cotangent);

}  // namespace fusewright::detail
