#pragma once

// Settings that come from environment variables.

#include <string_view>

namespace fusewright::detail {

/// `requested`, or if that is 0 then `FUSEWRIGHT_NUM_THREADS`, or else OpenMP's default.
int thread_count(int requested);

/// Whether the variable is set to anything but 0.
bool is_switched_on(const char* name);

/// Writes a line to stderr if `FUSEWRIGHT_LOG` is set to anything but 0.
void log_event(std::string_view message);

}  // namespace fusewright::detail
