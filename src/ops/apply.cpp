#include <fusewright/apply.h>

#include <algorithm>
#include <limits>
#include <numeric>

#include "graph/fail.h"
#include "graph/node.h"
#include "graph/size_watch.h"
#include "ops/entry.h"

namespace fusewright {

using namespace detail;

namespace {

const std::map<std::string, Entry, std::less<>>& table() {
  // Never destroyed, so that graphs can be built during static destruction.
  static const auto* const entries = [] {
    auto* by_name = new std::map<std::string, Entry, std::less<>>;
    for (const Entry& entry : make_table()) by_name->emplace(entry.operation.name, entry);
    return by_name;
  }();
  return *entries;
}

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      diagonal = std::exchange(
          row[j], std::min({row[j] + 1, row[j - 1] + 1, diagonal + (letter == b[j - 1] ? 0 : 1)}));
    }
  }
  return row.back();
}

const Entry& entry_named(std::string_view name) {
  if (const auto found = table().find(name); found != table().end()) return found->second;
  const auto nearest = std::ranges::min_element(
      table(), {}, [&](const auto& entry) { return edit_distance(name, entry.first); });
  const bool is_near = edit_distance(name, nearest->first) <= (name.size() + 1) / 3;
  fail("unknown operation '{}'{}", name,
       is_near ? fmt::format("; did you mean '{}'?", nearest->first) : "");
}

}  // namespace

const Attribute& ArgumentReader::peek() const {
  const Parameter& parameter = operation_.parameters[position_];
  if (const auto given = attributes_.find(parameter.name); given != attributes_.end())
    return given->second;
  if (!parameter.default_value)
    fail("{}: the argument '{}' is missing", operation_.name, parameter.name);
  return *parameter.default_value;
}

void ArgumentReader::reject(std::string_view expected) const {
  fail("{}: '{}' must be {}", operation_.name, operation_.parameters[position_].name, expected);
}

template <typename T>
T ArgumentReader::take(std::string_view expected) {
  const T* value = std::get_if<T>(&peek());
  if (value == nullptr) reject(expected);
  ++position_;
  return *value;
}

int ArgumentReader::to_axis(const Dim& dim) const {
  if (!dim.is_constant() || !std::in_range<int>(dim.value()))
    fail("{}: {} is not an axis", operation_.name, dim.str());
  return static_cast<int>(dim.value());
}

void ArgumentReader::read(Value& result) {
  const Parameter& parameter = operation_.parameters[position_++];
  if (values_read_ < values_.size()) result = values_[values_read_++];
  if (!result.defined() && !parameter.default_value)
    fail("{}: the argument '{}' is missing", operation_.name, parameter.name);
}

void ArgumentReader::read(std::vector<Value>& result) {
  ++position_;
  result = values_;
}

void ArgumentReader::read(bool& result) { result = take<bool>("True or False"); }
void ArgumentReader::read(std::int64_t& result) { result = take<std::int64_t>("an integer"); }
void ArgumentReader::read(int& result) { result = to_axis(take<std::int64_t>("an integer")); }
void ArgumentReader::read(std::string& result) { result = take<std::string>("a string"); }
void ArgumentReader::read(DType& result) {
  result = take<DType>("a dtype: bool, u8, i8, i16, i32, i64, f16, bf16, f32 or f64");
}

void ArgumentReader::read(double& result) {
  result = std::holds_alternative<std::int64_t>(peek())
               ? static_cast<double>(take<std::int64_t>(""))
               : take<double>("a number");
}

void ArgumentReader::read(Dim& result) {
  result = std::holds_alternative<Dim>(peek()) ? take<Dim>("")
                                               : take<std::int64_t>("an integer or a list of them");
}

void ArgumentReader::read(Shape& result) {
  if (std::holds_alternative<Shape>(peek())) {
    result = take<Shape>("");
  } else {
    read(result.emplace_back());
  }
}

void ArgumentReader::read(Axes& result) {
  std::optional<Shape> listed;
  read(listed);
  if (!listed) return;
  std::vector<int> axes;
  for (const Dim& dim : *listed) axes.push_back(to_axis(dim));
  result = axes;
}

void ArgumentReader::read(Sections& result) {
  result = std::holds_alternative<Shape>(peek())
               ? Sections(take<Shape>(""))
               : Sections(take<std::int64_t>("an integer or a list of them"));
}

void ArgumentReader::read(PerAxis& result) {
  std::optional<Shape> listed;
  read(listed);
  for (const Dim& value : listed.value_or(Shape()))
    result.values.push_back(fixed_size(operation_.name, value));
}

void ArgumentReader::read(PadWidths& result) {
  Shape widths;
  read(widths);
  if (widths.size() == 1) widths.push_back(widths.front());
  if (widths.size() % 2 != 0)
    fail("{}: {} widths do not make pairs of before and after", operation_.name, widths.size());
  for (std::size_t i = 0; i < widths.size(); i += 2) result.emplace_back(widths[i], widths[i + 1]);
}

const std::vector<Operation>& operations() {
  static const auto* const list = [] {
    auto* sorted = new std::vector<Operation>;
    for (const auto& [name, entry] : table()) sorted->push_back(entry.operation);
    return sorted;
  }();
  return *list;
}

const Operation& operation_named(std::string_view name) { return entry_named(name).operation; }

Value apply(std::string_view name, const std::vector<Value>& arguments,
            const Attributes& attributes) {
  if (operation_named(name).returns_list)
    fail("{}: returns several values; call it with apply_all", name);
  return apply_all(name, arguments, attributes).front();
}

std::vector<Value> apply_all(std::string_view name, const std::vector<Value>& arguments,
                             const Attributes& attributes) {
  const Entry& entry = entry_named(name);
  const std::vector<Parameter>& parameters = entry.operation.parameters;
  const auto value_count = std::ranges::count_if(parameters, &Parameter::is_value);
  if (std::ssize(arguments) > value_count && std::ranges::none_of(parameters, &Parameter::is_list))
    fail("{}: takes {} tensor arguments but was given {}", name, value_count, arguments.size());
  for (const auto& given : attributes) {
    const auto parameter = std::ranges::find(parameters, given.first, &Parameter::name);
    if (parameter == parameters.end() || parameter->is_value)
      fail("{}: has no attribute '{}'", name, given.first);
  }
  ArgumentReader reader(entry.operation, arguments, attributes);
  return entry.invoke(reader);
}

std::vector<Value> apply_all(std::string_view name, const std::vector<Value>& arguments,
                             const Attributes& attributes, const std::string& label) {
  const LabelScope scope(std::make_shared<const std::string>(label));
  try {
    return apply_all(name, arguments, attributes);
  } catch (const Error& error) {
    fail("{}: {}", label, error.what());
  }
}

}  // namespace fusewright
