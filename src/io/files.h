#pragma once

#include <filesystem>
#include <fstream>
#include <initializer_list>
#include <string_view>

namespace fusewright::detail {

/// Throws with the path and the cause if the file cannot be read.
std::ifstream open_for_reading(const std::filesystem::path& path);

/// Writes beside the target and then renames, so that a failure leaves an old file whole.
void write_atomically(const std::filesystem::path& path,
                      std::initializer_list<std::string_view> parts);

}  // namespace fusewright::detail
