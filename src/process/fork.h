#pragma once

// Keeps the library usable in a child of `fork`, where only the forking thread lives on.

#include <atomic>
#include <mutex>

namespace fusewright::detail {

/// How many forks lie between this process and the one that loaded the library.
int fork_depth();

/// Makes `fork` wait, so that a child never finds the process's shared state half changed. It may
/// be nested. It must not be held around a caller's code, which could be waiting for the thread
/// that forks, as Python's does for its lock.
class ForkGuard {
 public:
  ForkGuard();
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
  ~ForkGuard();
};

/// A lock on the process's shared state.
class SharedStateLock {
 public:
  explicit SharedStateLock(std::mutex& mutex) : lock_(mutex) {}

 private:
  ForkGuard guard_;
  std::scoped_lock<std::mutex> lock_;
};

/// A mutex that a child finds unlocked, whoever held it. It serves where `fork` cannot wait, such
/// as around a trace. What it protects must be changed in a last, brief step.
class Mutex {
 public:
  void lock();
  void unlock() { mutex_.unlock(); }

 private:
  std::mutex mutex_;
  std::atomic<int> depth_{fork_depth()};
};

}  // namespace fusewright::detail
