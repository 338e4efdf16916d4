#include "graph/size_watch.h"

#include <algorithm>
#include <utility>

#include "graph/fail.h"
#include "graph/shape.h"

namespace fusewright::detail {
namespace {

thread_local SizeWatch* current = nullptr;

}  // namespace

bool SizeCondition::holds(const SizeBindings& sizes) const {
  const std::int64_t value = margin.substitute(sizes).value();
  return (differs ? value != 0 : value >= 0) || unless_zero.substitute(sizes).value() == 0;
}

SizeWatch::SizeWatch(SizeBindings sizes, bool decides)
    : sizes_(std::move(sizes)), decides_(decides), outer_(std::exchange(current, this)) {}

SizeWatch::~SizeWatch() { current = outer_; }

std::vector<SizeCondition> SizeWatch::conditions() const {
  std::vector<SizeCondition> list;
  list.reserve(conditions_.size());
  for (const auto& [text, condition] : conditions_) list.push_back(condition);
  return list;
}

bool SizeWatch::knows(const Dim& size) const { return size.substitute(sizes_).is_constant(); }

bool SizeWatch::assume(const SizeCondition& condition) {
  const auto& [margin, differs, unless_zero] = condition;
  if (margin.is_constant()) return differs ? margin.value() != 0 : margin.value() >= 0;
  if (current == nullptr || !current->knows(margin) || !current->knows(unless_zero)) return true;
  if (current->decides_ && !condition.holds(current->sizes_)) {
    pin(margin);
  } else {
    current->conditions_.emplace(fmt::format("{} {} {}", margin.str(), differs, unless_zero.str()),
                                 condition);
  }
  return true;
}

std::optional<std::int64_t> SizeWatch::pin(const Dim& size) {
  if (current == nullptr || !current->decides_ || !current->knows(size)) return std::nullopt;
  for (const std::string& name : size.names()) current->pinned_.insert(name);
  return size.substitute(current->sizes_).value();
}

bool SizeWatch::are_equal(const Dim& a, const Dim& b) {
  if (current == nullptr || !current->decides_) return false;
  const SizeCondition unequal{.margin = a - b, .differs = true};
  if (!current->knows(unequal.margin)) return false;
  assume(unequal);
  return !unequal.holds(current->sizes_);
}

std::int64_t fixed_size(std::string_view operation, const Dim& size) {
  if (size.is_constant()) return size.value();
  if (const std::optional<std::int64_t> value = SizeWatch::pin(size)) return *value;
  fail("{}: the size {} has no fixed value; declare the input with a number there", operation,
       size.str());
}

std::optional<Dim> divided_size(std::string_view operation, const Dim& size, const Dim& divisor) {
  if (std::optional<Dim> quotient = exact_quotient(size, divisor)) return quotient;
  return exact_quotient(fixed_size(operation, size), fixed_size(operation, divisor));
}

}  // namespace fusewright::detail
