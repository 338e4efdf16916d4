#pragma once

namespace fusewright::detail {

/// How many of the `wanted` threads OpenMP can give the calling one.
int usable_threads(int wanted);

}  // namespace fusewright::detail
