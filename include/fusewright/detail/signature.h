#pragma once

#include <functional>
#include <type_traits>

namespace fusewright::detail {

template <typename Wrapper>
struct PlainSignature;

template <typename Result, typename... Args>
struct PlainSignature<std::function<Result(Args...)>> {
  using Type = std::decay_t<Result>(std::decay_t<Args>...);
};

/// A callable whose parameter types can be read off: write `Value x`, not `auto x`.
template <typename F>
concept HasFixedSignature = requires(F f) { std::function{f}; };

/// The signature of `F`, without references and `const`.
template <HasFixedSignature F>
using SignatureOf = typename PlainSignature<decltype(std::function{std::declval<F>()})>::Type;

template <HasFixedSignature F>
std::function<SignatureOf<F>> to_function(F f) {
  return f;
}

}  // namespace fusewright::detail
