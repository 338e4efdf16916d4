#pragma once

#include <fusewright/dtype.h>
#include <fusewright/error.h>

#include <bit>
#include <cstdint>

namespace fusewright::detail {

/// One element of a dtype that is known from context. Floats of every width are held as the
/// double of the same value, and integers and bools as an int64.
struct Scalar {
  std::int64_t bits = 0;

  static Scalar from_real(double value) { return {std::bit_cast<std::int64_t>(value)}; }
  double real() const { return std::bit_cast<double>(bits); }
  friend bool operator==(Scalar, Scalar) = default;
};

struct TypedScalar {
  DType dtype = f64;
  Scalar value;
};

template <Number T>
TypedScalar number_of(T number) {
  if constexpr (std::floating_point<T>) {
    return {f64, Scalar::from_real(static_cast<double>(number))};
  } else {
    if constexpr (std::is_unsigned_v<T> && sizeof(T) == 8) {
      if (number >> 63 != 0) throw Error("an unsigned number does not fit i64");
    }
    return {std::same_as<T, bool> ? bool_ : i64, Scalar{static_cast<std::int64_t>(number)}};
  }
}

}  // namespace fusewright::detail
