#pragma once

// The fields of a plain struct, which C++20 can reach only through structured bindings.

#include <fusewright/value.h>

#include <cstddef>
#include <tuple>
#include <type_traits>

namespace fusewright::detail {

template <typename T>
concept TupleLike = requires { std::tuple_size<T>::value; };

/// It has public fields, and no constructor or base.
template <typename T>
concept PlainStruct = std::is_class_v<T> && std::is_aggregate_v<T> && !TupleLike<T> &&
                      !std::is_convertible_v<T, Value>;

struct AnyField {
  template <typename T>
  operator T() const;
};

template <typename T, typename... Known>
constexpr std::size_t field_count() {
  if constexpr (requires { T{Known{}..., AnyField{}}; }) {
    return field_count<T, Known..., AnyField>();
  } else {
    return sizeof...(Known);
  }
}

/// A tuple of references.
template <typename T>
auto fields_of(T& whole) {
  constexpr std::size_t count = field_count<std::remove_const_t<T>>();
  static_assert(count <= 12,
                "a struct may have at most 12 fields; put some in a struct of their own");
  // clang-format off
  if constexpr (count == 1) { auto& [a] = whole; return std::tie(a); }
  else if constexpr (count == 2) { auto& [a, b] = whole; return std::tie(a, b); }
  else if constexpr (count == 3) { auto& [a, b, c] = whole; return std::tie(a, b, c); }
  else if constexpr (count == 4) { auto& [a, b, c, d] = whole; return std::tie(a, b, c, d); }
  else if constexpr (count == 5) { auto& [a, b, c, d, e] = whole; return std::tie(a, b, c, d, e); }
  else if constexpr (count == 6) { auto& [a, b, c, d, e, f] = whole; return std::tie(a, b, c, d, e, f); }
  else if constexpr (count == 7) { auto& [a, b, c, d, e, f, g] = whole; return std::tie(a, b, c, d, e, f, g); }
  else if constexpr (count == 8) { auto& [a, b, c, d, e, f, g, h] = whole; return std::tie(a, b, c, d, e, f, g, h); }
  else if constexpr (count == 9) { auto& [a, b, c, d, e, f, g, h, i] = whole; return std::tie(a, b, c, d, e, f, g, h, i); }
  else if constexpr (count == 10) { auto& [a, b, c, d, e, f, g, h, i, j] = whole; return std::tie(a, b, c, d, e, f, g, h, i, j); }
  else if constexpr (count == 11) { auto& [a, b, c, d, e, f, g, h, i, j, k] = whole; return std::tie(a, b, c, d, e, f, g, h, i, j, k); }
  else if constexpr (count == 12) { auto& [a, b, c, d, e, f, g, h, i, j, k, l] = whole; return std::tie(a, b, c, d, e, f, g, h, i, j, k, l); }
  else { return std::tuple<>(); }
  // clang-format on
}

template <typename Tuple>
struct Decayed;
template <typename... Ts>
struct Decayed<std::tuple<Ts...>> {
  using Type = std::tuple<std::decay_t<Ts>...>;
};

/// A tuple of their types.
template <typename T>
using FieldsOf = typename Decayed<decltype(fields_of(std::declval<T&>()))>::Type;

}  // namespace fusewright::detail
