#include "process/fork.h"

#include <pthread.h>

#include <memory>

namespace fusewright::detail {
namespace {

// With readers preferred, busy threads could keep `fork` waiting for ever.
constexpr pthread_rwlock_t open_gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
pthread_rwlock_t gate = open_gate;
thread_local int guards_held = 0;
int depth = 0;

// As the library loads, since the host may have started OpenMP's threads without it.
[[maybe_unused]] const int registered =
    pthread_atfork([] { pthread_rwlock_wrlock(&gate); }, [] { pthread_rwlock_unlock(&gate); },
                   [] {
                     // The lock knows its writer by a thread number, which has changed.
                     gate = open_gate;
                     ++depth;
                   });

}  // namespace

int fork_depth() { return depth; }

ForkGuard::ForkGuard() {
  if (guards_held++ == 0) pthread_rwlock_rdlock(&gate);
}

ForkGuard::~ForkGuard() {
  if (--guards_held == 0) pthread_rwlock_unlock(&gate);
}

void Mutex::lock() {
  if (depth_.load(std::memory_order_acquire) != depth) {
    static std::mutex renewing;
    const SharedStateLock lock(renewing);
    if (depth_ != depth) std::construct_at(&mutex_);
    depth_ = depth;
  }
  mutex_.lock();
}

}  // namespace fusewright::detail
