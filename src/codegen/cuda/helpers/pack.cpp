// Loads and stores of several neighbouring elements.

#include "codegen/cuda/helpers/helpers.h"

namespace fusewright::detail::cuda {

std::vector<Helper> pack_helpers() {
  return {
      {"Pack", R"(// Neighbouring elements, held as the words that they fill.
template <typename T, int N>
struct Pack {
  enum { size = sizeof(T) * N / 4 };
  unsigned words[size];

  __device__ T operator[](int lane) const {
    T element;
    if constexpr (sizeof(T) < 4) {
      element = T(words[lane * sizeof(T) / 4] >> lane * sizeof(T) % 4 * 8);
    } else {
      memcpy(&element, words + lane * sizeof(T) / 4, sizeof(T));
    }
    return element;
  }
};
)"},
      {"pack_of", R"(template <typename T, typename Lane, int N>
__device__ inline Pack<T, N> pack_of(const Lane (&lanes)[N]) {
  Pack<T, N> pack = {};
#pragma unroll
  for (int lane = 0; lane < N; ++lane) {
    if constexpr (sizeof(T) < 4) {
      const unsigned bits = unsigned(lanes[lane]) & ((1u << 8 * sizeof(T)) - 1);
      pack.words[lane * sizeof(T) / 4] |= bits << lane * sizeof(T) % 4 * 8;
    } else {
      memcpy(pack.words + lane * sizeof(T) / 4, lanes + lane, sizeof(T));
    }
  }
  return pack;
}
)"},
      {"pack_of_bf16", R"(template <bool Rounds, int N>
__device__ inline Pack<unsigned short, N> pack_of_bf16(const float (&lanes)[N]) {
  Pack<unsigned short, N> pack;
#pragma unroll
  for (int word = 0; word < N / 2; ++word) {
    const float low = lanes[2 * word], high = lanes[2 * word + 1];
    pack.words[word] = Rounds ? two_bf16(high, low) : __byte_perm(__float_as_uint(low), __float_as_uint(high), 0x7632);
  }
  return pack;
}
)"},
      {"load_pack", R"(// The address must be aligned.
template <int N, typename T>
__device__ inline Pack<T, N> load_pack(const T* source) {
  Pack<T, N> pack;
  if constexpr (Pack<T, N>::size == 1) {
    pack.words[0] = *reinterpret_cast<const unsigned*>(source);
  } else if constexpr (Pack<T, N>::size == 2) {
    const uint2 two = *reinterpret_cast<const uint2*>(source);
    pack.words[0] = two.x, pack.words[1] = two.y;
  } else {
#pragma unroll
    for (int i = 0; i < Pack<T, N>::size; i += 4) {
      const uint4 four = reinterpret_cast<const uint4*>(source)[i / 4];
      pack.words[i] = four.x, pack.words[i + 1] = four.y, pack.words[i + 2] = four.z, pack.words[i + 3] = four.w;
    }
  }
  return pack;
}
)"},
      {"store_pack",
       R"(// The address must be aligned. NVRTC sometimes splits a plain assignment into its words.
template <int N, typename T>
__device__ inline void store_pack(T* target, const Pack<T, N>& pack) {
  const unsigned* words = pack.words;
  if constexpr (Pack<T, N>::size == 1) {
    *reinterpret_cast<unsigned*>(target) = words[0];
  } else if constexpr (Pack<T, N>::size == 2) {
    __stwb(reinterpret_cast<uint2*>(target), uint2{words[0], words[1]});
  } else {
#pragma unroll
    for (int i = 0; i < Pack<T, N>::size; i += 4) {
      __stwb(reinterpret_cast<uint4*>(target) + i / 4, uint4{words[i], words[i + 1], words[i + 2], words[i + 3]});
    }
  }
}
)"},
      {"has_lane",
       R"(__device__ inline bool has_lane(unsigned mask, int lane) { return (mask & 1u << lane) != 0; }
)"},
      {"hide",
       R"(// Keeps a mask in one register. As a predicate for each lane it can be more than ptxas can allocate.
__device__ inline void hide(unsigned& mask) { asm volatile("" : "+r"(mask)); }
)"},
      {"lanes_inside",
       R"(// A bit for each lane of the pack at `first` that lies from 0 up to `length`.
template <int N, typename Index>
__device__ inline unsigned lanes_inside(Index first, Index length) {
  const Index room = length - first;
  const unsigned below_end = (1u << int(room < 0 ? 0 : room < N ? room : N)) - 1;
  return first < 0 ? below_end & ~0u << int(-first) : below_end;
}
)"},
      {"lane_of",
       R"(// The lane at which the positions from `first` on reach `position`. Beyond the pack it is -1 or N.
template <int N, typename Index>
__device__ inline int lane_of(Index position, Index first) {
  return position < first ? -1 : position - N >= first ? N : int(position - first);
}
)"},
      {"load_lanes",
       R"(// One access if the pack is whole and aligned. The lanes that are not in the mask read as zero or,
// if `Ordinary`, as a number that sends no function down its slow path.
template <int N, bool Ordinary, typename T, typename Index>
__device__ inline Pack<T, N> load_lanes(const T* array, Index first, unsigned mask) {
  if (mask == (1u << N) - 1 && (first & (N - 1)) == 0) return load_pack<N>(array + first);
  if (!Ordinary && mask == 0) return {};
  hide(mask);
  T lanes[N];
#pragma unroll
  for (int lane = 0; lane < N; ++lane) {
    lanes[lane] = has_lane(mask, lane) ? array[first + lane] : T(!Ordinary ? 0 : sizeof(T) == 2 ? 0x3f80 : 1);
  }
  return pack_of<T>(lanes);
}
)"},
      {"load_shifted",
       R"(// Cuts a pack out of the two aligned ones that it lies across, if those end by `end`.
template <int N, typename T, typename Index>
__device__ inline Pack<T, N> load_shifted(const T* array, Index first, unsigned mask, long long end) {
  const int shift = first & (N - 1), bytes = shift * sizeof(T), size = Pack<T, N>::size;
  if (mask != (1u << N) - 1 || shift == 0 || first - shift + 2 * N > end) return load_lanes<N, true>(array, first, mask);
  Pack<T, N> low = load_pack<N>(array + (first - shift)), high = load_pack<N>(array + (first - shift + N));
#pragma unroll
  for (int step = size / 2; step > 0; step /= 2) {
    if ((bytes & 4 * step) == 0) continue;
#pragma unroll
    for (int i = 0; i < size; ++i) low.words[i] = (i + step < size ? low : high).words[(i + step) % size];
#pragma unroll
    for (int i = 0; i < step; ++i) high.words[i] = high.words[i + step];
  }
#pragma unroll
  for (int i = 0; i < size && sizeof(T) < 4; ++i) {
    const unsigned next = (i + 1 < size ? low : high).words[(i + 1) % size];
    low.words[i] = __byte_perm(low.words[i], next, 0x3210 + 0x1111 * (bytes & 3));
  }
  return low;
}
)"},
      {"store_lanes", R"(template <int N, typename T, typename Index>
__device__ inline void store_lanes(T* array, Index first, const Pack<T, N>& pack, unsigned mask) {
  if (mask == (1u << N) - 1 && (first & (N - 1)) == 0) return store_pack(array + first, pack);
  hide(mask);
#pragma unroll
  for (int lane = 0; lane < N; ++lane) {
    if (has_lane(mask, lane)) array[first + lane] = pack[lane];
  }
}
)"},
  };
}

}  // namespace fusewright::detail::cuda
