#include "codegen/cuda/precision.h"

#include <algorithm>

namespace fusewright::detail::cuda {
namespace {

/// Whether a `where` is `x <= 0 ? other : x` or `x > 0 ? x : other`, and `position` is that of x.
bool never_takes_zero(const Phase& phase, const Instruction& where, int position) {
  const auto at = [&](int value) -> const Instruction& { return phase.instructions[value]; };
  const Instruction& test = at(where.operands.front());
  if (test.op != (position == 1 ? Op::gt : Op::le)) return false;
  const Instruction& limit = at(test.operands.back());
  int x = test.operands.front();
  if (at(x).op == Op::cast && is_half(at(at(x).operands.front()).dtype)) x = at(x).operands.front();
  return x == where.operands[position] && limit.op == Op::constant && limit.constant.bits == 0;
}

}  // namespace

std::vector<bool> values_that_fit_bf16(const Phase& phase) {
  constexpr std::array choosers{Op::cast, Op::neg, Op::abs, Op::maximum, Op::minimum, Op::copysign};
  std::vector<bool> fits;
  for (const Instruction& self : phase.instructions) {
    const bool only_chooses = std::ranges::count(choosers, self.op) > 0 &&
                              std::ranges::all_of(self.operands, [&](int x) { return fits[x]; });
    const bool is_round =
        self.op == Op::constant && (to_bits(self.constant, self.dtype) & 0xffff) == 0;
    fits.push_back(self.dtype == bf16 || (self.dtype == f32 && (only_chooses || is_round)));
  }
  return fits;
}

std::vector<bool> rough_quotients(const Phase& phase, const std::vector<bool>& fits_bf16) {
  std::vector<bool> is_rough;
  for (const Instruction& self : phase.instructions) {
    is_rough.push_back(self.op == Op::div &&
                       std::ranges::all_of(self.operands, [&](int x) { return fits_bf16[x]; }));
    if (self.op == Op::cast && self.dtype == bf16) continue;
    for (const int operand : self.operands) is_rough[operand] = false;
  }
  for (const int value : phase.results()) is_rough[value] = false;
  return is_rough;
}

std::vector<bool> values_with_signed_zeros(const Phase& phase) {
  // The sign of a zero operand can change at most that of a zero result.
  constexpr std::array passes_on{Op::cast, Op::neg,     Op::add,     Op::sub,
                                 Op::mul,  Op::maximum, Op::minimum, Op::where};
  std::vector<bool> shows(phase.instructions.size());
  for (const int value : phase.results()) shows[value] = true;
  for (auto value = std::ssize(shows) - 1; value >= 0; --value) {
    const Instruction& self = phase.instructions[value];
    if (is_comparison(self.op) || self.op == Op::abs || self.op == Op::exp ||
        (!shows[value] && std::ranges::count(passes_on, self.op) > 0))
      continue;
    for (int position = 0; position < std::ssize(self.operands); ++position) {
      if (self.op != Op::where || position == 0 || !never_takes_zero(phase, self, position))
        shows[self.operands[position]] = true;
    }
  }
  return shows;
}

}  // namespace fusewright::detail::cuda
