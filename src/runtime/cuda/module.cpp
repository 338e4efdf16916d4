#include "runtime/cuda/module.h"

#include "process/fail.h"

namespace fusewright::detail::cuda {

Module::Module(const Gpu& gpu, const std::vector<std::string>& names, const std::string& image)
    : gpu_(gpu), module_(nullptr, Unload{gpu}) {
  const Gpu::Current current(gpu);
  const std::string loading = "loading " + (names.empty() ? "a kernel" : names.front());
  Handle module = nullptr;
  gpu.check(driver().load_module(&module, image.c_str()), loading);
  module_.reset(module);
  for (const std::string& name : names) {
    Function& function = functions_.emplace_back(Function{nullptr, "launching " + name});
    gpu.check(driver().find_function(&function.handle, module, name.c_str()), loading);
  }
}

void Module::launch(int number, std::int64_t blocks, int threads,
                    std::vector<const void*> parameters) const {
  constexpr std::int64_t max_blocks = (std::int64_t{1} << 31) - 1;
  const auto& [handle, doing] = functions_[number];
  if (blocks > max_blocks)
    fail("cuda:{}: {} needs {} blocks, which is more than CUDA allows", gpu_.index(), doing,
         blocks);
  const Gpu::Current current(gpu_);
  gpu_.check(driver().launch(handle, blocks, 1, 1, threads, 1, 1, 0, gpu_.stream(),
                             const_cast<void**>(parameters.data()), nullptr),
             doing);
}

void Module::Unload::operator()(Handle module) const {
  const Gpu::Current current(gpu);
  // A launch from it may still be queued, on any stream.
  driver().synchronize_context();
  driver().unload_module(module);
}

}  // namespace fusewright::detail::cuda
