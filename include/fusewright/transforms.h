#pragma once

// Batching, forward mode and Jacobians. Each makes a traced function of another, so they compose
// with each other and with `grad`. Arguments and results are values, or tuples, vectors and structs
// of them. Template arguments are the positions of parameters, and are 0 by default.

#include <fusewright/autodiff.h>
#include <fusewright/detail/transforms.h>

#include <initializer_list>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

namespace fusewright {

/// For an argument that all examples share, or a result that is the same in all.
inline constexpr std::nullopt_t unmapped = std::nullopt;

/// One axis for everything, one for each parameter or item of a returned tuple, or one for each
/// value in those.
struct MappedAxes {
  MappedAxes(int axis) : axes{axis} {}
  MappedAxes(std::nullopt_t none) : axes{none} {}
  MappedAxes(std::initializer_list<std::optional<int>> list) : axes(list) {}
  MappedAxes(std::vector<std::optional<int>> list) : axes(std::move(list)) {}

  std::vector<std::optional<int>> axes;
};

/// `f` for each position along `in_axes`, with its results stacked along `out_axes`.
template <detail::HasFixedSignature F>
auto vmap(F f, const MappedAxes& in_axes = 0, const MappedAxes& out_axes = 0,
          const std::optional<Dim>& axis_size = {}) {
  using namespace detail;
  return over_arguments(to_traced(std::move(f)), [=](const auto& traced, const auto& arguments) {
    return through_lists(traced, arguments, [&](const ListFunction& flat, const auto& results) {
      return map_over(
          flat, leaves_of(arguments), axes_of_leaves(in_axes.axes, leaf_counts(arguments), false),
          [&](std::size_t /*count*/) {
            return axes_of_leaves(out_axes.axes, leaf_counts(results), true);
          },
          axis_size);
    });
  });
}

/// Inside a trace: `f` at the tuple `primals`, and its derivative in the direction of `tangents`.
template <typename F, typename... Args>
auto jvp(F&& f, const std::tuple<Args...>& primals,
         const std::tuple<detail::Rebind<Args, Value>...>& tangents) {
  using namespace detail;
  const auto arguments = distinguished(std::tuple<Rebind<Args, Value>...>(primals));
  const auto outputs = std::apply(std::forward<F>(f), arguments);
  return std::pair{outputs,
                   arranged_as(outputs, push_forward(leaves_of(outputs), leaves_of(arguments),
                                                     leaves_of(tangents)))};
}

/// The same for a function of one value.
template <typename F>
auto jvp(F&& f, const Value& primal, const Value& tangent) {
  return jvp(std::forward<F>(f), std::tuple{primal}, std::tuple{tangent});
}

/// The same for a function of one struct.
template <typename F, detail::PlainStruct S>
auto jvp(F&& f, const S& primal, const S& tangent) {
  return jvp(std::forward<F>(f), std::tuple{primal}, std::tuple{tangent});
}

/// In place of each of `f`'s results, its derivatives, arranged as the chosen arguments are. Each
/// has the result's axes and then the argument's. This suits few inputs, and `jacrev` few outputs.
template <std::size_t First = 0, std::size_t... Rest, detail::HasFixedSignature F>
auto jacfwd(F f) {
  return detail::jacobian_of<First, Rest...>(std::move(f), true);
}

template <std::size_t First = 0, std::size_t... Rest, detail::HasFixedSignature F>
auto jacrev(F f) {
  return detail::jacobian_of<First, Rest...>(std::move(f), false);
}

template <std::size_t First = 0, std::size_t... Rest, detail::HasFixedSignature F>
auto hessian(F f) {
  return jacfwd<First, Rest...>(jacrev<First, Rest...>(std::move(f)));
}

/// Says that a function returns a pair, whose second item is passed on and not differentiated.
struct HasAux {};
inline constexpr HasAux has_aux;

/// `f`'s value, and its gradients, arranged as the chosen arguments are.
template <std::size_t First, std::size_t... Rest, detail::HasFixedSignature F>
auto value_and_grad(F f) {
  return detail::with_gradients<First, Rest...>(std::move(f),
                                                [](const Value& value) { return value; });
}

template <std::size_t First = 0, std::size_t... Rest, detail::HasFixedSignature F>
auto value_and_grad(F f, HasAux /*flag*/) {
  return detail::with_gradients<First, Rest...>(
      std::move(f), [](const auto& pair) -> Value { return std::get<0>(pair); });
}

template <std::size_t First, std::size_t... Rest, detail::HasFixedSignature F>
auto grad(F f) {
  return detail::over_arguments(value_and_grad<First, Rest...>(std::move(f)),
                                [](const auto& both, const auto& arguments) {
                                  return std::get<1>(std::apply(both, arguments));
                                });
}

/// The gradients, and the second item.
template <std::size_t First = 0, std::size_t... Rest, detail::HasFixedSignature F>
auto grad(F f, HasAux flag) {
  return detail::over_arguments(value_and_grad<First, Rest...>(std::move(f), flag),
                                [](const auto& both, const auto& arguments) {
                                  const auto [pair, found] = std::apply(both, arguments);
                                  return std::tuple{found, std::get<1>(pair)};
                                });
}

/// `f`, with a derivative for both modes. `rule` takes the arguments and then their tangents, and
/// returns the tangents of the results. It must be linear in the tangents.
template <detail::HasFixedSignature F, typename Rule>
auto custom_jvp(F f, Rule rule) {
  using namespace detail;
  return over_arguments(to_traced(std::move(f)), [rule = std::move(rule)](const auto& traced,
                                                                          const auto& arguments) {
    const auto linearise = [rule, arguments](const Values& inputs, const Values& tangents) {
      return leaves_of(std::apply(
          rule, std::tuple_cat(arranged_as(arguments, inputs), arranged_as(arguments, tangents))));
    };
    return through_lists(traced, arguments, [&](const ListFunction& flat, const auto& /*results*/) {
      return call_with_jvp(flat, leaves_of(arguments), linearise);
    });
  });
}

/// `f`, with a derivative in two parts. `forward` takes the arguments, and returns a pair of the
/// results and any residuals. `backward` takes those and the cotangents, and returns a gradient for
/// each value in the arguments.
template <detail::HasFixedSignature F, typename Forward, detail::HasFixedSignature BackwardRule>
auto custom_vjp(F f, Forward forward, BackwardRule backward) {
  using namespace detail;
  return over_arguments(to_traced(std::move(f)), [forward = std::move(forward),
                                                  backward = std::move(backward)](
                                                     const auto& traced, const auto& arguments) {
    const auto record = [=](const Values& inputs, const Values& /*outputs*/) -> ListFunction {
      return [backward, pair = std::apply(forward, arranged_as(arguments, inputs))](
                 const Values& cotangents) {
        return leaves_of(backward(std::get<1>(pair), arranged_as(std::get<0>(pair), cotangents)));
      };
    };
    return through_lists(traced, arguments, [&](const ListFunction& flat, const auto& /*results*/) {
      return call_with_vjp(flat, leaves_of(arguments), record, {});
    });
  });
}

}  // namespace fusewright
