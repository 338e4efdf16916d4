#pragma once

#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>
#include <vector>

namespace fusewright::detail {

inline constexpr std::size_t max_graph_text_bytes = std::size_t{32} << 20;

/// In lower case, since some systems and people write `M.ONNX`.
std::string extension_of(const std::filesystem::path& path);

/// Throws with the path and the cause if the file cannot be read.
std::ifstream open_for_reading(const std::filesystem::path& path);

/// Whether it is a regular file that starts with those bytes.
bool file_starts_with(const std::filesystem::path& path, std::string_view start);

/// Throws if the stream holds the stub that Git leaves for a large file, and otherwise rewinds it.
void refuse_lfs_pointer(std::istream& stream, const std::string& source);

/// Writes beside the target and then renames, so that a failure or a crash leaves an old file
/// whole.
void write_atomically(const std::filesystem::path& path,
                      const std::vector<std::string_view>& parts);

/// The same for several files, by name and contents. It makes the folder if it is missing, and
/// replaces no file until all are written.
std::vector<std::filesystem::path> write_together(
    const std::filesystem::path& folder,
    const std::vector<std::pair<std::string, std::string>>& files);

/// Each problem on an indented line of its own, for an error message.
std::string as_list(const std::vector<std::string>& problems);

}  // namespace fusewright::detail
