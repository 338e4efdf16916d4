// What an export writes, and how it links.

#include "export/harness.h"

namespace fusewright::tests {
namespace {

std::vector<std::string> files_in(const std::filesystem::path& folder) {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder))
    names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
}

TEST(ExportedFiles, OfTwoProgramsShareAPluginThatNeedsOnlyTheCLibrary) {
  const ScratchFolder folder;
  parse_expression("sort(tan(x))").export_library("first", folder / "");
  parse_expression("sort(-x)").export_library("second", folder / "");
  folder.write("plugin.c", R"(#include "first.h"
#include "second.h"
int both(float* x, void* room) { return first(x, x + 2, 2, room, 0) + second(x, x + 4, 2, room, 0); })");
  folder.write("main.cpp", R"(#include <exception>
#include <thread>
#include <vector>
#include "first.h"
extern "C" int both(float*, void*);
int main() {
  const auto work = [] {
    std::vector<char> room(first_workspace_bytes(2, 1));
    for (int turn = 0; turn < 10000; ++turn) {
      float x[6] = {0, 1};
      if (both(x, room.data()) != 0 || x[2] != 0 || x[4] != -1) std::terminate();
    }
  };
  std::thread other(work);
  work();
  other.join();
  float x[2];
  return first_workspace_bytes(-1, 1) != 0 || first_workspace_bytes(1ll << 60, 1) != 0 ||
         first(x, x + 1, 1, nullptr, nullptr) != first_bad_pointer;
})");
  run_shell(folder,
            "cc -shared -fPIC plugin.c libfirst.a libsecond.a -nodefaultlibs -lc -lm "
            "-Wl,-z,defs,-z,text,--fatal-warnings"
            " -o libplugin.so && c++ main.cpp -L. -lplugin -pthread -Wl,-rpath,. && ./a.out"
            " && nm -g --defined-only libfirst.a | awk 'NF == 3 { print $3 }' >symbols");
  EXPECT_EQ(contents_of(folder / "symbols"), "first\nfirst_error\nfirst_workspace_bytes\n");
}

TEST(ExportedFiles, RefuseAProcessorThatLacksTheInstructions) {
  // Whole vectors, since QEMU's masked loads touch the guard page beyond the array.
  const auto status_on = [](const Platform& platform) {
    return ExportedProgram(parse_expression("exp(x)"), platform)
        .status_of({filled({64}, 1)}, {filled({64}, 1)});
  };
  const ExportOptions newer_x86{.cpu = "x86-64-v3", .target = "x86_64-linux-gnu"};
  const ExportOptions newer_arm{.cpu = "neoverse-v1", .target = "aarch64-linux-gnu"};
  EXPECT_EQ(status_on({"", newer_x86, 1, "qemu-x86_64 -cpu Nehalem"}), 3);
  EXPECT_EQ(status_on({"", newer_x86, 1, "qemu-x86_64 -cpu max"}), 0);
  EXPECT_EQ(status_on({"", {.target = "x86_64-linux-gnu"}, 1, "qemu-x86_64 -cpu core2duo"}), 0);
  EXPECT_EQ(status_on({"", newer_arm, 1, "qemu-aarch64 -cpu cortex-a53"}), 3);
  EXPECT_EQ(status_on({"", newer_arm, 1, "qemu-aarch64 -cpu max"}), 0);
}

TEST(ExportedFiles, KeepAModelsTextOutOfTheirCode) {
  const Program program = parse_graph(R"(input a: f32[int] as "*/ #error $"
input b: f32[int] as "workspace"
input c: f32[errno] as "model_threads"
input d: f32[L_tmpnam] as "int64_t"
y = a + b
output y as "*/ #error ?", c as "class", d as "1")");
  const Tensor x = tensor({1, 2});
  EXPECT_THAT(ExportedProgram(program, this_machine).run({x, x, x, x}, {x, x, x})[0],
              has_values({2, 4}));
  const ScratchFolder folder;
  for (const auto& path : program.export_library("model", folder / "", {.device = "cuda"}))
    EXPECT_THAT(contents_of(path), ::testing::Not(HasSubstr("#error")));
}

TEST(ExportedFiles, AreAllWrittenOrNone) {
  const ScratchFolder folder;
  const auto failure = [&](const std::string& name, const ExportOptions& options = {}) {
    return error_of([&] { parse_expression("x + 1").export_library(name, folder / "", options); });
  };
  EXPECT_THAT(failure("my-model"), HasSubstr("is no C identifier"));
  EXPECT_THAT(failure("../up"), HasSubstr("is no C identifier"));
  for (const char* name : {"int", "main", "exp", "memcpy", "_x", "SIZE_MAX", "CUstream"})
    EXPECT_THAT(failure(name), HasSubstr("is reserved"));
  EXPECT_THAT(failure("a", {.cpu = "z80"}), HasSubstr("unknown CPU 'z80'"));
  EXPECT_THAT(failure("a", {.target = "riscv64-linux-gnu"}), HasSubstr("the target must be"));
  EXPECT_THAT(failure("a", {.device = "gpu"}), HasSubstr("must be cpu or cuda"));
  const Program empty = parse_graph("param w: f32[4]; y = w + 1; output y");
  EXPECT_THAT(error_of([&] { empty.export_library("a", folder / ""); }),
              HasSubstr("have no values"));
  folder.write("a.h", "old");
  std::filesystem::create_directory(folder / "liba.a");
  EXPECT_THAT(failure("a"), HasSubstr("liba.a: cannot write"));
  EXPECT_THAT(files_in(folder / ""), ::testing::ElementsAre("a.h", "liba.a"));
  EXPECT_EQ(contents_of(folder / "a.h"), "old");
}

}  // namespace
}  // namespace fusewright::tests
