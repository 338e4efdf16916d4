#include "process/interrupt.h"

#include <fusewright/cancel.h>
#include <fusewright/detail/interop.h>

#include <utility>

namespace fusewright {
namespace detail {
namespace {

std::atomic<void (*)()> hosts_check{nullptr};
thread_local const CancelScope* innermost_cancel_scope = nullptr;
thread_local KernelStop* current_stop = nullptr;

}  // namespace

void set_interrupt_check(void (*check)()) { hosts_check = check; }

void check_for_interrupt() {
  if (innermost_cancel_scope != nullptr && innermost_cancel_scope->is_cancelled())
    throw Cancelled();
  if (const auto check = hosts_check.load(std::memory_order_relaxed)) check();
}

KernelStop::Scope::Scope(KernelStop* stop) : outer_(std::exchange(current_stop, stop)) {}

KernelStop::Scope::~Scope() { current_stop = outer_; }

bool KernelStop::is_requested() {
  if (is_requested_ || std::this_thread::get_id() != owner_) return is_requested_;
  try {
    check_for_interrupt();
  } catch (...) {
    interrupt_ = std::current_exception();
    is_requested_ = true;
  }
  return is_requested_;
}

void KernelStop::throw_if_requested() const {
  if (interrupt_) std::rethrow_exception(interrupt_);
}

std::int64_t kernel_must_stop() {
  return current_stop != nullptr && current_stop->is_requested() ? 1 : 0;
}

}  // namespace detail

CancelScope::CancelScope(std::stop_token token)
    : token_(std::move(token)), outer_(std::exchange(detail::innermost_cancel_scope, this)) {}

CancelScope::~CancelScope() { detail::innermost_cancel_scope = outer_; }

bool CancelScope::is_cancelled() const {
  return token_.stop_requested() || (outer_ != nullptr && outer_->is_cancelled());
}

}  // namespace fusewright
