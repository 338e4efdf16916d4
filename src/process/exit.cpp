#include "process/exit.h"

#include <unistd.h>

#include <atomic>
#include <cstdlib>

namespace fusewright::detail {
namespace {

std::atomic<bool> has_begun{false};

struct Sentinel {
  ~Sentinel() { has_begun = true; }
};

/// `exit` destroys its caller's thread-local objects before any static one.
bool post_sentinel() {
  if (gettid() != getpid()) return false;
  [[maybe_unused]] thread_local const Sentinel sentinel;
  return true;
}

[[maybe_unused]] const bool is_posted = post_sentinel();

}  // namespace

bool is_exiting() { return has_begun.load(std::memory_order_relaxed); }

void watch_for_exit() {
  [[maybe_unused]] static const int registered = std::atexit([] { has_begun = true; });
}

}  // namespace fusewright::detail
