#pragma once

// Notes what a trace assumes of its named sizes, so that none is baked in unnoticed.

#include <fusewright/dim.h>

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "graph/shape.h"

namespace fusewright::detail {

struct SizeCondition {
  /// Must not be negative or, with `differs`, must not be zero.
  Dim margin;
  bool differs = false;
  /// The condition is waived where this is zero.
  Dim unless_zero = 1;

  /// The error to give if it does not hold.
  std::string failure = {};

  bool holds(const SizeBindings& sizes) const;
  SizeCondition with_sizes(const SizeBindings& sizes) const;
};

/// Watches the traces of this thread while it lives.
class SizeWatch {
 public:
  /// These present values answer questions about their names.
  explicit SizeWatch(SizeBindings sizes);
  /// The trace must serve every value of the names that no other watch decides.
  SizeWatch();
  SizeWatch(const SizeWatch&) = delete;
  SizeWatch& operator=(const SizeWatch&) = delete;
  ~SizeWatch();

  /// While it lives, no watch sees anything. It is for choices that cannot change a result.
  class Pause {
   public:
    Pause();
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause();

   private:
    SizeWatch* paused_;
  };

  /// The trace is right for the sizes that meet these, provided that nothing is pinned.
  const std::vector<SizeCondition>& conditions() const { return conditions_; }
  /// Those that an operation insists on, without the comparisons.
  std::vector<SizeCondition> requirements() const;
  /// The names whose very values the trace used.
  const std::set<std::string>& pinned() const { return pinned_; }

  /// Throws the error that `describe` gives if the condition is false whatever the named sizes are.
  template <typename Describe>
  static void require(SizeCondition condition, Describe describe) {
    if (is_never_negative(condition.margin) || is_zero(condition.unless_zero)) return;
    condition.failure = describe();
    assume(condition);
  }
  /// The present value of a named size, if a watch decides it.
  static std::optional<std::int64_t> pin(const Dim& size);
  /// Whether `margin` is not negative, if that is plain or a watch decides it. The trace then
  /// assumes so.
  static std::optional<bool> decide(const Dim& margin);
  /// For two different polynomials.
  static bool are_equal(const Dim& a, const Dim& b);

 private:
  static SizeWatch* deciding(const Dim& size);
  static void assume(const SizeCondition& condition);

  std::optional<SizeBindings> sizes_;
  std::vector<SizeCondition> conditions_;
  /// Their text, since comparing them would be watched too.
  std::set<std::string> known_conditions_;
  std::set<std::string> pinned_;
  SizeWatch* outer_;
};

/// The value of a size that `operation` cannot leave named. Pins it, or throws.
std::int64_t fixed_size(std::string_view operation, const Dim& size);
/// Nothing if there is a remainder. Sizes that may or may not divide are made fixed.
std::optional<Dim> divided_size(std::string_view operation, const Dim& size, const Dim& divisor);

}  // namespace fusewright::detail
