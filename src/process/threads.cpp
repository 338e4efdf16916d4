#include "process/threads.h"

#include <malloc.h>
#include <omp.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <latch>
#include <mutex>
#include <string_view>
#include <thread>
#include <vector>

#include "process/float_mode.h"
#include "process/fork.h"
#include "process/spare_memory.h"

namespace fusewright::detail {
namespace {

/// 0 if OpenMP's threads have the default stack.
std::size_t configured_stack_bytes() {
  const char* text = std::getenv("OMP_STACKSIZE");
  if (text == nullptr) return 0;
  char* unit = nullptr;
  const std::size_t count = std::strtoul(text, &unit, 10);
  constexpr std::string_view units = "bBkKmMgG";
  const std::size_t found = units.find(unit[std::strspn(unit, " ")]);
  return count << (found == std::string_view::npos ? 10 : found / 2 * 10);
}

/// glibc reserves 64 MiB for a thread's heap. If it cannot, it maps a page for each allocation and
/// tries again at the next, so that thread could take whatever is spare at any time.
bool obtains_a_heap() {
  void* block = std::malloc(1);
  const bool is_from_a_heap = block != nullptr && malloc_usable_size(block) < 1024;
  std::free(block);
  return is_from_a_heap;
}

/// OpenMP's threads take over the heaps that these leave behind.
bool can_start(int count) {
  std::latch ready(count);
  std::atomic<bool> all_have_heaps{true};
  std::mutex gate;
  std::vector<std::jthread> threads;
  // They all live until this opens, which it does before they are joined.
  const std::scoped_lock closed(gate);
  try {
    for (int i = 0; i < count; ++i) {
      threads.emplace_back([&] {
        if (!obtains_a_heap()) all_have_heaps = false;
        ready.count_down();
        const std::scoped_lock pass(gate);
      });
    }
  } catch (const std::exception&) {
    return false;
  }
  ready.wait();
  return all_have_heaps && has_spare_memory(count * configured_stack_bytes());
}

}  // namespace

int usable_threads(int wanted) {
  // OpenMP's threads do not survive `fork`, and waiting for them would hang the child.
  if (wanted == 1 || fork_depth() > 0) return 1;
  if (omp_in_parallel() != 0 || omp_get_max_active_levels() == 0) return 1;
  wanted = std::min(wanted, omp_get_thread_limit());
  if (wanted == 1) return 1;
  thread_local int started = 1;
  // A smaller team makes libgomp end the other threads.
  if (wanted <= started) return started = wanted;
  // OpenMP ends the process if it cannot start a thread, so that is tried first.
  if (!can_start(wanted - started)) return 1;
  // New threads inherit the mode, and oneDNN never sets theirs.
  const DefaultFloatMode mode;
#pragma omp parallel num_threads(wanted)
  {
#pragma omp barrier
  }
  return started = wanted;
}

void run_on_threads(int wanted, const std::function<void(int)>& work) {
  const int threads = usable_threads(wanted);
  if (threads == 1) return work(0);
  std::vector<std::exception_ptr> failures(threads);
#pragma omp parallel num_threads(threads)
  try {
    work(omp_get_thread_num());
  } catch (...) {
    failures[omp_get_thread_num()] = std::current_exception();
  }
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace fusewright::detail
