#include "graph/size_watch.h"

#include <utility>

#include "graph/node.h"
#include "process/fail.h"

namespace fusewright::detail {
namespace {

thread_local SizeWatch* current = nullptr;

}  // namespace

bool SizeCondition::holds(const SizeBindings& sizes) const {
  const std::int64_t value = margin.substitute(sizes).value();
  return (differs ? value != 0 : value >= 0) || unless_zero.substitute(sizes).value() == 0;
}

SizeCondition SizeCondition::with_sizes(const SizeBindings& sizes) const {
  SizeCondition result{margin.substitute(sizes), differs, unless_zero.substitute(sizes), failure};
  for (const std::string& name : margin.names()) {
    if (sizes.contains(name))
      result.failure += fmt::format(", where {} is {}", name, sizes.at(name).str());
  }
  return result;
}

SizeWatch::SizeWatch(SizeBindings sizes)
    : sizes_(std::move(sizes)), outer_(std::exchange(current, this)) {}

SizeWatch::SizeWatch() : outer_(std::exchange(current, this)) {}

SizeWatch::~SizeWatch() { current = outer_; }

std::vector<SizeCondition> SizeWatch::requirements() const {
  std::vector<SizeCondition> list = conditions_;
  std::erase_if(list, [](const SizeCondition& condition) { return condition.differs; });
  return list;
}

SizeWatch* SizeWatch::deciding(const Dim& size) {
  SizeWatch* watch = current;
  while (watch != nullptr && !(watch->sizes_ && size.substitute(*watch->sizes_).is_constant()))
    watch = watch->outer_;
  return watch;
}

void SizeWatch::assume(const SizeCondition& condition) {
  const auto& [margin, differs, unless_zero, failure] = condition;
  if (margin.is_constant()) throw Error(failure);
  SizeWatch* watch = deciding(margin * unless_zero);
  if (watch != nullptr && !condition.holds(watch->sizes_.value_or(SizeBindings()))) {
    pin(margin);
    return;
  }
  if (watch == nullptr && current != nullptr && !current->sizes_) watch = current;
  if (watch != nullptr &&
      watch->known_conditions_
          .insert(fmt::format("{} {} {}", margin.str(), differs, unless_zero.str()))
          .second) {
    watch->conditions_.push_back(condition);
    if (const Label label = LabelScope::current())
      watch->conditions_.back().failure.insert(0, *label + ": ");
  }
}

std::optional<std::int64_t> SizeWatch::pin(const Dim& size) {
  SizeWatch* watch = deciding(size);
  if (watch == nullptr || !watch->sizes_) return std::nullopt;
  for (const std::string& name : size.names()) watch->pinned_.insert(name);
  return size.substitute(*watch->sizes_).value();
}

SizeWatch::Pause::Pause() : paused_(std::exchange(current, nullptr)) {}

SizeWatch::Pause::~Pause() { current = paused_; }

std::optional<bool> SizeWatch::decide(const Dim& margin) {
  const Dim opposite = -1 - margin;
  if (is_never_negative(margin) || is_never_negative(opposite)) return is_never_negative(margin);
  const SizeWatch* watch = deciding(margin);
  if (watch == nullptr || !watch->sizes_) return std::nullopt;
  const bool holds = margin.substitute(*watch->sizes_).value() >= 0;
  assume({holds ? margin : opposite});
  return holds;
}

bool SizeWatch::are_equal(const Dim& a, const Dim& b) {
  if (current == nullptr) return false;
  const SizeCondition unequal{.margin = a - b, .differs = true};
  assume(unequal);
  const SizeWatch* watch = deciding(unequal.margin);
  return watch != nullptr && watch->sizes_ && !unequal.holds(*watch->sizes_);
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
