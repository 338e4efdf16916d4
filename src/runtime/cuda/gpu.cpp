#include "runtime/cuda/gpu.h"

#include <fusewright/device.h>

#include <algorithm>
#include <limits>
#include <map>
#include <mutex>

#include "codegen/cuda/nvrtc.h"
#include "graph/fail.h"
#include "process/fork.h"

namespace fusewright {
namespace detail::cuda {
namespace {

thread_local const StreamScope* innermost_scope = nullptr;

struct Started {
  Mutex mutex;
  std::map<int, const Gpu*> gpus;
};

Started& started_gpus() {
  // Never destroyed, like the GPUs: the driver may be gone by the time of static destruction.
  static auto* const instance = new Started;
  return *instance;
}

void check_on(int index, Result result, std::string_view doing) {
  if (result != 0) fail("cuda:{}: {} failed: {}", index, doing, driver().describe(result));
}

int handle_of(int index) {
  int device = 0;
  check_on(index, driver().device(&device, index), "finding the device");
  return device;
}

int attribute_of(int index, int attribute) {
  int value = 0;
  check_on(index, driver().device_attribute(&value, attribute, handle_of(index)),
           "asking about the device");
  return value;
}

int capability_of(int index) {
  return 10 * attribute_of(index, attribute_major) + attribute_of(index, attribute_minor);
}

/// Makes the work that is queued on `later` from now on wait for all that `earlier` holds.
void order(const Gpu& gpu, Handle earlier, Handle later) {
  if (earlier == later) return;
  const Gpu::Current current(gpu);
  gpu.check(driver().wait_for_event(later, gpu.record(earlier, event_without_timing).get(), 0),
            "ordering two streams");
}

}  // namespace

std::string why_unavailable(int index) {
  const Driver& api = driver();
  if (!api.obstacle.empty()) return api.obstacle;
  if (index < 0 || index >= api.device_count)
    return fmt::format("the devices are numbered 0 to {}", api.device_count - 1);
  if (!why_no_nvrtc().empty()) return "there is no NVRTC: " + why_no_nvrtc();
  if (api.version / 1000 < nvrtc_major_version()) {
    return fmt::format("the NVIDIA driver is too old: it supports CUDA {}.{}, but NVRTC is {}",
                       api.version / 1000, api.version % 1000 / 10, nvrtc_version());
  }
  if (capability_of(index) < supported_architectures().front()) {
    return fmt::format("the GPU ({}) is too old for NVRTC {}", describe_gpu(index),
                       nvrtc_version());
  }
  return "";
}

std::string describe_gpu(int index) {
  std::array<char, 256> name{};
  check_on(index, driver().device_name(name.data(), name.size() - 1, handle_of(index)),
           "asking about the device");
  return fmt::format("{}, sm_{}", name.data(), capability_of(index));
}

std::string architecture_for(int index) {
  const int capability = capability_of(index);
  const int newest_usable =
      *std::prev(std::ranges::upper_bound(supported_architectures(), capability));
  return fmt::format("{}_{}", newest_usable == capability ? "sm" : "compute", newest_usable);
}

Gpu::Gpu(int index) : index_(index) {
  check(driver().retain_primary_context(&context_, handle_of(index)), "starting the device");
  if (attribute_of(index, attribute_has_pools) == 0) return;
  const Current current(*this);
  // A pool of our own, so that its threshold does not change how the host program's memory behaves.
  const PoolProperties properties{.device = index};
  check(driver().create_pool(&pool_, &properties), "making a memory pool");
  // By default a pool gives everything back at each synchronisation.
  std::uint64_t keep = std::numeric_limits<std::uint64_t>::max();
  check(driver().set_pool_attribute(pool_, pool_release_threshold, &keep), "making a memory pool");
}

const Gpu& Gpu::at(int index) {
  const std::scoped_lock lock(started_gpus().mutex);
  auto& gpus = started_gpus().gpus;
  if (!gpus.contains(index)) gpus.emplace(index, new Gpu(index));
  return *gpus.at(index);
}

std::vector<const Gpu*> Gpu::started() {
  const std::scoped_lock lock(started_gpus().mutex);
  std::vector<const Gpu*> gpus;
  gpus.reserve(started_gpus().gpus.size());
  for (const auto& [index, gpu] : started_gpus().gpus) gpus.push_back(gpu);
  return gpus;
}

Handle Gpu::stream() const {
  for (const StreamScope* scope = innermost_scope; scope != nullptr; scope = scope->outer_) {
    if (scope->device_.index() == index_) return scope->stream_;
  }
  return nullptr;
}

void Gpu::check(Result result, std::string_view doing) const { check_on(index_, result, doing); }

Gpu::Event Gpu::record(Handle stream, unsigned flags) const {
  Handle handle = nullptr;
  check(driver().create_event(&handle, flags), "making an event");
  Event event(handle, driver().destroy_event);
  check(driver().record_event(handle, stream), "recording an event");
  return event;
}

}  // namespace detail::cuda

using detail::cuda::Gpu;
using detail::cuda::innermost_scope;

StreamScope::StreamScope(void* stream, Device device, Ordering ordering)
    : stream_(stream), device_(device), ordering_(ordering), outer_(innermost_scope) {
  if (device.kind() != Device::Kind::cuda)
    detail::fail("StreamScope: {} has no streams", device.str());
  const Gpu& gpu = Gpu::at(device.index());
  if (ordering == Ordering::with_enclosing) detail::cuda::order(gpu, gpu.stream(), stream);
  innermost_scope = this;
}

StreamScope::~StreamScope() {
  innermost_scope = outer_;
  if (ordering_ == Ordering::none) return;
  try {
    const Gpu& gpu = Gpu::at(device_.index());
    detail::cuda::order(gpu, stream_, gpu.stream());
  } catch (const std::exception&) {
    // The context is lost, which the next call reports.
    return;
  }
}

}  // namespace fusewright
