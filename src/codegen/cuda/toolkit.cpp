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
      std::filesystem::path(self.dli_fname).lexically_normal().parent_path().parent_path();
  if (package.filename() != "fusewright") return {};
  const std::filesystem::path nvidia = package.parent_path() / "nvidia";
  return {nvidia / "cu13/lib/", nvidia / "cuda_nvrtc/lib/", nvidia / "cublas/lib/"};
}

/// The major version of CUDA that the driver supports, or 0. Asking does not start the driver.
int driver_major_version() {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  void* symbol = driver == nullptr ? nullptr : dlsym(driver, "cuDriverGetVersion");
  int version = 0;
  if (symbol != nullptr) reinterpret_cast<int (*)(int*)>(symbol)(&version);
  return version / 1000;
}

void* open_first(const std::vector<std::string>& folders, const std::string& name,
                 std::initializer_list<int> versions) {
  for (const std::string& folder : folders) {
    for (const int version : versions) {
      if (void* library = dlopen(fmt::format("{}lib{}.so.{}", folder, name, version).c_str(),
                                 RTLD_NOW | RTLD_LOCAL))
        return library;
    }
  }
  return nullptr;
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
  // A library that is too new for the driver can still compile, and explains the refusal.
  void* fitting = driver_major_version() == 12 ? open_first(folders, name, {12}) : nullptr;
  return fitting != nullptr ? fitting : open_first(folders, name, {13, 12});
}

void open_beside(void* symbol, const std::string& file) {
  Dl_info neighbour;
  if (dladdr(symbol, &neighbour) != 0)
    dlopen(std::filesystem::path(neighbour.dli_fname).replace_filename(file).c_str(),
           RTLD_NOW | RTLD_LOCAL);
}

}  // namespace fusewright::detail::cuda
