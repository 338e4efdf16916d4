#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <thread>

namespace fusewright::detail {

/// Lets the host stop long work, by an exception. Call it only where that leaves all in order.
void check_for_interrupt();

/// Passes an interrupt of the thread that makes it on to kernels, which cannot throw.
class KernelStop {
 public:
  /// The calling thread's kernels answer to `stop` while this lives.
  class Scope {
   public:
    explicit Scope(KernelStop* stop);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    KernelStop* outer_;
  };

  bool is_requested();
  /// Once all the kernels have returned.
  void throw_if_requested() const;

 private:
  std::thread::id owner_ = std::this_thread::get_id();
  std::atomic<bool> is_requested_{false};
  std::exception_ptr interrupt_;
};

/// What a kernel asks every few thousand steps. It returns unless this is 0.
std::int64_t kernel_must_stop();

}  // namespace fusewright::detail
