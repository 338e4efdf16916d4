#pragma once

// Turns a C++ function into an entry of the table of names.

#include <fusewright/apply.h>
#include <fusewright/detail/tree.h>
#include <fusewright/ops.h>

#include <array>
#include <functional>
#include <tuple>

namespace fusewright::detail {

/// The axes of a `tensordot`: how many, or two lists that were read as one.
struct AxisPairs {
  std::optional<int> count;
  std::vector<int> first;
  std::vector<int> second;
};

/// Whether to transpose: a bool, or SciPy's 0, 1 and 2 or "N", "T" and "C".
struct Transposition {
  bool is_on = false;
};

/// One call's arguments, which are read in the order of the operation's parameters.
class ArgumentReader {
 public:
  ArgumentReader(const Operation& operation, const std::vector<Value>& values,
                 const Attributes& attributes)
      : operation_(operation), values_(values), attributes_(attributes) {}

  void read(Value& result);
  void read(std::vector<Value>& result);
  void read(bool& result);
  void read(Axis& result);
  void read(std::int64_t& result);
  void read(double& result);
  void read(std::string& result);
  void read(DType& result);
  void read(Dim& result);
  void read(Shape& result);
  void read(Axes& result);
  void read(AxisPairs& result);
  void read(Transposition& result);
  void read(Sections& result);
  void read(PadWidths& result);
  void read(PerAxis& result);

  template <typename T>
  void read(std::optional<T>& result) {
    if (std::holds_alternative<std::monostate>(peek())) {
      ++position_;
    } else {
      read(result.emplace());
    }
  }

 private:
  const Attribute& peek() const;
  template <typename T>
  T take(std::string_view expected);
  int to_axis(const Dim& dim) const;
  [[noreturn]] void reject(std::string_view expected) const;

  const Operation& operation_;
  const std::vector<Value>& values_;
  const Attributes& attributes_;
  std::size_t position_ = 0;
  std::size_t values_read_ = 0;
};

struct Entry {
  Operation operation;
  std::function<std::vector<Value>(ArgumentReader&)> invoke;
};

/// A parameter's name, and its default if it has one.
struct Declared {
  Declared(const char* name) : name(name) {}
  Declared(const char* name, Attribute fallback) : name(name), default_value(std::move(fallback)) {}

  const char* name;
  std::optional<Attribute> default_value;
};

template <typename Result, typename... Args>
Entry entry(const char* name, Result (*function)(Args...),
            const std::array<Declared, sizeof...(Args)>& declared) {
  const std::vector<bool> is_value{std::same_as<std::decay_t<Args>, Value>...};
  const std::vector<bool> is_list{std::same_as<std::decay_t<Args>, std::vector<Value>>...};
  Entry result{{name, {}, !std::same_as<Result, Value>}, [function](ArgumentReader& reader) {
                 std::tuple<std::decay_t<Args>...> arguments;
                 std::apply([&](auto&... argument) { (reader.read(argument), ...); }, arguments);
                 return Flat<Value>::of(std::apply(function, arguments)).leaves;
               }};
  for (const Declared& parameter : declared) {
    const std::size_t i = result.operation.parameters.size();
    result.operation.parameters.push_back(
        {parameter.name, is_value[i] || is_list[i], parameter.default_value, is_list[i]});
  }
  return result;
}

/// Every named operation, in no order.
std::vector<Entry> make_table();

}  // namespace fusewright::detail
