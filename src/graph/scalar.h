#pragma once

// Single elements: conversion between dtypes, to and from memory, and to text.

#include <fusewright/detail/scalar.h>

#include <cstdint>
#include <string>

namespace fusewright::detail {

constexpr bool is_half(DType dtype) { return dtype == f16 || dtype == bf16; }

struct IntegerRange {
  std::int64_t lowest;
  std::int64_t highest;
};
IntegerRange range_of(DType dtype);

/// As `cast`: floats round to nearest even, integers wrap, and a float saturates to an integer.
Scalar convert(Scalar value, DType from, DType to);
inline Scalar scalar_of(double value, DType dtype) {
  return convert(Scalar::from_real(value), f64, dtype);
}

/// The element's bit pattern in memory, zero-extended.
std::uint64_t to_bits(Scalar value, DType dtype);
/// The address need not be aligned.
Scalar load_scalar(const void* address, DType dtype);
void store_scalar(void* address, Scalar value, DType dtype);

/// The shortest text that reads back exactly, in Python's spelling and whatever the locale.
std::string scalar_string(Scalar value, DType dtype);

}  // namespace fusewright::detail
