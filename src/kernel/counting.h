#pragma once

// What follows from named sizes. These formulas are templates, so that an exported launcher can
// work them out when it runs. Its `Bindings` have their own versions of the first five functions.

#include <algorithm>

#include "kernel/kernel.h"

namespace fusewright::detail {

/// Names that `sizes` lacks count as their examples.
inline std::int64_t number_for(const SizeBindings& sizes, const Dim& size) {
  return size.substitute(sizes).example();
}
/// Marks a number that is used several times.
inline std::int64_t kept(const SizeBindings& /*sizes*/, std::int64_t number) { return number; }
inline std::int64_t smaller(std::int64_t a, std::int64_t b) { return std::min(a, b); }
inline std::int64_t larger(std::int64_t a, std::int64_t b) { return std::max(a, b); }
inline std::int64_t picked(bool is_first, std::int64_t a, std::int64_t b) {
  return is_first ? a : b;
}

template <typename Bindings>
using NumberIn = decltype(number_for(std::declval<Bindings>(), Dim()));

template <typename Bindings>
auto count_workers(const WorkerCount& rule, const Bindings& sizes) {
  const auto amount = kept(sizes, number_for(sizes, rule.work));
  const auto wanted = kept(sizes, larger(smaller(larger(amount / rule.grain, 1), rule.most),
                                         ceil_div(amount, rule.longest_share)));
  const auto count = kept(sizes, picked(wanted > rule.multiple && wanted < amount,
                                        round_up(wanted, rule.multiple), wanted));
  const auto each = kept(sizes, number_for(sizes, rule.results));
  const auto fitting = kept(sizes, larger(rule.most_results / larger(each, 1), 1));
  return kept(sizes,
              picked(each == 0 || count <= fitting, count,
                     picked(fitting > rule.multiple, fitting - fitting % rule.multiple, fitting)));
}

}  // namespace fusewright::detail
