#pragma once

#include <stdexcept>
#include <stop_token>

namespace fusewright {

/// What a call throws once it has been told to stop. It is no `Error`, since nothing was wrong.
class Cancelled : public std::runtime_error {
 public:
  Cancelled() : runtime_error("the call was cancelled") {}
};

/// While it lives, another thread can stop this one's calls, through the token's source. That
/// reaches tracing, compiling, and loops on the CPU, even endless ones.
class CancelScope {
 public:
  explicit CancelScope(std::stop_token token);
  CancelScope(const CancelScope&) = delete;
  CancelScope& operator=(const CancelScope&) = delete;
  ~CancelScope();

  /// Whether this scope, or one around it, has been told to stop.
  bool is_cancelled() const;

 private:
  std::stop_token token_;
  const CancelScope* outer_;
};

}  // namespace fusewright
