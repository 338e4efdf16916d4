#pragma once

#include <fusewright/tensor.h>

#include <filesystem>

namespace fusewright {

/// Reads formats 1 to 3, in either byte order and either axis order. uint16, uint32 and uint64
/// become the next wider signed dtype, or i64 if their values fit it.
Tensor load_npy(const std::filesystem::path& path);
/// Replaces the file atomically. NumPy has no bf16, so that is written as float32, exactly.
void save_npy(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace fusewright
