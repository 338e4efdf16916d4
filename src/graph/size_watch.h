#pragma once

// Notes what a trace assumes of its named sizes, so that none is baked in unnoticed.

#include <fusewright/dim.h>

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace fusewright::detail {

struct SizeCondition {
  /// Must not be negative or, with `differs`, must not be zero.
  Dim margin;
  bool differs = false;
  /// The condition is waived where this is zero.
  Dim unless_zero = 1;

  bool holds(const SizeBindings& sizes) const;
};

/// Watches the traces of this thread while it lives. Other names than its own are left alone.
class SizeWatch {
 public:
  /// With `decides`, the sizes' present values answer questions. Otherwise the trace must serve
  /// every value, as that of a graph file does.
  SizeWatch(SizeBindings sizes, bool decides);
  SizeWatch(const SizeWatch&) = delete;
  SizeWatch& operator=(const SizeWatch&) = delete;
  ~SizeWatch();

  /// The trace is right for the sizes that meet these, provided that nothing is pinned.
  std::vector<SizeCondition> conditions() const;
  /// The names whose very values the trace used.
  const std::set<std::string>& pinned() const { return pinned_; }

  /// Returns false if the condition is false whatever the named sizes are.
  static bool assume(const SizeCondition& condition);
  /// The present value of a named size, if a watch decides it.
  static std::optional<std::int64_t> pin(const Dim& size);
  /// For two different polynomials.
  static bool are_equal(const Dim& a, const Dim& b);

 private:
  bool knows(const Dim& size) const;

  SizeBindings sizes_;
  bool decides_;
  /// By their text, since comparing them would be watched too.
  std::map<std::string, SizeCondition> conditions_;
  std::set<std::string> pinned_;
  SizeWatch* outer_;
};

/// The value of a size that `operation` cannot leave named. Pins it, or throws.
std::int64_t fixed_size(std::string_view operation, const Dim& size);
/// Nothing if there is a remainder. Sizes that may or may not divide are made fixed.
std::optional<Dim> divided_size(std::string_view operation, const Dim& size, const Dim& divisor);

}  // namespace fusewright::detail
