#pragma once

// Reverse-mode differentiation from graph to graph. Results can be differentiated again.

#include <fusewright/detail/signature.h>
#include <fusewright/detail/tree.h>
#include <fusewright/value.h>

#include <functional>
#include <utility>
#include <vector>

namespace fusewright {

/// The gradient of `sum(output)` for each of `inputs`. An input that is not used gets zeros.
std::vector<Value> gradients(const Value& output, const std::vector<Value>& inputs);
/// The same for `sum(output * cotangent)`, with the cotangent held constant.
std::vector<Value> gradients(const Value& output, const std::vector<Value>& inputs,
                             const Value& cotangent);
/// The same for several outputs, each with its cotangent.
std::vector<Value> gradients(const std::vector<Value>& outputs, const std::vector<Value>& inputs,
                             const std::vector<Value>& cotangents);

/// `x`, as a constant for differentiation.
Value stop_gradient(const Value& x);

/// Returns one gradient for each input, or `Value()` where there is none.
using VjpRule = std::function<std::vector<Value>(const std::vector<Value>& inputs,
                                                 const Value& output, const Value& cotangent)>;

struct CustomVjpOptions {
  /// Promises that each element of the output depends only on the same element of the broadcast
  /// inputs. The rule may then return gradients of the output's shape, and an untaken branch of
  /// `where` contributes exactly zero through it.
  bool elementwise = false;
};

namespace detail {

struct Differentiated {
  Value output;
  std::vector<Value> gradients;
};

/// Gives each argument its own identity, so that one value passed twice has two gradients.
std::vector<Value> distinguish(const std::vector<Value>& arguments);
Differentiated differentiate(const FlatFunction<Value>& f, Flat<Value> arguments,
                             const std::vector<int>& positions);
Value call_with_rule(const FlatFunction<Value>& forward, Flat<Value> arguments, const VjpRule& rule,
                     CustomVjpOptions options);

/// A function of the same parameters as `f` that hands `f` and its flattened arguments to `body`.
template <typename... Args, typename Body>
auto transform(std::function<Value(Args...)> f, const Body& body) {
  return std::function([flat = flat_function<Value>(std::move(f)), body](Args... arguments) {
    return body(flat, Flat<Value>::of(std::tie(arguments...)));
  });
}

}  // namespace detail

/// A function that returns `f`'s value and its gradients for the arguments at `positions`.
/// Positions count values: each one inside a vector, a tuple or a struct has its own. To count
/// parameters, see `transforms.h`.
template <detail::HasFixedSignature F>
auto value_and_grad(F f, std::initializer_list<int> positions) {
  return detail::transform(detail::to_traced(std::move(f)), [listed = std::vector<int>(positions)](
                                                                const auto& flat, auto arguments) {
    auto [output, found] = detail::differentiate(flat, std::move(arguments), listed);
    return std::tuple{output, found};
  });
}

/// The same for one argument.
template <detail::HasFixedSignature F>
auto value_and_grad(F f, int position = 0) {
  return detail::transform(
      detail::to_traced(std::move(f)), [position](const auto& flat, auto arguments) {
        auto [output, found] = detail::differentiate(flat, std::move(arguments), {position});
        return std::tuple{output, found.front()};
      });
}

/// A function that returns the gradients of the sum of `f` for the arguments at `positions`.
template <detail::HasFixedSignature F>
auto grad(F f, std::initializer_list<int> positions) {
  return detail::transform(detail::to_traced(std::move(f)), [listed = std::vector<int>(positions)](
                                                                const auto& flat, auto arguments) {
    return detail::differentiate(flat, std::move(arguments), listed).gradients;
  });
}

/// The same for one argument.
template <detail::HasFixedSignature F>
auto grad(F f, int position = 0) {
  return detail::transform(
      detail::to_traced(std::move(f)), [position](const auto& flat, auto arguments) {
        return detail::differentiate(flat, std::move(arguments), {position}).gradients.front();
      });
}

/// Inside a trace: `f(arguments...)`, and a function from its cotangents to every argument's
/// gradient.
template <typename F, std::convertible_to<Value>... Args>
auto vjp(F f, const Args&... arguments) {
  static_assert(std::invocable<F&, std::conditional_t<true, Value, Args>...>,
                "a traced function takes fw::Value for each tensor and each number");
  const std::vector<Value> inputs = detail::distinguish({Value(arguments)...});
  auto result =
      std::apply(f, detail::Flat<Value>{inputs, {}}.arrange<std::array<Value, sizeof...(Args)>>());
  using Result = decltype(result);
  std::function<std::vector<Value>(const Result&)> backward =
      [inputs, outputs = detail::Flat<Value>::of(result).leaves](const Result& cotangents) {
        return gradients(outputs, inputs, detail::Flat<Value>::of(cotangents).leaves);
      };
  return std::pair{std::move(result), std::move(backward)};
}

/// `forward`, with `backward` as its derivative.
template <detail::HasFixedSignature F>
auto custom_vjp(F forward, VjpRule backward, CustomVjpOptions options = {}) {
  return detail::transform(detail::to_traced(std::move(forward)),
                           [rule = std::move(backward), options](const auto& flat, auto arguments) {
                             return detail::call_with_rule(flat, std::move(arguments), rule,
                                                           options);
                           });
}

}  // namespace fusewright
