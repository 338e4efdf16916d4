#pragma once

#include <map>

#include "autodiff/reverse.h"

namespace fusewright::detail {

/// What a loop passes back to each of its operands that `is_active`, from the cotangents of its
/// results, by position. The backward of a loop is a loop.
std::vector<Cotangent> pull_back_loop(const Value& loop, const std::map<int, Cotangent>& cotangents,
                                      const std::vector<bool>& is_active, Masks masks);

}  // namespace fusewright::detail
