// The disk cache, through the command, so that each run is a new process.

#include <fmt/format.h>

#include <fstream>

#include "support/gpu.h"

namespace fusewright::tests {
namespace {

namespace fs = std::filesystem;
using ::testing::Not;

class DiskCache : public ::testing::Test {
 protected:
  /// A shell command whose graph is two kernels, which call SLEEF and check an index.
  std::string command(const std::string& settings, const std::string& device = "cpu") const {
    return fmt::format(
        "env -u FUSEWRIGHT_CACHE_MIB FUSEWRIGHT_LOG=1 FUSEWRIGHT_CACHE_DIR='{}' {} {} run -e "
        "'take(sort(atan(x) * 0 + x), cast(x, i32))' --input 'x=[2, 0, 1]' --device {}",
        cache.string(), settings, COMMAND_PATH, device);
  }

  std::string output_of(const std::string& script) const {
    EXPECT_EQ(std::system(
                  fmt::format("({}) 2>&1 | cat >'{}'", script, (folder / "log").string()).c_str()),
              0);
    return contents_of(folder / "log");
  }

  /// Checks the result, and returns whether anything was compiled.
  bool compiles(const std::string& script) const {
    const std::string log = output_of(script);
    EXPECT_THAT(log, HasSubstr("[2.0, 0.0, 1.0]"));
    return log.find("compiled") != std::string::npos;
  }

  std::vector<fs::path> entries() const {
    std::vector<fs::path> files;
    for (const fs::path& path : fs::recursive_directory_iterator(cache)) {
      if (fs::is_regular_file(path)) files.push_back(path);
    }
    return files;
  }

