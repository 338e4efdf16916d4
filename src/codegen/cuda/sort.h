#pragma once

#include <fusewright/dtype.h>

#include <string>

namespace fusewright::detail::cuda {

inline constexpr int sort_block_threads = 256;

/// One round of a stable merge sort. Its comment says how to launch it.
std::string emit_sort(const std::string& name, DType dtype, bool descending);

}  // namespace fusewright::detail::cuda
