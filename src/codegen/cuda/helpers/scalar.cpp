// Conversions, and the primitives that C lacks or leaves undefined.

#include "codegen/cuda/helpers/helpers.h"

namespace fusewright::detail::cuda {

std::vector<Helper> scalar_helpers() {
  return {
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
       R"(__device__ inline float from_bf16(unsigned bits) { return __uint_as_float(bits << 16); }
)"},
      {"bits_of_bf16",
       R"(__device__ inline unsigned bits_of_bf16(float value) { return __float_as_uint(value) >> 16; }
)"},
      {"two_bf16",
       R"(// Rounds both, into the halves of a word. A GPU is slower at rounding one alone.
__device__ inline unsigned two_bf16(float high, float low) {
#if __CUDA_ARCH__ >= 800
  unsigned bits;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  return bits;
#else
  const auto rounded = [](float value) {
    const unsigned bits = __float_as_uint(value);
    return value != value ? 0x7fffu : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
  };
  return rounded(high) << 16 | rounded(low);
#endif
}
)"},
      {"round_to_bf16",
       R"(__device__ inline float round_to_bf16(float value) { return __uint_as_float(two_bf16(value, 0)); }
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
      {"capped", R"(// A length, for comparing with positions that are small.
__device__ inline int capped(long long length) { return length < 1 << 30 ? length : 1 << 30; }
)"},
      {"divided", R"(// a / b, where `reciprocal` is (2^64 - 1) / b.
__device__ inline long long divided(unsigned long long a, unsigned long long b, unsigned long long reciprocal) {
  const unsigned long long estimate = __umul64hi(a, reciprocal);
  return estimate + (a - estimate * b >= b);
}
)"},
  };
}

}  // namespace fusewright::detail::cuda
