#include "runtime/kernel_cache.h"

#include <fmt/format.h>

#include <atomic>
#include <chrono>
#include <future>
#include <list>
#include <mutex>
#include <unordered_map>

#include "graph/float_mode.h"
#include "runtime/environment.h"

namespace fusewright::detail {
namespace {

struct Entry {
  /// The whole text, so that two kernels can never collide.
  std::string key;
  /// Held while compiling, so that other threads wait for this kernel alone.
  std::mutex mutex;
  std::shared_ptr<const LoadedKernel> kernel;
};

class Cache {
 public:
  std::shared_ptr<Entry> find_or_add(std::string key) {
    const std::scoped_lock lock(mutex_);
    if (const auto found = by_key_.find(key); found != by_key_.end()) {
      recent_.splice(recent_.begin(), recent_, found->second);
      return recent_.front();
    }
    recent_.push_front(std::make_shared<Entry>());
    recent_.front()->key = std::move(key);
    by_key_.emplace(recent_.front()->key, recent_.begin());
    if (recent_.size() > max_cached_kernels) {
      by_key_.erase(recent_.back()->key);
      recent_.pop_back();
    }
    return recent_.front();
  }

  void count_compilation(double seconds) {
    const std::scoped_lock lock(mutex_);
    ++statistics_.kernels_compiled;
    statistics_.compile_seconds += seconds;
  }

  Statistics statistics() {
    const std::scoped_lock lock(mutex_);
    statistics_.kernels_cached = std::ssize(recent_);
    return statistics_;
  }

  void clear() {
    const std::scoped_lock lock(mutex_);
    by_key_.clear();
    recent_.clear();
  }

 private:
  std::mutex mutex_;
  std::list<std::shared_ptr<Entry>> recent_;
  std::unordered_map<std::string_view, std::list<std::shared_ptr<Entry>>::iterator> by_key_;
  Statistics statistics_;
};

Cache& cache() {
  // Never destroyed, so that functions keep working during static destruction.
  static auto* const instance = new Cache;
  return *instance;
}

std::shared_ptr<const LoadedKernel> load_one(const Kernel& kernel, const Backend& backend,
                                             const JitOptions& options) {
  const std::shared_ptr<Entry> entry =
      cache().find_or_add(backend.code_key(options) + "\n" + print_kernel(kernel, false));
  const std::scoped_lock lock(entry->mutex);
  if (!entry->kernel) {
    const auto start = std::chrono::steady_clock::now();
    entry->kernel = backend.load(kernel, options);
    const double seconds =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    cache().count_compilation(seconds);
    log_event(fmt::format("compiled {} in {:.1f} ms", kernel.name, 1e3 * seconds));
  }
  return entry->kernel;
}

}  // namespace

std::vector<std::shared_ptr<const LoadedKernel>> load_cached(
    const std::vector<const Kernel*>& kernels, const Backend& backend, const JitOptions& options) {
  std::vector<std::shared_ptr<const LoadedKernel>> loaded(kernels.size());
  std::atomic<std::size_t> next{0};
  const auto work = [&] {
    const DefaultFloatMode mode;
    for (std::size_t i = next++; i < kernels.size(); i = next++)
      loaded[i] = load_one(*kernels[i], backend, options);
  };
  // Not OpenMP's threads: these carry exceptions back, and work after `fork`.
  std::vector<std::future<void>> helpers;
  const std::size_t threads = std::min<std::size_t>(thread_count(options.threads), kernels.size());
  for (std::size_t i = 1; i < threads; ++i)
    helpers.push_back(std::async(std::launch::async | std::launch::deferred, work));
  work();
  for (std::future<void>& helper : helpers) helper.get();
  return loaded;
}

Statistics kernel_statistics() { return cache().statistics(); }

void clear_kernel_cache() { cache().clear(); }

}  // namespace fusewright::detail
