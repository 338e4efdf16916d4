#include "ops/entry.h"

#include <algorithm>
#include <utility>

#include "graph/size_watch.h"
#include "process/fail.h"

namespace fusewright::detail {

const Attribute& ArgumentReader::peek() const {
  const Parameter& parameter = operation_.parameters[position_];
  if (const auto given = attributes_.find(parameter.name); given != attributes_.end())
    return given->second;
  if (!parameter.default_value)
    fail("{}: the argument '{}' is missing", operation_.name, parameter.name);
  return *parameter.default_value;
}

void ArgumentReader::reject(std::string_view expected) const {
  const std::string& name = operation_.parameters[position_].name;
  const bool is_extreme = name == "axis" && (operation_.name == "max" || operation_.name == "min");
  fail("{}: '{}' must be {}{}", operation_.name, name, expected,
       is_extreme
           ? fmt::format("; to compare each element with a number, use {}imum", operation_.name)
           : "");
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
void ArgumentReader::read(Axis& result) { result = to_axis(take<std::int64_t>("an integer")); }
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
  std::vector<int> axes = mapped(*listed, [&](const Dim& dim) { return to_axis(dim); });
  result = axes;
}

void ArgumentReader::read(AxisPairs& result) {
  Sections given;
  read(given);
  if (given.count) result.count = to_axis(*given.count);
  const std::size_t count = given.positions.size();
  if (count % 2 != 0) fail("{}: {} axes do not make pairs", operation_.name, count);
  for (std::size_t i = 0; i < count; ++i)
    (i < count / 2 ? result.first : result.second).push_back(to_axis(given.positions[i]));
}

void ArgumentReader::read(Transposition& result) {
  const auto is_among = [&](std::initializer_list<Attribute> spellings) {
    return std::ranges::count(spellings, peek()) > 0;
  };
  result.is_on =
      is_among({true, std::int64_t{1}, std::int64_t{2}, std::string("T"), std::string("C")});
  if (!result.is_on && !is_among({false, std::int64_t{0}, std::string("N")}))
    reject(R"(True or False, 0 or 1, or "N" or "T")");
  ++position_;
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

}  // namespace fusewright::detail
