#include "io/files.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <list>
#include <locale>
#include <system_error>

#include "graph/shape.h"
#include "process/fail.h"

namespace fusewright::detail {

std::string extension_of(const std::filesystem::path& path) {
  std::string extension = path.extension();
  for (char& letter : extension) letter = std::tolower(letter, std::locale::classic());
  return extension;
}

std::ifstream open_for_reading(const std::filesystem::path& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored))
    fail("{}: is a folder, not a file", path.string());
  std::ifstream file(path, std::ios::binary);
  if (!file) fail("{}: cannot open: {}", path.string(), std::generic_category().message(errno));
  return file;
}

bool file_starts_with(const std::filesystem::path& path, std::string_view start) {
  std::error_code ignored;
  std::string found(start.size(), '\0');
  return std::filesystem::is_regular_file(path, ignored) &&
         std::ifstream(path, std::ios::binary).read(found.data(), std::ssize(found)) &&
         found == start;
}

void refuse_lfs_pointer(std::istream& stream, const std::string& source) {
  constexpr std::string_view start = "version https://git-lfs";
  std::string found(start.size(), ' ');
  stream.read(found.data(), std::ssize(found));
  if (found == start)
    fail("{}: is a Git LFS pointer, and not the file itself; fetch that with git lfs pull", source);
  stream.clear();
  stream.seekg(0);
}

namespace {

/// A file's new contents, which lie beside it until they are published.
class DraftFile {
 public:
  explicit DraftFile(const std::filesystem::path& path) : path_(path) {
    static std::atomic<unsigned> count{0};
    // A link goes on leading to the file.
    target_ = std::filesystem::canonical(path, is_new_);
    if (is_new_) target_ = path;
    draft_ = fmt::format("{}.{}-{}.tmp", target_.string(), getpid(), count++);
  }
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;
  ~DraftFile() {
    std::error_code ignored;
    std::filesystem::remove(draft_, ignored);
  }

  void write(const std::vector<std::string_view>& parts) const {
    std::error_code ignored;
    // Renaming would put a file in the place of a device or a pipe.
    if (std::filesystem::is_other(path_, ignored))
      fail("{}: cannot write: it is not a regular file", path_.string());
    if (std::filesystem::is_directory(path_, ignored)) check({EISDIR, std::generic_category()});
    std::FILE* file = std::fopen(draft_.c_str(), "wbe");
    if (!is_new_)
      std::filesystem::permissions(draft_, std::filesystem::status(target_, ignored).permissions(),
                                   ignored);
    const auto write_part = [&](std::string_view part) {
      return part.empty() || std::fwrite(part.data(), part.size(), 1, file) == 1;
    };
    // Without the sync, a power cut could keep the new name and lose the data.
    const bool is_written = file != nullptr && std::ranges::all_of(parts, write_part) &&
                            std::fflush(file) == 0 && fsync(fileno(file)) == 0;
    std::error_code error(is_written ? 0 : errno, std::generic_category());
    if (file != nullptr && std::fclose(file) != 0 && is_written)
      error.assign(errno, std::generic_category());
    check(error);
  }

  std::filesystem::path publish() const {
    std::error_code error;
    std::filesystem::rename(draft_, target_, error);
    check(error);
    return path_;
  }

 private:
  void check(std::error_code error) const {
    if (error) fail("{}: cannot write: {}", path_.string(), error.message());
  }

  std::filesystem::path path_;
  std::error_code is_new_;
  std::filesystem::path target_;
  std::filesystem::path draft_;
};

}  // namespace

void write_atomically(const std::filesystem::path& path,
                      const std::vector<std::string_view>& parts) {
  const DraftFile draft(path);
  draft.write(parts);
  draft.publish();
}

std::vector<std::filesystem::path> write_together(
    const std::filesystem::path& folder,
    const std::vector<std::pair<std::string, std::string>>& files) {
  std::error_code error;
  if (!folder.empty()) std::filesystem::create_directories(folder, error);
  if (error) fail("{}: cannot make the folder: {}", folder.string(), error.message());
  std::list<DraftFile> drafts;
  for (const auto& [name, contents] : files) drafts.emplace_back(folder / name).write({contents});
  return mapped(drafts, &DraftFile::publish);
}

std::string as_list(const std::vector<std::string>& problems) {
  constexpr std::size_t most = 50;
  std::string text;
  for (std::size_t i = 0; i < std::min(problems.size(), most); ++i) text += "\n  " + problems[i];
  return problems.size() > most ? fmt::format("{}\n  and {} more", text, problems.size() - most)
                                : text;
}

}  // namespace fusewright::detail
