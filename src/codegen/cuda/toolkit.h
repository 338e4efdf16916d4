#pragma once

#include <cstdint>
#include <string>

namespace fusewright::detail::cuda {

/// Whether the Toolkit that `CUDA_HOME` or `CUDA_PATH` names, and pip's packages, come before the
/// loader's path.
enum class Search : std::uint8_t { named_toolkit_first, loader_first };

/// Opens version 13 or 12 of a library such as "nvrtc". Null if there is none.
void* open_toolkit_library(const std::string& name, Search order);

/// Opens a library in the folder of the one that has `symbol`, if it is there.
void open_beside(void* symbol, const std::string& file);

}  // namespace fusewright::detail::cuda
