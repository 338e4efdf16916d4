#pragma once

#include "ptx.h"

namespace simulator {

/// The low bits of a register, extended to 64 as the type asks.
inline std::uint64_t extend(std::uint64_t value, Type type) {
  const int unused = 64 - type.bits;
  return type.kind == 's'
             ? static_cast<std::uint64_t>(static_cast<std::int64_t>(value << unused) >> unused)
             : (value << unused) >> unused;
}

double from_half(std::uint64_t bits);
std::uint64_t to_half(double value);

/// The result of an instruction that touches only registers. Approximate instructions are computed
/// accurately, so their error on a real GPU does not show.
std::uint64_t calculate(const Instruction& instruction, const std::uint64_t* sources, bool& carry);

}  // namespace simulator
