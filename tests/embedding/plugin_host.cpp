// Knows nothing of fusewright, and loads and unloads a plugin that uses it. The library's caches
// must outlive the plugin, or each round would leak them.

#include <dlfcn.h>

#include <cstdint>
#include <future>

namespace {

std::int64_t use_and_unload(const char* path) {
  void* plugin = dlopen(path, RTLD_NOW);
  if (plugin == nullptr) return -1;
  const auto result = reinterpret_cast<std::int64_t (*)()>(dlsym(plugin, "sum_on_threads"))();
  dlclose(plugin);
  return result;
}

}  // namespace

int main(int count, char** arguments) {
  for (const int cached : {0, 1, 1}) {
    if (count != 2 || std::async(std::launch::async, use_and_unload, arguments[1]).get() != cached)
      return 1;
  }
}
