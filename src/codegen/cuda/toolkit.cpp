#include "codegen/cuda/toolkit.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <vector>

namespace fusewright::detail::cuda {

namespace {

/// In a Python package this library is `fusewright/lib/`, and NVIDIA's packages are its neighbours.
std::vector<std::string> pip_folders() {
  Dl_info self;
  if (dladdr(reinterpret_cast<void*>(&pip_folders), &self) == 0) return {};
  const std::filesystem::path package =
      std::filesystem::path(self.dli_fname).parent_path().parent_path();
  if (package.filename() != "fusewright") return {};
  const std::filesystem::path nvidia = package.parent_path() / "nvidia";
  return {nvidia / "cu13/lib/", nvidia / "cuda_nvrtc/lib/", nvidia / "cublas/lib/"};
}

}  // namespace

void* open_toolkit_library(const std::string& name, Search order) {
  std::vector<std::string> folders;
  const char* root = std::getenv("CUDA_HOME");
  if (root == nullptr) root = std::getenv("CUDA_PATH");
  if (root != nullptr && *root != '\0')
    folders = {std::string(root) + "/lib64/", std::string(root) + "/lib/"};
  std::ranges::copy(pip_folders(), std::back_inserter(folders));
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
