#include "io/files.h"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <system_error>

#include "graph/fail.h"

namespace fusewright::detail {

std::ifstream open_for_reading(const std::filesystem::path& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored))
    fail("{}: is a folder, not a file", path.string());
  std::ifstream file(path, std::ios::binary);
  if (!file) fail("{}: cannot open: {}", path.string(), std::generic_category().message(errno));
  return file;
}

void write_atomically(const std::filesystem::path& path,
                      std::initializer_list<std::string_view> parts) {
  static std::atomic<unsigned> count{0};
  const std::filesystem::path draft = fmt::format("{}.{}-{}.tmp", path.string(), getpid(), count++);
  std::ofstream file(draft, std::ios::binary);
  for (const std::string_view part : parts) file << part;
  if (file) file.close();
  std::error_code error(file ? 0 : errno, std::generic_category());
  if (file) std::filesystem::rename(draft, path, error);
  if (file && !error) return;
  std::error_code ignored;
  std::filesystem::remove(draft, ignored);
  fail("{}: cannot write: {}", path.string(), error.message());
}

}  // namespace fusewright::detail
