#pragma once

// Operations by name, for graph files and language bindings.

#include <fusewright/value.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace fusewright {

/// An argument that is not a tensor. `std::monostate` is `None`; a `Shape` also serves as a list of
/// axes.
using Attribute =
    std::variant<std::monostate, bool, std::int64_t, double, std::string, DType, Dim, Shape>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct Parameter {
  std::string name;
  /// True if it is passed among `apply`'s arguments, and false if among its attributes.
  bool is_value = true;
  /// Nothing if the parameter is required.
  std::optional<Attribute> default_value;
  /// True if it takes all of `apply`'s arguments, as `concat`'s first does.
  bool is_list = false;
};

struct Operation {
  std::string name;
  std::vector<Parameter> parameters;
  /// True if it returns a list, as `split` does, and so needs `apply_all`.
  bool returns_list = false;
};

/// Every operation, sorted by name.
const std::vector<Operation>& operations();
/// Throws for an unknown name, and suggests a near one.
const Operation& operation_named(std::string_view name);

Value apply(std::string_view name, const std::vector<Value>& arguments,
            const Attributes& attributes = {});
/// Works for every operation, and returns all of its results.
std::vector<Value> apply_all(std::string_view name, const std::vector<Value>& arguments,
                             const Attributes& attributes = {});
/// `label`, such as "model.py:12", starts the message of an error, and `explain` shows it.
std::vector<Value> apply_all(std::string_view name, const std::vector<Value>& arguments,
                             const Attributes& attributes, const std::string& label);

}  // namespace fusewright
