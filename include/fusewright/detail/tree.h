#pragma once

// Converts between nested tuples, vectors and structs, and a flat list of their leaves.

#include <fusewright/detail/fields.h>
#include <fusewright/error.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace fusewright::detail {

template <typename T>
inline constexpr bool is_vector = false;
template <typename T>
inline constexpr bool is_vector<std::vector<T>> = true;

/// `Tree` with each leaf's type replaced by `Leaf`.
template <typename Tree, typename Leaf>
struct WithLeaves {
  using Type = Leaf;
};
template <typename Tree, typename Leaf>
using Rebind = typename WithLeaves<Tree, Leaf>::Type;

template <typename T, typename Leaf>
struct WithLeaves<std::vector<T>, Leaf> {
  using Type = std::vector<Rebind<T, Leaf>>;
};
template <typename... Ts, typename Leaf>
struct WithLeaves<std::tuple<Ts...>, Leaf> {
  using Type = std::tuple<Rebind<Ts, Leaf>...>;
};
template <typename A, typename B, typename Leaf>
struct WithLeaves<std::pair<A, B>, Leaf> {
  using Type = std::pair<Rebind<A, Leaf>, Rebind<B, Leaf>>;
};
template <typename T, std::size_t N, typename Leaf>
struct WithLeaves<std::array<T, N>, Leaf> {
  using Type = std::array<Rebind<T, Leaf>, N>;
};

/// The fields of `S` with other leaves. It is a tuple, and converts to and from any struct with
/// such fields.
template <typename S, typename Leaf>
struct Fields : Rebind<FieldsOf<S>, Leaf> {
  using Tuple = Rebind<FieldsOf<S>, Leaf>;
  using Tuple::Tuple;

  template <PlainStruct Other>
    requires std::is_constructible_v<Tuple, FieldsOf<Other>>
  Fields(const Other& other) : Tuple(fields_of(other)) {}

  template <PlainStruct Other>
    requires std::is_constructible_v<FieldsOf<Other>, Tuple>
  operator Other() const {
    return std::apply([](const auto&... fields) { return Other{fields...}; },
                      static_cast<const Tuple&>(*this));
  }
};

template <PlainStruct S, typename Leaf>
struct WithLeaves<S, Leaf> {
  using Type = std::conditional_t<std::is_same_v<Rebind<FieldsOf<S>, Leaf>, FieldsOf<S>>, S,
                                  Fields<S, Leaf>>;
};
template <template <typename> typename S, typename T, typename Leaf>
  requires PlainStruct<S<T>>
struct WithLeaves<S<T>, Leaf> {
  using Type = S<Rebind<T, Leaf>>;
};
template <typename S, typename Old, typename Leaf>
struct WithLeaves<Fields<S, Old>, Leaf> {
  using Type = Rebind<S, Rebind<Old, Leaf>>;
};

/// The length of each vector in a tree, in the order of a walk.
using Lengths = std::vector<std::int64_t>;

template <typename Tree, typename LeafList, typename LengthList>
void flatten(const Tree& tree, LeafList& leaves, LengthList& lengths) {
  if constexpr (is_vector<Tree>) {
    lengths.push_back(static_cast<std::int64_t>(tree.size()));
    for (const auto& item : tree) flatten(item, leaves, lengths);
  } else if constexpr (TupleLike<Tree>) {
    std::apply([&](const auto&... items) { (flatten(items, leaves, lengths), ...); }, tree);
  } else if constexpr (PlainStruct<Tree>) {
    flatten(fields_of(tree), leaves, lengths);
  } else {
    leaves.emplace_back(tree);
  }
}

