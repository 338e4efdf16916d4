#pragma once

#ifdef __x86_64__
#include <xmmintrin.h>
#else
#include <cfenv>
#endif

namespace fusewright::detail {

/// Rounds to nearest, keeps subnormals and masks traps on this thread, and then restores the
/// caller's mode. Otherwise a result would depend on which thread computed it.
class DefaultFloatMode {
 public:
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

#ifdef __x86_64__
  DefaultFloatMode() {
    if (differs()) _mm_setcsr(default_mode);
  }
  ~DefaultFloatMode() {
    if (differs()) _mm_setcsr(saved_);
  }

 private:
  static constexpr unsigned default_mode = 0x1f80;
  static constexpr unsigned status_flags = 0x3f;

  bool differs() const { return (saved_ & ~status_flags) != default_mode; }

  unsigned saved_ = _mm_getcsr();
#else
  DefaultFloatMode() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatMode() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
#endif
};

}  // namespace fusewright::detail
