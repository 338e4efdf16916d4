#pragma once

#include <cstdint>

/// The copy floor on a CPU. It has C linkage so that the Python benchmarks can call it too.
extern "C" void threaded_copy(std::uint8_t* to, const std::uint8_t* from, std::int64_t bytes,
                              int threads);
