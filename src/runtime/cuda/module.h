#pragma once

#include "runtime/cuda/gpu.h"

namespace fusewright::detail::cuda {

/// Compiled functions, loaded on a GPU.
class Module {
 public:
  /// `image` is a CUBIN or PTX.
  Module(const Gpu& gpu, const std::vector<std::string>& names, const std::string& image);

  /// The driver takes the address of each parameter.
  void launch(int number, std::int64_t blocks, int threads,
              std::vector<const void*> parameters) const;

 private:
  struct Function {
    Handle handle;
    std::string doing;
  };
  struct Unload {
    const Gpu& gpu;
    void operator()(Handle module) const;
  };

  const Gpu& gpu_;
  std::unique_ptr<void, Unload> module_;
  std::vector<Function> functions_;
};

}  // namespace fusewright::detail::cuda
