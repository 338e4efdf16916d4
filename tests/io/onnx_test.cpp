// The operators and the files themselves are tested in tests/python, which can write ONNX.

#include <fmt/format.h>

#include <cstdlib>
#include <fstream>

#include "io/onnx/operator.h"
#include "support/engines.h"

namespace fusewright::tests {
namespace {

std::string operator_table() {
  std::string table = "| Family | Operators |\n| --- | --- |\n";
  std::string limits = "\n| Operator | Limit |\n| --- | --- |\n";
  for (auto [title, operators] : detail::onnx::families()) {
    std::ranges::sort(operators, {}, &detail::onnx::Operator::name);
    std::vector<std::string_view> names;
    for (const auto& [name, translate, note] : operators) {
      names.push_back(name);
      if (!note.empty()) limits += fmt::format("| {} | {} |\n", name, note);
    }
    table += fmt::format("| {} | {} |\n", title, fmt::join(names, ", "));
  }
  return table + limits;
}

TEST(Onnx, TheManualEndsWithTheTableOfOperators) {
  constexpr const char* path = SOURCE_FOLDER "/docs/onnx.md";
  const std::string page = contents_of(path);
  const std::string expected = page.substr(0, page.find("| Family |")) + operator_table();
  if (std::getenv("FUSEWRIGHT_WRITE_DOCS") != nullptr) std::ofstream(path) << expected;
  EXPECT_EQ(contents_of(path), expected) << "set FUSEWRIGHT_WRITE_DOCS to write it";
}

}  // namespace
}  // namespace fusewright::tests
