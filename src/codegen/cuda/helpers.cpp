#include "codegen/cuda/helpers.h"

#include <algorithm>
#include <array>

#include "graph/primitives.h"

namespace fusewright::detail::cuda {
namespace {

struct Helper {
  std::string_view name;
  std::string_view source;
};

// A helper calls only those above it.
constexpr auto helpers = std::to_array<Helper>({
    {"Pack", R"(// Neighbouring elements that move in one aligned access.
template <typename T, int N>
struct alignas(sizeof(T) * N) Pack {
  T at[N];
};
)"},
    {"load_pack", R"(template <int N, typename T>
__device__ inline Pack<T, N> load_pack(const T* source, int count = N) {
  if (count == N) {
    // NVRTC splits a load of single bytes, but not one of whole words.
    if constexpr (sizeof(T) == 1 && N >= 4) {
      const auto words = load_pack<N / 4>(reinterpret_cast<const unsigned*>(source));
      Pack<T, N> bytes;
#pragma unroll
      for (int lane = 0; lane < N; ++lane) bytes.at[lane] = T(words.at[lane / 4] >> lane % 4 * 8);
      return bytes;
    }
    return *reinterpret_cast<const Pack<T, N>*>(source);
  }
  Pack<T, N> pack = {};
#pragma unroll
  for (int lane = 0; lane < N; ++lane) {
    if (lane < count) pack.at[lane] = source[lane];
  }
  return pack;
}
)"},
    {"store_pack", R"(template <int N, typename T>
__device__ inline void store_pack(T* target, Pack<T, N> pack, int count = N) {
  if (count == N) {
    if constexpr (sizeof(pack) == 16) {
      // NVRTC sometimes splits a plain assignment into its elements.
      uint4 words;
      memcpy(&words, &pack, sizeof(pack));
      __stwb(reinterpret_cast<uint4*>(target), words);
    } else {
      *reinterpret_cast<Pack<T, N>*>(target) = pack;
    }
    return;
  }
#pragma unroll
  for (int lane = 0; lane < N; ++lane) {
    if (lane < count) target[lane] = pack.at[lane];
  }
}
)"},
    {"from_f16", R"(__device__ inline float from_f16(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
)"},
    {"to_f16", R"(__device__ inline unsigned short to_f16(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
)"},
    {"from_bf16",
     R"(__device__ inline float from_bf16(unsigned short bits) { return __uint_as_float(unsigned(bits) << 16); }
)"},
    {"to_bf16", R"(__device__ inline unsigned short to_bf16(float value) {
#if __CUDA_ARCH__ >= 800
  unsigned short bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  const unsigned bits = __float_as_uint(value);
  return value != value ? (bits >> 16) | 0x40 : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
#endif
}
)"},
    {"round_to_odd", R"(// A float that rounds to half precision as the double would.
__device__ inline float round_to_odd(double value) {
  const float truncated = __double2float_rz(value);
  return __uint_as_float(__float_as_uint(truncated) | (truncated != value));
}
)"},
    {"saturate_to", R"(template <typename T, typename Real>
__device__ inline T saturate_to(Real value, T lowest, T highest) {
  return value != value ? T(0) : value <= Real(lowest) ? lowest : value >= Real(highest) ? highest : T(value);
}
)"},
    {"maximum", R"(template <typename T>
__device__ inline T maximum(T a, T b) { return a > b || a != a ? a : b; }
)"},
    {"minimum", R"(template <typename T>
__device__ inline T minimum(T a, T b) { return a < b || a != a ? a : b; }
)"},
    {"integer_quotient", R"(template <typename T>
__device__ inline T integer_quotient(T a, T b) { return b == 0 ? T(0) : b + 0ll == -1 ? T(0ull - a) : T(a / b); }
)"},
    {"integer_fmod", R"(template <typename T>
__device__ inline T integer_fmod(T a, T b) { return b == 0 || b + 0ll == -1 ? T(0) : T(a % b); }
)"},
    {"integer_pow", R"(template <typename T>
__device__ inline T integer_pow(T base, T exponent) {
  if (exponent + 0ll < 0 && base != 1 && base + 0ll != -1) return 0;
  unsigned long long result = 1, square = base;
  for (unsigned long long bits = exponent; bits != 0; bits >>= 1, square *= square) {
    if (bits & 1) result *= square;
  }
  return T(result);
}
)"},
    {"random_bits", R"(// SplitMix64.
__device__ inline long long random_bits(unsigned long long key, unsigned long long position) {
  unsigned long long state = key + (position + 1) * 0x9e3779b97f4a7c15;
  state = (state ^ (state >> 30)) * 0xbf58476d1ce4e5b9;
  state = (state ^ (state >> 27)) * 0x94d049bb133111eb;
  return state ^ (state >> 31);
}
)"},
    {"wrap_index",
     R"(// Gives -1 for an index that is not wanted or not in range, and records the first of the latter.
__device__ inline long long wrap_index(long long index, bool wanted, long long lowest, long long size,
                                       long long code, long long* fault) {
  if (!wanted) return -1;
  if (index >= lowest && index < size) return index < 0 ? index + size : index;
  if (atomicCAS(reinterpret_cast<unsigned long long*>(fault), 0, code) == 0) {
    fault[1] = index;
    fault[2] = size;
  }
  return -1;
}
)"},
    {"row_reduce",
     R"(// Joins the values of a row's Threads threads, in each of them. All threads of the block must call it.
template <int Threads, typename T, typename Join>
__device__ inline T row_reduce(T value, Join join) {
#pragma unroll
  for (int distance = (Threads < 32 ? Threads : 32) / 2; distance > 0; distance /= 2) {
    value = join(value, T(__shfl_xor_sync(0xffffffff, value, distance)));
  }
  if constexpr (Threads > 32) {
    __shared__ T of_warp[Threads / 32];
    __syncthreads();
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
    __syncthreads();
    value = of_warp[0];
    for (int warp = 1; warp < Threads / 32; ++warp) value = join(value, of_warp[warp]);
  }
  return value;
}
)"},
    {"row_scan",
     R"(// Joins `carry` with the values of a row's threads up to this one, and then moves it past them all.
template <int Threads, typename T, typename Join>
__device__ inline T row_scan(T value, T& carry, Join join) {
  T total = value;
#pragma unroll
  for (int distance = 1; distance < (Threads < 32 ? Threads : 32); distance *= 2) {
    const T other = T(__shfl_xor_sync(0xffffffff, total, distance));
    if (threadIdx.x & distance) value = join(other, value);
    total = join(total, other);
  }
  T before = carry;
  if constexpr (Threads > 32) {
    __shared__ T of_warp[Threads / 32];
    __syncthreads();
    if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = total;
    __syncthreads();
    for (int warp = 0; warp < Threads / 32; ++warp) {
      if (warp == threadIdx.x / 32) before = carry;
      carry = join(carry, of_warp[warp]);
    }
  } else {
    carry = join(carry, total);
  }
  return join(before, value);
}
)"},
});

constexpr std::string_view reserved_words =
    " alignas alignof and and_eq asm assert atomicCAS auto bitand bitor blockDim blockIdx bool "
    "break case "
    "catch"
    " char char16_t char32_t char8_t class co_await co_return co_yield compl concept const "
    "const_cast"
    " consteval constexpr constinit continue decltype default defined delete do double "
    "dynamic_cast else enum"
    " explicit export extern fabs fabsf false float for friend goto gridDim if inline int linux "
    " long memcpy mutable"
    " namespace new noexcept not not_eq nullptr offsetof operator or or_eq private protected "
    "public register"
    " reinterpret_cast requires restrict return rint rintf short signed sizeof static "
    "static_assert static_cast"
    " struct switch template this threadIdx thread_local throw true try typedef typeid typename "
    "typeof union"
    " uint4 unix unsigned using va_arg va_copy va_end va_start virtual void volatile warpSize "
    "wchar_t "
    "while xor xor_eq ";

bool is_reserved(const std::string& name) {
  for (int op = 0; op < op_count; ++op) {
    const Primitive& info = primitive(static_cast<Op>(op));
    if (info.kind == Kind::elementwise &&
        (name == info.name || name == std::string(info.name) + "f"))
      return true;
  }
  const bool looks_like_macro =
      name.size() > 3 && std::ranges::none_of(name, [](char c) { return c >= 'a' && c <= 'z'; });
  return looks_like_macro || name.starts_with("cuda") ||
         reserved_words.find(" " + name + " ") != std::string_view::npos ||
         std::ranges::find(helpers, name, &Helper::name) != helpers.end();
}

bool calls(std::string_view code, std::string_view name) {
  return code.find(std::string(name) + "(") != std::string_view::npos ||
         code.find(std::string(name) + "<") != std::string_view::npos;
}

}  // namespace

std::string helpers_used_by(std::string_view code) {
  std::string text;
  for (auto helper = helpers.rbegin(); helper != helpers.rend(); ++helper) {
    if (calls(code, helper->name) || calls(text, helper->name))
      text.insert(0, std::string(helper->source) + "\n");
  }
  return text;
}

std::string safe_identifier(const std::string& name) {
  if (name.starts_with('_')) return "arg" + name;
  return is_reserved(name) ? name + "_" : name;
}

}  // namespace fusewright::detail::cuda