  ScratchFolder folder;
  fs::path cache = folder / "cache";
};

TEST_F(DiskCache, SparesASecondProcessAllCompiling) {
  EXPECT_TRUE(compiles(command("")));
  EXPECT_FALSE(compiles(command("")));
  for (const fs::path& path : fs::recursive_directory_iterator(cache))
    EXPECT_EQ(fs::status(path).permissions() & ~fs::perms::owner_all, fs::perms::none) << path;
}

TEST_F(DiskCache, ServesCudaKernelsToo) {
  if (Device::best() == Device::cpu()) GTEST_SKIP() << info().why_no_cuda;
  for (const Device gpu : info().devices) {
    // A second GPU may be of the first one's kind.
    EXPECT_TRUE(compiles(command("", gpu.str())) || gpu.index() > 0) << gpu;
    EXPECT_FALSE(compiles(command("", gpu.str()))) << gpu;
  }
}

TEST_F(DiskCache, ReplacesDamagedEntries) {
  compiles(command(""));
  const std::string other = contents_of(entries().front());
  const std::vector<std::function<void(std::string&)>> damages{
      [](std::string& bytes) { bytes.clear(); },
      [](std::string& bytes) { bytes.resize(bytes.size() / 2); },
      [](std::string& bytes) { bytes[bytes.size() - 9] ^= 1; },
      [](std::string& bytes) { bytes += "more"; }, [&](std::string& bytes) { bytes = other; }};
  for (const auto& damage : damages) {
    for (const fs::path& path : entries()) {
      std::string bytes = contents_of(path);
      damage(bytes);
      std::ofstream(path, std::ios::binary) << bytes;
    }
    EXPECT_TRUE(compiles(command("")));
    EXPECT_FALSE(compiles(command("")));
  }
}

TEST_F(DiskCache, ServesEightProcessesAtOnce) {
  const std::string log = output_of(fmt::format(
      "for i in 1 2 3 4 5 6 7 8; do {} & done | grep -cF '[2.0, 0.0, 1.0]'", command("")));
  EXPECT_THAT(log, ::testing::EndsWith("8\n"));
  EXPECT_FALSE(compiles(command("")));
}

TEST_F(DiskCache, IgnoresTheDraftsOfAKilledProcess) {
  compiles(command(""));
  for (const fs::path& path : entries()) {
    fs::resize_file(path, 100);
    fs::rename(path, path.string() + ".a1b2c3");
  }
  EXPECT_TRUE(compiles(command("")));
  EXPECT_FALSE(compiles(command("")));
}

TEST_F(DiskCache, IsDoneWithoutWhereNothingCanBeWritten) {
  const std::string file = folder.write("file", "kept").string();
  for (const std::string& script :
       {"ulimit -f 2; " + command(""), command("FUSEWRIGHT_CACHE_DIR=/proc/none"),
        command("FUSEWRIGHT_CACHE_DIR=" + file), command("FUSEWRIGHT_CACHE_MIB=0"),
        command("env -u FUSEWRIGHT_CACHE_DIR -u XDG_CACHE_HOME -u HOME")}) {
    EXPECT_TRUE(compiles(script));
    EXPECT_TRUE(compiles(script)) << script;
  }
  EXPECT_EQ(contents_of(file), "kept");
}

TEST_F(DiskCache, DoesNotTrustWhatOthersCouldHaveWritten) {
  compiles(command(""));
  for (const fs::path& path : entries())
    fs::permissions(path, fs::perms::others_write, fs::perm_options::add);
  EXPECT_THAT(output_of(command("")), Not(HasSubstr("from the disk cache")));
  fs::permissions(*fs::directory_iterator(cache), fs::perms::all);
  EXPECT_THAT(output_of(command("")), Not(HasSubstr("from the disk cache")));
}

TEST_F(DiskCache, TellsProcessorsApart) {
  if (info().vector_bits == 128) GTEST_SKIP() << "this machine runs only one kind of code";
  compiles(command(""));
  EXPECT_THAT(output_of(command("FUSEWRIGHT_CPU=x86-64-v2")),
              Not(HasSubstr("from the disk cache")));
  EXPECT_FALSE(compiles(command("FUSEWRIGHT_CPU=x86-64-v2")));
}

TEST_F(DiskCache, TellsBuildsOfTheLibraryApart) {
  compiles(command(""));
  std::string library = contents_of(LIBRARY_PATH);
  // The type of a build ID's note, and its owner. The ID follows.
  const std::size_t note = library.find(std::string("\3\0\0\0GNU\0", 8));
  ASSERT_NE(note, std::string::npos);
  library[note + 8] ^= 1;
  const fs::path rebuilt = folder.write(fs::path(LIBRARY_PATH).filename(), library);
  EXPECT_THAT(
      output_of(command("LD_LIBRARY_PATH=" + rebuilt.parent_path().string())),
      ::testing::AllOf(HasSubstr("[2.0, 0.0, 1.0]"), Not(HasSubstr("from the disk cache"))));
}

TEST_F(DiskCache, StaysWithinItsBoundAndTouchesNoOtherFile) {
  fs::create_directory(cache);
  const fs::path bystander = folder.write("cache/notes", "kept");
  std::string graph = "input x: f32[8]\n";
  for (int i = 0; i < 400; ++i) graph += fmt::format("x = x + {}\n", i + 1);
  output_of(fmt::format(
      "FUSEWRIGHT_CACHE_MIB=1 FUSEWRIGHT_CACHE_DIR='{}' {} run '{}' --random --no-fuse --device "
      "cpu",
      cache.string(), COMMAND_PATH, folder.write("many.fw", graph + "output x\n").string()));
  std::uintmax_t blocks = 0;
  for (const fs::path& path : entries())
    blocks += path == bystander ? 0 : (fs::file_size(path) + 4095) / 4096;
  EXPECT_THAT(blocks, ::testing::AllOf(::testing::Gt(128), ::testing::Le(256)));
  EXPECT_EQ(contents_of(bystander), "kept");
  EXPECT_THAT(output_of(command("FUSEWRIGHT_CACHE_MIB=lots")),
              HasSubstr("FUSEWRIGHT_CACHE_MIB must be from 0"));
}

}  // namespace
}  // namespace fusewright::tests
