#include "threaded_copy.h"

#include <cstring>

void threaded_copy(std::uint8_t* to, const std::uint8_t* from, std::int64_t bytes, int threads) {
#pragma omp parallel for num_threads(threads)
  for (int thread = 0; thread < threads; ++thread) {
    const std::int64_t begin = bytes * thread / threads;
    std::memcpy(to + begin, from + begin, bytes * (thread + 1) / threads - begin);
  }
}
