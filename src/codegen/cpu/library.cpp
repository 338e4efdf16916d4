#include "codegen/cpu/library.h"

#include <dlfcn.h>
#include <sleef.h>

#include <algorithm>
#include <limits>

#include "codegen/build_id.h"
#include "graph/index_fault.h"
#include "process/fail.h"
#include "process/interrupt.h"

namespace fusewright::detail::cpu {
namespace {

constexpr double everywhere = std::numeric_limits<double>::infinity();

/// The magnitude, of the operand or of fmod's quotient, up to which SLEEF keeps its error bound.
double sleef_limit(Op op) {
  if (op == Op::sinh || op == Op::cosh || op == Op::exp || op == Op::expm1) return 709;
  if (op == Op::asinh || op == Op::acosh || op == Op::log1p || op == Op::fmod) return 1e150;
  if (op == Op::erfc) return 26;
  return everywhere;
}

/// Looks in the library that we were linked with, even if that was loaded privately. A bundled copy
/// has a prefix on all its symbols.
void* sleef_symbol(const std::string& symbol) {
  Dl_info found{};
  if (dladdr(reinterpret_cast<void*>(&Sleef_sin_u10), &found) == 0) return nullptr;
  void* library = dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return nullptr;
  void* address = dlsym(library, ("fusewright_" + symbol).c_str());
  if (address == nullptr) address = dlsym(library, symbol.c_str());
  dlclose(library);
  return address;
}

/// The "finz" and "cinz" variants give each lane the same bits whatever its neighbours are.
std::string sleef_function(Op op, const Builder& builder, DType result) {
  const int bits = builder.register_bits(f64);
  std::string_view isa = builder.cpu().is_x86 ? "sse2" : "advsimd";
  if (bits > 128) isa = bits == 512 ? "avx512f" : "avx2";
  std::string_view accuracy = op == Op::erfc ? "u15" : "u10";
  if (op == Op::fmod) accuracy = "";
  // These are several times as quick, and 3.5 ULP of an f64 is nothing to an f32.
  constexpr std::array with_quick_variant{Op::tan,   Op::asin, Op::acos, Op::atan,
                                          Op::atan2, Op::sinh, Op::cosh};
  if (result == f32 && std::ranges::count(with_quick_variant, op) > 0) accuracy = "u35";
  return fmt::format("Sleef_{}inz_{}d{}_{}{}", isa == "sse2" ? 'c' : 'f', primitive(op).name,
                     bits / 64, accuracy, isa);
}

Vec call_f64(Op op, const std::vector<Vec>& operands, DType dtype) {
  Builder& builder = *operands.front().builder;
  const auto from_c = [&] { return builder.call(std::string(primitive(op).name), operands, true); };
  const std::string vectorised = sleef_function(op, builder, dtype);
  if (builder.cpu().stands_alone || address_of(vectorised) == nullptr) return from_c();
  const Vec fast = builder.call(vectorised, operands, false);
  if (sleef_limit(op) == everywhere) return fast;
  const Vec beyond =
      magnitude(op == Op::fmod ? operands[0] / operands[1] : operands[0]) > sleef_limit(op);
  const Variable result = builder.variable(fast);
  builder.when(~builder.any(beyond), {},
               [&] { builder.set(result, select(beyond, from_c(), fast)); });
  return builder.get(result);
}

}  // namespace

Vec call_library(Op op, const std::vector<Vec>& operands) {
  std::vector<Vec> wide = operands;
  for (Vec& operand : wide) operand = convert(operand, f64);
  const DType dtype = operands.front().dtype;
  return convert(call_f64(op, wide, dtype), dtype);
}

void* address_of(const std::string& symbol) {
  if (symbol == fault_reporter) return reinterpret_cast<void*>(&report_fault);
  if (symbol == stop_checker) return reinterpret_cast<void*>(&kernel_must_stop);
  if (symbol.starts_with("Sleef_")) return sleef_symbol(symbol);
  void* address = dlsym(RTLD_DEFAULT, symbol.c_str());
  if (address == nullptr) internal_error("the C library has no " + symbol);
  return address;
}

std::string sleef_id() { return build_id_of(reinterpret_cast<const void*>(&Sleef_sin_u10)); }

std::string sleef_version() {
  return fmt::format("{}.{}.{}", SLEEF_VERSION_MAJOR, SLEEF_VERSION_MINOR,
                     SLEEF_VERSION_PATCHLEVEL);
}

}  // namespace fusewright::detail::cpu
