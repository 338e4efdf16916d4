#pragma once

// Lets a host's profiler follow a call. It is not part of the stable interface.

#include <functional>
#include <string>

namespace fusewright::detail {

/// While it lives, `begin` hears the name of each step that this thread's calls start. A step ends
/// when the next begins, or its call returns. A region or a loop is one step.
class StepWatcher {
 public:
  explicit StepWatcher(std::function<void(const std::string&)> begin);
  StepWatcher(const StepWatcher&) = delete;
  StepWatcher& operator=(const StepWatcher&) = delete;
  ~StepWatcher();

  /// Null if this thread has none.
  static const StepWatcher* current();

  const std::function<void(const std::string&)> begin;

 private:
  const StepWatcher* outer_;
};

}  // namespace fusewright::detail