/// Consumes the fronts of `leaves` and `lengths`.
template <typename Tree, typename Leaf>
void unflatten_into(Tree& tree, std::span<Leaf>& leaves, std::span<const std::int64_t>& lengths) {
  // A leaf may itself be a tree.
  constexpr bool is_branch = !std::is_same_v<Tree, Leaf>;
  if constexpr (is_branch && is_vector<Tree>) {
    tree.resize(static_cast<std::size_t>(lengths.front()));
    lengths = lengths.subspan(1);
    for (auto& item : tree) unflatten_into(item, leaves, lengths);
  } else if constexpr (is_branch && TupleLike<Tree>) {
    std::apply([&](auto&... items) { (unflatten_into(items, leaves, lengths), ...); }, tree);
  } else if constexpr (is_branch && PlainStruct<Tree>) {
    auto fields = fields_of(tree);
    unflatten_into(fields, leaves, lengths);
  } else {
    tree = std::move(leaves.front());
    leaves = leaves.subspan(1);
  }
}

/// Leaves, with what is needed to put them back in their arrangement.
template <typename Leaf>
struct Flat {
  std::vector<Leaf> leaves;
  Lengths lengths;

  template <typename Tree>
  static Flat of(const Tree& tree) {
    Flat flat;
    flatten(tree, flat.leaves, flat.lengths);
    return flat;
  }

  template <typename Tree>
  Tree arrange() && {
    Tree tree;
    std::span<Leaf> next_leaves(leaves);
    std::span<const std::int64_t> next_lengths(lengths);
    unflatten_into(tree, next_leaves, next_lengths);
    return tree;
  }
};

template <typename Tree>
inline constexpr bool has_fixed_size = !is_vector<Tree>;
template <typename... Ts>
inline constexpr bool has_fixed_size<std::tuple<Ts...>> =
    std::conjunction_v<std::bool_constant<has_fixed_size<Ts>>...>;
template <PlainStruct S>
inline constexpr bool has_fixed_size<S> = has_fixed_size<FieldsOf<S>>;
template <typename S, typename Leaf>
inline constexpr bool has_fixed_size<Fields<S, Leaf>> = has_fixed_size<S>;

inline void check_argument_count(std::size_t expected, std::size_t given) {
  if (expected == given) return;
  throw Error("the function takes " + std::to_string(expected) + " arguments but was given " +
              std::to_string(given));
}

/// Arranges a plain list as the parameters `Args`: one vector, or as many leaves as they hold.
template <typename... Args, typename Leaf>
Flat<Leaf> as_parameters(std::vector<Leaf> leaves) {
  using Parameters = std::tuple<Args...>;
  if constexpr (std::is_same_v<Parameters, std::tuple<std::vector<Leaf>>>) {
    const auto count = static_cast<std::int64_t>(leaves.size());
    return {std::move(leaves), {count}};
  } else {
    static_assert(has_fixed_size<Parameters>, "take either one vector of values, or no vector");
    check_argument_count(Flat<Leaf>::of(Parameters{}).leaves.size(), leaves.size());
    return {std::move(leaves), {}};
  }
}

/// A function from flat leaves to flat leaves.
template <typename Leaf>
using FlatFunction = std::function<Flat<Leaf>(Flat<Leaf>)>;

template <typename Leaf, typename Result, typename... Args>
FlatFunction<Leaf> flat_function(std::function<Result(Args...)> f) {
  return [f = std::move(f)](Flat<Leaf> arguments) {
    return Flat<Leaf>::of(
        std::apply(f, std::move(arguments).template arrange<std::tuple<Args...>>()));
  };
}

/// Adapts `f` to take and return plain lists.
template <typename Leaf, typename Result, typename... Args>
std::function<std::vector<Leaf>(std::vector<Leaf>)> list_function(
    std::function<Result(Args...)> f) {
  return [flat = flat_function<Leaf>(std::move(f))](std::vector<Leaf> arguments) {
    return flat(as_parameters<Args...>(std::move(arguments))).leaves;
  };
}

}  // namespace fusewright::detail

template <typename S, typename Leaf>
struct std::tuple_size<fusewright::detail::Fields<S, Leaf>>
    : std::tuple_size<fusewright::detail::FieldsOf<S>> {};

template <std::size_t Position, typename S, typename Leaf>
struct std::tuple_element<Position, fusewright::detail::Fields<S, Leaf>>
    : std::tuple_element<Position, typename fusewright::detail::Fields<S, Leaf>::Tuple> {};
