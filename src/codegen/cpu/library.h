#pragma once

#include "codegen/cpu/builder.h"

namespace fusewright::detail::cpu {

/// A maths function from SLEEF, or from the C library where SLEEF has no right answer. An f32 is
/// computed in f64 and rounded. No lane's result depends on the others.
Vec call_library(Op op, const std::vector<Vec>& operands);

/// The symbol under which kernels call `report_fault`.
inline constexpr const char* fault_reporter = "report_fault";
/// That of `kernel_must_stop`.
inline constexpr const char* stop_checker = "kernel_must_stop";

/// Of a function that kernels call. Null if this process lacks it.
void* address_of(const std::string& symbol);

std::string sleef_version();
std::string sleef_id();

}  // namespace fusewright::detail::cpu
