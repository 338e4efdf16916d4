#pragma once

#include <fusewright/detail/compiled.h>
#include <fusewright/detail/place.h>
#include <fusewright/detail/signature.h>
#include <fusewright/detail/tree.h>
#include <fusewright/inspect.h>
#include <fusewright/options.h>
#include <fusewright/tensor.h>
#include <fusewright/value.h>

#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

namespace fusewright {

/// The second half of `Function::vjp`: maps cotangents, arranged as the results are, to one
/// gradient for each argument. An argument that is not floating-point gets zeros.
template <typename Result>
class Backward {
 public:
  explicit Backward(detail::FlatBackward flat) : flat_(std::move(flat)) {}

  /// Throws if a tensor that was saved has been written since.
  std::vector<Tensor> operator()(const Result& cotangents) const {
    return flat_(detail::Flat<Tensor>::of(cotangents).leaves);
  }

 private:
  detail::FlatBackward flat_;
};

template <typename Signature>
class Function;

/// A compiled function, such as `Function<Tensor(Tensor, Tensor)>`. It traces and compiles for the
/// dtypes, shapes and strides of its first call. When a size changes, it does so once more, for any
/// value of that size. A number may stand for any `Tensor` parameter. Calls are thread-safe, and
/// copies share what has been compiled.
template <typename Result, typename... Args>
class Function<Result(Args...)> {
  using TracedResult = detail::Rebind<Result, Value>;
  using Traced = std::function<TracedResult(detail::Rebind<Args, Value>...)>;

 public:
  /// No function. Calling it throws.
  Function() = default;
  explicit Function(Traced traced, const JitOptions& options = {},
                    detail::Place place = detail::Place::here())
      : compiled_(detail::traced_at(place, detail::flat_function<Value>(std::move(traced))),
                  options) {}

  Result operator()(detail::Passed<Args>... arguments) const {
    return compiled_.call(detail::Arguments(arguments...)).template arrange<Result>();
  }

  /// Inside another trace: adds this function's operations to it.
  template <typename... Given>
    requires(sizeof...(Given) == sizeof...(Args) && (detail::HoldsValues<Given> || ...))
  TracedResult operator()(const Given&... arguments) const {
    const std::tuple<detail::Rebind<Args, Value>...> values(arguments...);
    return compiled_.inline_call(detail::Flat<Value>::of(values)).template arrange<TracedResult>();
  }

  /// Writes the results into `outputs`, which may be strided and may overlap the arguments.
  void into(const std::vector<Tensor>& outputs, detail::Passed<Args>... arguments) const {
    compiled_.call_into(outputs, detail::Arguments(arguments...));
  }
  void into(std::initializer_list<Tensor> outputs, detail::Passed<Args>... arguments) const {
    compiled_.call_into(outputs, detail::Arguments(arguments...));
  }

  /// Runs forward now, and returns the results with a function that runs backward later.
  std::pair<Result, Backward<Result>> vjp(detail::Passed<Args>... arguments) const {
    auto [results, backward] = compiled_.vjp(detail::Arguments(arguments...));
    return {std::move(results).template arrange<Result>(), Backward<Result>(std::move(backward))};
  }

  /// Compiles ahead: `compile({{"p", f32, {"N", 3}}}, device)`. No call that fits then traces or
  /// compiles, whatever its strides. Throws if the function needs the value of a named size.
  void compile(std::initializer_list<ArgumentSpec> arguments, Device device = Device::cpu()) const {
    compile_for(arguments, device);
  }
  void compile(const std::vector<TensorSpec>& arguments, Device device = Device::cpu()) const {
    compile_for({arguments.begin(), arguments.end()}, device);
  }

  /// Both describe a first call with these arguments.
  Explanation explain(detail::Passed<Args>... arguments) const {
    return compiled_.explain(detail::Arguments(arguments...));
  }

  /// Takes an `Emit`, or one with an architecture: `dump({Emit::ptx, "sm_75"}, x)`.
  std::string dump(const DumpOptions& what, detail::Passed<Args>... arguments) const {
    return compiled_.dump(what, detail::Arguments(arguments...));
  }

 private:
  void compile_for(const std::vector<ArgumentSpec>& arguments, Device device) const {
    compiled_.compile(arguments,
                      detail::as_parameters<Args...>(std::vector<Tensor>(arguments.size())).lengths,
                      device);
  }

  detail::Compiled compiled_;
};

namespace detail {

template <typename Result, typename... Args>
auto with_result(std::function<Result(Args...)> f) {
  if constexpr (std::is_void_v<Result>) {
    return std::function([f = std::move(f)](Args... arguments) {
      f(std::move(arguments)...);
      return std::tuple{};
    });
  } else {
    return f;
  }
}

template <typename Signature>
struct FunctionFor;

template <typename Result, typename... Args>
struct FunctionFor<Result(Args...)> {
  using Type = Function<Rebind<Result, Tensor>(Rebind<Args, Tensor>...)>;
};

}  // namespace detail

/// Compiles a function that takes and returns `Value`s, or tuples, vectors and structs of them.
/// Returning nothing counts as returning an empty tuple.
template <detail::HasFixedSignature F>
auto jit(F f, const JitOptions& options = {}, detail::Place place = detail::Place::here()) {
  auto traced = detail::with_result(detail::to_traced(std::move(f)));
  return typename detail::FunctionFor<detail::SignatureOf<decltype(traced)>>::Type(
      std::move(traced), options, place);
}

}  // namespace fusewright
