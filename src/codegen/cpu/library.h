#pragma once

#include "codegen/cpu/builder.h"

namespace fusewright::detail::cpu {

/// A maths function from SLEEF, or from the C library where SLEEF has no right answer. An f32 is
/// computed in f64 and rounded. No lane's result depends on the others.
Vec call_library(Op op, const std::vector<Vec>& operands);

std::string sleef_version();

}  // namespace fusewright::detail::cpu
