#pragma once

#include <cstdint>

namespace fusewright {

/// Restarts the process's sequence of random keys, from which each call of a function that uses
/// `dropout`, `rand` or `randn` draws one. A process starts as if with `seed(0)`.
void seed(std::uint64_t value);

}  // namespace fusewright
