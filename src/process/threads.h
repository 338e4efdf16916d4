#pragma once

#include <functional>

namespace fusewright::detail {

/// How many of the `wanted` threads OpenMP can give the calling one.
int usable_threads(int wanted);

/// Calls `work` on each usable thread, with its number. The caller's is 0. If any throws, one of
/// the exceptions is thrown here once all have returned.
void run_on_threads(int wanted, const std::function<void(int)>& work);

}  // namespace fusewright::detail
