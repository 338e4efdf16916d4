#include <map>
#include <regex>
#include <set>

#include "support/engines.h"

namespace fusewright::tests {
namespace {

// Each folder may use those listed here, and what they use.
const std::map<std::string, std::vector<std::string>> layers{{"process", {}},
                                                             {"graph", {"process"}},
                                                             {"autodiff", {"graph"}},
                                                             {"ops", {"autodiff"}},
                                                             {"fuser", {"graph"}},
                                                             {"codegen", {"fuser"}},
                                                             {"runtime", {"codegen", "autodiff"}},
                                                             {"nn", {"ops", "runtime"}},
                                                             {"io", {"nn"}}};

bool may_use(const std::string& layer, const std::string& used) {
  return layer == used || std::ranges::any_of(layers.at(layer), [&](const std::string& below) {
           return may_use(below, used);
         });
}

/// The first folder in each include of each file below `folder`, with the file.
std::set<std::pair<std::string, std::string>> included_folders(const std::string& folder) {
  const std::regex include(R"(#include ["<](\w+)/)");
  std::set<std::pair<std::string, std::string>> found;
  for (const auto& file :
       std::filesystem::recursive_directory_iterator(SOURCE_FOLDER "/" + folder)) {
    const std::string text = file.is_regular_file() ? contents_of(file) : "";
    for (std::sregex_iterator match(text.begin(), text.end(), include);
         match != std::sregex_iterator(); ++match)
      found.emplace((*match)[1], file.path());
  }
  return found;
}

TEST(Layers, UseOnlyThoseBelow) {
  for (const auto& folder : std::filesystem::directory_iterator(SOURCE_FOLDER "/src")) {
    if (!folder.is_directory()) continue;
    const std::string layer = folder.path().filename();
    for (const auto& [used, file] : included_folders("src/" + layer)) {
      EXPECT_TRUE(layers.contains(used) ? may_use(layer, used)
                                        : used != "llvm" || layer == "codegen")
          << file << " uses " << used;
    }
  }
}

TEST(Layers, ProgramsUseOnlyPublicHeaders) {
  for (const char* folder : {"tools", "python", "bench", "examples"}) {
    for (const auto& [used, file] : included_folders(folder))
      EXPECT_FALSE(layers.contains(used)) << file;
  }
  for (const auto& [used, file] : included_folders("include"))
    EXPECT_EQ(used, "fusewright") << file;
}

}  // namespace
}  // namespace fusewright::tests
