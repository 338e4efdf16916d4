#pragma once

#include <fusewright/detail/scalar.h>
#include <fusewright/dtype.h>

#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace fusewright {

namespace detail {
struct DimTerm;
}

class Dim;

/// What each named size stands for.
using SizeBindings = std::map<std::string, Dim, std::less<>>;

/// A size: an integer, or a polynomial in named sizes such as `2*N + 1`.
class Dim {
 public:
  static constexpr std::int64_t default_example = 1024;

  Dim() = default;
  template <std::integral T>
  Dim(T value) : constant_(static_cast<std::int64_t>(value)) {}
  Dim(const char* name) : Dim(named(name)) {}

  /// Schedules are chosen for the order of magnitude of `example`, and are right for any value.
  static Dim named(const std::string& name, std::int64_t example = default_example);

  bool is_constant() const { return terms_ == nullptr; }
  /// If `jit` named the size, this pins it: the function is traced for each value. For any other
  /// named size it throws.
  std::int64_t value() const;
  /// The value when each name takes its example.
  std::int64_t example() const;
  std::vector<std::string> names() const;
  /// Names that `bindings` lacks stay as they are.
  Dim substitute(const SizeBindings& bindings) const;
  std::string str() const;

  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  /// These round down, as Python's do. Unless every value of the names divides, they use `value`.
  friend Dim operator/(const Dim& a, const Dim& b);
  friend Dim operator%(const Dim& a, const Dim& b);
  friend bool operator==(const Dim& a, const Dim& b);

 private:
  friend struct detail::DimTerm;

  std::int64_t constant_ = 0;
  std::shared_ptr<const std::vector<detail::DimTerm>> terms_;
};

std::ostream& operator<<(std::ostream& stream, const Dim& dim);

using Shape = std::vector<Dim>;

/// A named input or output, such as `{"x", f32, {"N", 3}}`.
struct TensorSpec {
  std::string name;
  DType dtype = f32;
  Shape shape;
};

/// One argument that `compile` prepares for: a tensor, or any number of the kind that is given.
struct ArgumentSpec {
  ArgumentSpec(std::string name, DType dtype, Shape shape)
      : spec{std::move(name), dtype, std::move(shape)} {}
  ArgumentSpec(TensorSpec given) : spec(std::move(given)) {}
  template <Number T>
  ArgumentSpec(T example) : spec{"", detail::number_of(example).dtype, {}}, is_number(true) {}

  TensorSpec spec;
  bool is_number = false;
};

/// Formats a type as graph files do: "f32[N, 3]".
std::string type_string(DType dtype, const Shape& shape);

}  // namespace fusewright
