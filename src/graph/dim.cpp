#include <fusewright/dim.h>

#include <algorithm>
#include <ostream>
#include <set>

#include "graph/shape.h"
#include "graph/size_watch.h"
#include "process/fail.h"

namespace fusewright {
namespace {

using detail::DimTerm;

constexpr std::size_t max_terms = 4096;
constexpr std::size_t max_factors = 64;

std::int64_t checked_add(std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  if (__builtin_add_overflow(a, b, &result))
    detail::fail("the size {} + {} does not fit 64 bits", a, b);
  return result;
}

std::int64_t checked_multiply(std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result))
    detail::fail("the size {} * {} does not fit 64 bits", a, b);
  return result;
}

}  // namespace

std::vector<DimTerm> DimTerm::split(const Dim& dim) {
  std::vector<DimTerm> terms;
  if (dim.terms_) terms = *dim.terms_;
  if (dim.constant_ != 0) terms.push_back({{}, dim.constant_});
  return terms;
}

Dim DimTerm::join(const std::vector<DimTerm>& terms) {
  std::map<std::vector<NamedSize>, std::int64_t> sums;
  for (const DimTerm& term : terms)
    sums[term.factors] = checked_add(sums[term.factors], term.coefficient);
  Dim dim;
  std::vector<DimTerm> named;
  for (const auto& [factors, coefficient] : sums) {
    if (factors.empty()) {
      dim.constant_ = coefficient;
    } else if (coefficient != 0) {
      named.push_back({factors, coefficient});
    }
  }
  if (!named.empty()) dim.terms_ = std::make_shared<const std::vector<DimTerm>>(std::move(named));
  return dim;
}

Dim Dim::named(const std::string& name, std::int64_t example) {
  if (!detail::is_identifier(name))
    detail::fail("'{}' cannot name a size; use letters, digits and _", name);
  return DimTerm::join({{{{name, example}}, 1}});
}

std::int64_t Dim::value() const {
  return terms_ ? detail::fixed_size("Dim::value", *this) : constant_;
}

std::int64_t Dim::example() const {
  if (!terms_) return constant_;
  if (const auto pinned = detail::SizeWatch::pin(*this)) return *pinned;
  // Examples only steer schedules, so a product too large for 64 bits saturates.
  constexpr double largest = 0x1p52;
  auto total = static_cast<double>(constant_);
  for (const DimTerm& term : *terms_) {
    auto product = static_cast<double>(term.coefficient);
    for (const auto& factor : term.factors) product *= static_cast<double>(factor.example);
    total += std::clamp(product, -largest, largest);
  }
  return static_cast<std::int64_t>(std::clamp(total, -largest, largest));
}

std::vector<std::string> Dim::names() const {
  if (!terms_) return {};
  std::set<std::string> names;
  for (const DimTerm& term : *terms_) {
    for (const auto& factor : term.factors) names.insert(factor.name);
  }
  return {names.begin(), names.end()};
}

Dim Dim::substitute(const SizeBindings& bindings) const {
  if (!terms_) return *this;
  Dim total = constant_;
  for (const DimTerm& term : *terms_) {
    Dim product = term.coefficient;
    for (const auto& factor : term.factors) {
      const auto bound = bindings.find(factor.name);
      product =
          product * (bound == bindings.end() ? named(factor.name, factor.example) : bound->second);
    }
    total = total + product;
  }
  return total;
}

std::string Dim::str() const {
  if (!terms_) return std::to_string(constant_);
  std::string text;
  for (const DimTerm& term : DimTerm::split(*this)) {
    std::string product = std::to_string(term.coefficient);
    const bool negative = term.coefficient < 0;
    if (negative) product.erase(0, 1);
    for (const auto& factor : term.factors)
      product = product == "1" ? factor.name : fmt::format("{}*{}", product, factor.name);
    if (!text.empty()) {
      text += negative ? " - " : " + ";
    } else if (negative) {
      text += '-';
    }
    text += product;
  }
  return text;
}

Dim operator+(const Dim& a, const Dim& b) {
  if (!a.terms_ && !b.terms_) return checked_add(a.constant_, b.constant_);
  std::vector<DimTerm> terms = DimTerm::split(a);
  std::ranges::copy(DimTerm::split(b), std::back_inserter(terms));
  return DimTerm::join(terms);
}

Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }

Dim operator*(const Dim& a, const Dim& b) {
  if (!a.terms_ && !b.terms_) return checked_multiply(a.constant_, b.constant_);
  const std::vector<DimTerm> lefts = DimTerm::split(a);
  const std::vector<DimTerm> rights = DimTerm::split(b);
  if (std::min(lefts.size(), rights.size()) > 1 && lefts.size() * rights.size() > max_terms)
    detail::fail("a product of named sizes has more terms than the limit of {}", max_terms);
  std::vector<DimTerm> terms;
  for (const DimTerm& left : lefts) {
    for (const DimTerm& right : rights) {
      if (left.factors.size() + right.factors.size() > max_factors)
        detail::fail("a product of named sizes has more factors than the limit of {}", max_factors);
      DimTerm& term = terms.emplace_back();
      term.coefficient = checked_multiply(left.coefficient, right.coefficient);
      std::ranges::merge(left.factors, right.factors, std::back_inserter(term.factors));
    }
  }
  return DimTerm::join(terms);
}

Dim operator/(const Dim& a, const Dim& b) {
  if (b == 0) detail::fail("the size {} is divided by zero", a.str());
  if (b == -1) return 0 - a;
  if (const std::optional<Dim> quotient = detail::exact_quotient(a, b)) return *quotient;
  const std::int64_t dividend = detail::fixed_size("dividing a size", a);
  const std::int64_t divisor = detail::fixed_size("dividing by a size", b);
  const bool rounds_up = dividend % divisor != 0 && (dividend < 0) != (divisor < 0);
  return dividend / divisor - (rounds_up ? 1 : 0);
}

Dim operator%(const Dim& a, const Dim& b) {
  const Dim quotient = a / b;
  return detail::is_zero(a - quotient * b) ? 0 : a.value() - quotient * b.value();
}

bool operator==(const Dim& a, const Dim& b) {
  const bool same_terms = a.terms_ == b.terms_ || (a.terms_ && b.terms_ && *a.terms_ == *b.terms_);
  return same_terms ? a.constant_ == b.constant_ : detail::SizeWatch::are_equal(a, b);
}

std::ostream& operator<<(std::ostream& stream, const Dim& dim) { return stream << dim.str(); }

}  // namespace fusewright
