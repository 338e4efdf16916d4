#pragma once

// The transforms on plain lists of values, and what gives such lists their arrangements.

#include <fusewright/autodiff.h>
#include <fusewright/detail/tree.h>
#include <fusewright/value.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace fusewright::detail {

using Values = std::vector<Value>;
using ListFunction = std::function<Values(const Values&)>;

/// The axis along which the examples of one value lie, if any, and what errors call that value.
struct MappedAxis {
  std::optional<int> axis;
  std::string name;
};

/// `out_axes` is given the number of `f`'s results. `count` is needed only if nothing is mapped.
Values map_over(const ListFunction& f, const Values& arguments,
                const std::vector<MappedAxis>& in_axes,
                const std::function<std::vector<MappedAxis>(std::size_t)>& out_axes,
                const std::optional<Dim>& count);
/// One for each leaf of some trees, from one axis for all, one for each tree or one for each leaf.
std::vector<MappedAxis> axes_of_leaves(const std::vector<std::optional<int>>& axes,
                                       const std::vector<std::size_t>& leaf_counts,
                                       bool are_results);

/// The tangents of `outputs`. Errors call the inputs by their `names`, or else number them.
Values push_forward(const Values& outputs, const Values& inputs, const Values& tangents,
                    const std::vector<std::string>& names = {});
/// For each output in turn, one for each input. Each has the output's axes, and then the input's.
Values jacobians(const Values& outputs, const Values& inputs, bool forward);

/// From a call's arguments and results, the function from its cotangents to its gradients.
using Recorder = std::function<ListFunction(const Values& inputs, const Values& outputs)>;
/// From a call's arguments and their tangents, the tangents of its results.
using Linearisation = std::function<Values(const Values& inputs, const Values& tangents)>;

/// Both rules draw the random keys that `f` drew.
Values call_with_vjp(const ListFunction& f, const Values& arguments, const Recorder& rule,
                     CustomVjpOptions options);
Values call_with_jvp(const ListFunction& f, const Values& arguments, const Linearisation& rule);

template <typename Tree>
Values leaves_of(const Tree& tree) {
  return Flat<Value>::of(tree).leaves;
}

/// `leaves`, arranged as `model` is.
template <typename Tree, typename Leaf>
auto arranged_as(const Tree& model, std::vector<Leaf> leaves) {
  return Flat<Leaf>{std::move(leaves), Flat<Value>::of(model).lengths}
      .template arrange<Rebind<Tree, Leaf>>();
}

template <typename Tree>
Tree distinguished(const Tree& tree) {
  return arranged_as(tree, distinguish(leaves_of(tree)));
}

/// One item, or a tuple of several.
template <std::size_t First, std::size_t... Rest, typename Tuple>
auto items_at(const Tuple& tuple) {
  if constexpr (sizeof...(Rest) == 0) {
    return std::get<First>(tuple);
  } else {
    return std::tuple{std::get<First>(tuple), std::get<Rest>(tuple)...};
  }
}

/// A function of the same parameters as `f`, which hands `f` and a tuple of them to `body`.
template <typename Result, typename... Args, typename Body>
auto over_arguments(std::function<Result(Args...)> f, Body body) {
  return std::function([f = std::move(f), body = std::move(body)](Args... arguments) {
    return body(f, std::tuple<Args...>(std::move(arguments)...));
  });
}

/// Lets `transform` call `f` on a plain list, and arranges what it returns as `f`'s results are.
template <typename F, typename Arguments, typename Transform>
auto through_lists(const F& f, const Arguments& arguments, const Transform& transform) {
  typename F::result_type model;
  Values results = transform(
      [&](const Values& leaves) {
        model = std::apply(f, arranged_as(arguments, leaves));
        return leaves_of(model);
      },
      model);
  return arranged_as(model, std::move(results));
}

template <typename Tree>
std::vector<std::size_t> leaf_counts(const Tree& tree) {
  if constexpr (TupleLike<Tree>) {
    return std::apply(
        [](const auto&... items) { return std::vector<std::size_t>{leaves_of(items).size()...}; },
        tree);
  } else {
    return {leaves_of(tree).size()};
  }
}

template <std::size_t... Positions, typename F>
auto jacobian_of(F f, bool forward) {
  return over_arguments(to_traced(std::move(f)), [forward](const auto& traced, const auto& given) {
    const auto arguments = distinguished(given);
    const auto inputs = items_at<Positions...>(arguments);
    const auto outputs = std::apply(traced, arguments);
    const Values blocks = jacobians(leaves_of(outputs), leaves_of(inputs), forward);
    const auto width = std::ssize(leaves_of(inputs));
    std::vector<std::decay_t<decltype(inputs)>> rows(leaves_of(outputs).size());
    for (auto next = blocks.begin(); auto& row : rows) {
      row = arranged_as(inputs, Values(next, next + width));
      next += width;
    }
    return arranged_as(outputs, std::move(rows));
  });
}

/// The value that `f` returns, and the gradients of what `pick` takes from that.
template <std::size_t... Positions, typename F, typename Pick>
auto with_gradients(F f, Pick pick) {
  return over_arguments(to_traced(std::move(f)), [pick](const auto& traced, const auto& given) {
    const auto arguments = distinguished(given);
    const auto inputs = items_at<Positions...>(arguments);
    const auto result = std::apply(traced, arguments);
    return std::tuple{result, arranged_as(inputs, gradients(pick(result), leaves_of(inputs)))};
  });
}

}  // namespace fusewright::detail
