#pragma once

// LLVM, oneDNN and NVRTC make static objects on first use. Those are destroyed before the host's
// older ones, whose destructors may still call us.

namespace fusewright::detail {

/// True once `exit` has begun.
bool is_exiting();

/// To be called after a library's first use. It serves where another thread than the main one
/// calls `exit`.
void watch_for_exit();

}  // namespace fusewright::detail
