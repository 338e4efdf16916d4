#include "runtime/cuda/kernels.h"

#include <bit>

#include "codegen/cuda/emit.h"
#include "codegen/cuda/sort.h"
#include "runtime/cuda/module.h"

namespace fusewright::detail::cuda {
namespace {

class GeneratedKernel final : public LoadedKernel {
 public:
  GeneratedKernel(const Gpu& gpu, const Step& step, const std::string& image)
      : module_(gpu, function_names(step), image) {
    const auto& kernel = std::get<Kernel>(step);
    for (const Phase& phase : kernel.phases) schedules_.push_back(phase.gpu());
    for (const Buffer& buffer : kernel.buffers)
      by_value_.push_back(buffer.role == Buffer::Role::number);
  }

  void launch(const BoundLaunch& launch, void* const* buffers) const override {
    std::vector<const void*> parameters;
    parameters.reserve(by_value_.size() + launch.sizes.size());
    for (std::size_t i = 0; i < by_value_.size(); ++i)
      parameters.push_back(by_value_[i] ? buffers[i] : static_cast<const void*>(&buffers[i]));
    for (const std::int64_t& size : launch.sizes) parameters.push_back(&size);
    const GpuSchedule& schedule = schedules_[launch.phase];
    module_.launch(launch.phase,
                   ceil_div(launch.tasks, schedule.block_threads / schedule.threads_per_row),
                   schedule.block_threads, std::move(parameters));
  }

 private:
  Module module_;
  std::vector<GpuSchedule> schedules_;
  std::vector<bool> by_value_;
};

class SortKernel final : public LoadedKernel {
 public:
  SortKernel(const Gpu& gpu, const Step& step, const std::string& image)
      : module_(gpu, function_names(step), image) {}

  void launch(const BoundLaunch& launch, void* const* buffers) const override {
    const std::span<const std::int64_t> sizes = launch.sizes;
    const std::int64_t rows = sizes[0];
    const std::int64_t length = sizes[1];
    const auto buffer = [&](int i) { return static_cast<const void*>(&buffers[i]); };
    const auto tiles = static_cast<unsigned>(ceil_div(length, sort_tile));
    const unsigned span =
        std::bit_ceil(static_cast<unsigned>(std::min<std::int64_t>(length, sort_tile)));
    const std::int64_t blocks = ceil_div(rows * tiles * span, sort_tile);
    const void* from = buffer(2);
    const void* to = buffer(3);
    module_.launch(0, blocks, sort_tile,
                   {buffer(0), tiles == 1 ? buffer(1) : from, &rows, &length,
                    tiles == 1 ? &sizes[2] : &length, &tiles, &span});
    for (std::int64_t run = sort_tile; run < length; run *= 2) {
      const bool is_last = 2 * run >= length;
      module_.launch(1, blocks, sort_tile,
                     {buffer(0), from, is_last ? buffer(1) : to, &length,
                      is_last ? &sizes[2] : &length, &tiles, &run});
      std::swap(from, to);
    }
  }

 private:
  Module module_;
};

}  // namespace

std::shared_ptr<const LoadedKernel> load_kernel(const Gpu& gpu, const Step& step,
                                                const std::string& image) {
  if (std::holds_alternative<Sort>(step)) return std::make_shared<SortKernel>(gpu, step, image);
  return std::make_shared<GeneratedKernel>(gpu, step, image);
}

}  // namespace fusewright::detail::cuda
