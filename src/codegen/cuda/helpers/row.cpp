// Reductions, scans and searches that the threads of a row share.

#include "codegen/cuda/helpers/helpers.h"

namespace fusewright::detail::cuda {

std::vector<Helper> row_helpers() {
  return {
      {"larger",
       R"(// The larger of two, in whichever order they come: -0 counts as less than +0, and NaN wins.
template <typename T>
__device__ inline T larger(T a, T b) {
#if __CUDA_ARCH__ >= 800
  if constexpr (sizeof(T) == 4) {
    asm("max.NaN.f32 %0, %1, %2;" : "=f"(a) : "f"(a), "f"(b));
    return a;
  } else
#endif
    return a == 0 && b == 0 ? a + b : a > b || a != a ? a : b;
}
)"},
      {"smaller",
       R"(// The smaller of two, in whichever order they come: -0 counts as less than +0, and NaN wins.
template <typename T>
__device__ inline T smaller(T a, T b) {
#if __CUDA_ARCH__ >= 800
  if constexpr (sizeof(T) == 4) {
    asm("min.NaN.f32 %0, %1, %2;" : "=f"(a) : "f"(a), "f"(b));
    return a;
  } else
#endif
    return a == 0 && b == 0 ? -(-a - b) : a < b || a != a ? a : b;
}
)"},
      {"add_carefully", R"(// Adds `term` to `total`, and what that rounding loses to `lost`.
__device__ inline void add_carefully(float& total, float& lost, float term) {
  const float sum = total + term, taken = sum - total;
  lost += (total - (sum - taken)) + (term - taken);
  total = sum;
}
)"},
      {"settled", R"(// A total that is not finite has lost NaN.
__device__ inline float settled(float total, float lost) { return lost == lost ? total + lost : total; }
)"},
      {"join_lanes",
       R"(// Joins the values of `Threads` neighbours in a warp, in each of them. The whole warp must call it.
template <int Threads, typename T, typename Join>
__device__ inline T join_lanes(T value, Join join) {
#pragma unroll
  for (int distance = Threads / 2; distance > 0; distance /= 2) {
    value = join(value, T(__shfl_xor_sync(0xffffffff, value, distance)));
  }
  return value;
}
)"},
      {"offer_to_block", R"(template <typename T, typename Join>
__device__ inline void offer_to_block(T* of_warps, T value, Join join) {
  value = join_lanes<32>(value, join);
  if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = value;
}
)"},
      {"join_warps", R"(template <int Warps, typename T, typename Join>
__device__ inline T join_warps(const T* of_warps, Join join) {
  T value = of_warps[0];
#pragma unroll
  for (int warp = 1; warp < Warps; ++warp) value = join(value, of_warps[warp]);
  return value;
}
)"},
      {"shuffled", R"(// Moves a value of any type between the lanes of a warp, a word at a time.
template <typename T, typename Shuffle>
__device__ inline T shuffled(T value, Shuffle shuffle) {
  unsigned words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof(T));
#pragma unroll
  for (unsigned& word : words) word = shuffle(word);
  memcpy(&value, words, sizeof(T));
  return value;
}
)"},
      {"scan_threads",
       R"(// Joins `carry` with the values of a row's earlier threads, and then moves it past them all.
template <int Threads, typename T, typename Join>
__device__ inline T scan_threads(T value, T& carry, T identity, Join join) {
  constexpr int width = Threads < 32 ? Threads : 32;
  const int lane = threadIdx.x % width;
  // Within one warp, the carry comes in with the first value.
  T earlier = Threads > 32 ? identity : carry;
  if (Threads <= 32 && lane == 0) value = join(carry, value);
  if constexpr (Threads > 1) {
    const auto up = [](T own, int distance) {
      return shuffled(own, [=](unsigned word) { return __shfl_up_sync(0xffffffff, word, distance, width); });
    };
#pragma unroll
    for (int distance = 1; distance < width; distance *= 2) {
      const T other = up(value, distance);
      if (lane >= distance) value = join(other, value);
    }
    const T previous = up(value, 1);
    if (lane > 0) earlier = previous;
  }
  if constexpr (Threads > 32) {
    __shared__ T of_warps[Threads / 32];
    __syncthreads();
    if (lane == 31) of_warps[threadIdx.x / 32] = value;
    __syncthreads();
    T before = carry;
#pragma unroll
    for (int warp = 0; warp < Threads / 32; ++warp) {
      if (warp == threadIdx.x / 32) before = carry;
      carry = join(carry, of_warps[warp]);
    }
    return join(before, earlier);
  } else {
    carry = Threads == 1 ? value : shuffled(value, [](unsigned word) { return __shfl_sync(0xffffffff, word, width - 1, width); });
    return earlier;
  }
}
)"},
      {"row_scan", R"(// Replaces each term with the join of all those of its row up to it.
template <int Threads, typename T, typename Term, int N, typename Join>
__device__ inline void row_scan(Term (&terms)[N], T& carry, T identity, Join join) {
  T own = terms[0];
#pragma unroll
  for (int lane = 1; lane < N; ++lane) own = join(own, terms[lane]);
  T total = scan_threads<Threads>(own, carry, identity, join);
#pragma unroll
  for (int lane = 0; lane < N; ++lane) terms[lane] = total = join(total, terms[lane]);
}
)"},
      {"RunningSum",
       R"(// A sum to about 48 bits, as two floats. Those could overflow where a double does not, so from the
// first huge or non-finite term on, it is a double.
struct RunningSum {
  struct Pair { float high, low; } pair;
  double wide;
  bool is_wide;
};
)"},
      {"row_cumsum", R"(template <int Threads, int N>
__device__ inline void row_cumsum(float (&terms)[N], RunningSum& carry) {
  using Pair = RunningSum::Pair;
  if (!carry.is_wide) {
    Pair own{terms[0], -0.0f}, next = carry.pair;
    bool is_modest = fabsf(terms[0]) < 0x1p80f;
#pragma unroll
    for (int lane = 1; lane < N; ++lane) {
      add_carefully(own.high, own.low, terms[lane]);
      is_modest &= fabsf(terms[lane]) < 0x1p80f;
    }
    // This reaches every thread of the row.
    if (!is_modest) own.high = __uint_as_float(0x7fffffff);
    Pair total = scan_threads<Threads>(own, next, Pair{}, [](Pair a, Pair b) {
      add_carefully(a.high, b.low, b.high);
      return Pair{a.high, a.low + b.low};
    });
    carry.is_wide = next.high != next.high;
    // The rows that share a warp must shuffle together.
    if constexpr (Threads > 1 && Threads < 32) carry.is_wide = join_lanes<32>(int(carry.is_wide), [](int a, int b) { return a | b; });
    if (!carry.is_wide) {
#pragma unroll
      for (int lane = 0; lane < N; ++lane) {
        add_carefully(total.high, total.low, terms[lane]);
        terms[lane] = total.high + total.low;
      }
      // The low part must stay small, or its own roundings would add up.
      const float high = next.high + next.low;
      carry.pair = {high, next.low - (high - next.high)};
      return;
    }
    carry.wide = double(carry.pair.high) + carry.pair.low;
  }
  row_scan<Threads, double>(terms, carry.wide, 0, [](double a, double b) { return a + b; });
}
)"},
      {"merged_place",
       R"(// Where the key at `place` goes when its sorted run merges with its neighbour. NaN counts as largest.
template <bool Descending, typename Key, typename Index, typename KeyAt>
__device__ inline Index merged_place(Key key, Index place, Index run, Index length, KeyAt key_at) {
  const auto is_below = [](Key a, Key b) { return a < b || (a == a && b != b); };
  const auto precedes = [&](Key a, Key b) { return Descending ? is_below(b, a) : is_below(a, b); };
  const bool is_second = (place & run) != 0;
  const Index other = (place & -run) ^ run;
  Index low = other, high = other + run < length ? other + run : length;
  while (low < high) {
    const Index middle = (low + high) >> 1;
    const Key rival = key_at(middle);
    if (is_second ? !precedes(key, rival) : precedes(rival, key)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return (place & ~run) + low - other;
}
)"},
      {"run_length",
       R"(// The first j for which `goes_on(j)` is false, by doubling and then halving.
template <typename GoesOn>
__device__ inline long long run_length(GoesOn goes_on) {
  long long length = 0, leap = 1;
  for (bool is_growing = true; leap > 0; leap = is_growing ? 2 * leap : leap / 2) {
    if (goes_on(length + leap - 1)) {
      length += leap;
    } else {
      is_growing = false;
    }
  }
  return length;
}
)"},
  };
}

}  // namespace fusewright::detail::cuda
