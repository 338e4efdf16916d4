#include "codegen/cuda/toolkit.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <cstdlib>
#include <vector>

namespace fusewright::detail::cuda {

void* open_toolkit_library(const std::string& name, Search order) {
  std::vector<std::string> folders;
  const char* root = std::getenv("CUDA_HOME");
  if (root == nullptr) root = std::getenv("CUDA_PATH");
  if (root != nullptr && *root != '\0')
    folders = {std::string(root) + "/lib64/", std::string(root) + "/lib/"};
  folders.insert(order == Search::loader_first ? folders.begin() : folders.end(), "");
  folders.emplace_back("/usr/local/cuda/lib64/");
  for (const std::string& folder : folders) {
    for (const int version : {13, 12}) {
      if (void* library = dlopen(fmt::format("{}lib{}.so.{}", folder, name, version).c_str(),
                                 RTLD_NOW | RTLD_LOCAL))
        return library;
    }
  }
  return nullptr;
}

}  // namespace fusewright::detail::cuda
