#include "graph/scalar.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>

namespace fusewright::detail {
namespace {

static_assert(std::endian::native == std::endian::little,
              "elements are loaded as the low bytes of a word");

constexpr double infinity = std::numeric_limits<double>::infinity();

struct HalfFormat {
  int fraction_bits;
  int min_exponent;
  double largest;
};
constexpr HalfFormat f16_format{10, -14, 65504.0};
constexpr HalfFormat bf16_format{7, -126, 0x1.fep127};

double round_to(HalfFormat format, double value) {
  if (!std::isfinite(value) || value == 0) return value;
  const int last_place = std::max(std::ilogb(value), format.min_exponent) - format.fraction_bits;
  const double rounded = std::ldexp(std::nearbyint(std::ldexp(value, -last_place)), last_place);
  return std::abs(rounded) > format.largest ? std::copysign(infinity, value) : rounded;
}

double round_to(DType dtype, double value) {
  if (dtype == f64) return value;
  if (dtype == f32) return static_cast<float>(value);
  return round_to(dtype == f16 ? f16_format : bf16_format, value);
}

std::int64_t wrap(std::int64_t value, DType dtype) {
  if (dtype == u8) return value & 0xff;
  const auto unused_bits = 64 - 8 * size_of(dtype);
  return (value << unused_bits) >> unused_bits;
}

std::int64_t saturate(double value, DType dtype) {
  const auto [lowest, highest] = range_of(dtype);
  if (std::isnan(value)) return 0;
  if (value <= static_cast<double>(lowest)) return lowest;
  if (value >= static_cast<double>(highest)) return highest;
  return static_cast<std::int64_t>(value);
}

std::uint64_t encode_f16(double value) {
  const std::uint64_t sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isnan(value)) return sign | 0x7e00;
  if (std::isinf(value)) return sign | 0x7c00;
  if (value == 0) return sign;
  const int exponent = std::max(std::ilogb(value), -14);
  // A normal number's leading bit carries into the exponent field.
  return sign |
         (((exponent + 14) << 10) + static_cast<int>(std::ldexp(std::abs(value), 10 - exponent)));
}

double decode_f16(std::uint64_t bits) {
  const int exponent = static_cast<int>(bits >> 10) & 0x1f;
  const int fraction = static_cast<int>(bits) & 0x3ff;
  double magnitude =
      exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 0x1f)
    magnitude = fraction == 0 ? infinity : std::numeric_limits<double>::quiet_NaN();
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

std::string half_string(double value, DType dtype) {
  for (int digits = 1;; ++digits) {
    const std::string text = fmt::format("{:.{}g}", value, digits);
    double parsed = 0;
    std::from_chars(text.data(), text.data() + text.size(), parsed);
    if (round_to(dtype, parsed) == value) return fmt::format("{}", parsed);
  }
}

}  // namespace

IntegerRange range_of(DType dtype) {
  if (dtype == bool_) return {0, 1};
  if (dtype == u8) return {0, 255};
  const std::int64_t highest =
      std::numeric_limits<std::int64_t>::max() >> (64 - 8 * size_of(dtype));
  return {-highest - 1, highest};
}

Scalar convert(Scalar value, DType from, DType to) {
  if (is_floating(from)) {
    if (is_floating(to)) return Scalar::from_real(round_to(to, value.real()));
    return {to == bool_ ? static_cast<std::int64_t>(value.real() != 0)
                        : saturate(value.real(), to)};
  }
  // Going through a double would round twice.
  if (to == f32) return Scalar::from_real(static_cast<float>(value.bits));
  if (is_floating(to)) return Scalar::from_real(round_to(to, static_cast<double>(value.bits)));
  return {to == bool_ ? static_cast<std::int64_t>(value.bits != 0) : wrap(value.bits, to)};
}

std::uint64_t to_bits(Scalar value, DType dtype) {
  if (dtype == f16) return encode_f16(value.real());
  if (dtype == f32 || dtype == bf16) {
    return std::bit_cast<std::uint32_t>(static_cast<float>(value.real())) >>
           (dtype == bf16 ? 16 : 0);
  }
  return static_cast<std::uint64_t>(value.bits) & (~std::uint64_t{0} >> (64 - 8 * size_of(dtype)));
}

Scalar load_scalar(const void* address, DType dtype) {
  std::int64_t bits = 0;
  std::memcpy(&bits, address, size_of(dtype));
  if (dtype == f16) return Scalar::from_real(decode_f16(bits));
  if (dtype == f32 || dtype == bf16) {
    return Scalar::from_real(
        std::bit_cast<float>(static_cast<std::uint32_t>(bits << (dtype == bf16 ? 16 : 0))));
  }
  return dtype == f64 ? Scalar{bits} : convert({bits}, i64, dtype);
}

void store_scalar(void* address, Scalar value, DType dtype) {
  const std::uint64_t bits = to_bits(value, dtype);
  std::memcpy(address, &bits, size_of(dtype));
}

std::string scalar_string(Scalar value, DType dtype) {
  if (dtype == bool_) return value.bits != 0 ? "True" : "False";
  if (!is_floating(dtype)) return std::to_string(value.bits);
  const double real = value.real();
  if (std::isnan(real)) return "nan";
  std::string text = fmt::format("{}", real);
  if (dtype == f32) text = fmt::format("{}", static_cast<float>(real));
  if (is_half(dtype)) text = half_string(real, dtype);
  return text.find_first_of(".ei") == std::string::npos ? text + ".0" : text;
}

}  // namespace fusewright::detail
