#pragma once

#include <fusewright/detail/scalar.h>
#include <fusewright/dim.h>
#include <fusewright/dtype.h>

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <variant>

namespace fusewright {

class Selection;
class Subscript;
class Tensor;

namespace detail {
struct Node;
}

/// A cheap, immutable handle to one result in a graph. It has a type, but no data and no device.
class Value {
 public:
  /// No value, like Python's `None`.
  Value() = default;
  /// A weak constant.
  template <Number T>
  Value(T number) : Value(detail::number_of(number)) {}
  /// Captures a tensor, whose contents are read at each call. Throws outside `jit`.
  Value(const Tensor& tensor);
  /// A size as a weak integer.
  explicit Value(const Dim& size);

  bool defined() const { return node_ != nullptr; }
  DType dtype() const;
  const Shape& shape() const;
  int ndim() const { return static_cast<int>(shape().size()); }

  /// NumPy's `x[0]`, and with braces its `x[..., 1:3, None]`: `x[{ellipsis, Slice{1, 3},
  /// newaxis}]`.
  /// The result is const, so that `x[0] = y`, which would change nothing, does not compile.
  const Value operator[](const Subscript& item) const;
  const Value operator[](std::initializer_list<Subscript> items) const;

  /// The same elements, for an update: `x.at(i).set(y)`. Positions may be computed.
  Selection at(const Subscript& item) const;
  Selection at(std::initializer_list<Subscript> items) const;

  /// A value has no contents while it is traced. Use `where` in place of `if`.
  explicit operator bool() const = delete;

 private:
  friend struct detail::Node;
  explicit Value(detail::TypedScalar number);

  std::shared_ptr<const detail::Node> node_;
};

/// Python's `start:stop:step`. `Slice{}` is the whole axis.
struct Slice {
  std::optional<Dim> start = {};
  std::optional<Dim> stop = {};
  std::int64_t step = 1;
};

struct NewAxis {};
struct Ellipsis {};
inline constexpr NewAxis newaxis;
inline constexpr Ellipsis ellipsis;

/// A position, a slice, an array of positions, `newaxis` or `ellipsis`.
class Subscript {
 public:
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Subscript(T position) : item(Dim(position)) {}
  Subscript(const Dim& position) : item(position) {}
  Subscript(const Slice& slice) : item(slice) {}
  template <std::convertible_to<Value> T>
    requires(!Number<T>)
  Subscript(const T& positions) : item(Value(positions)) {}
  Subscript(NewAxis axis) : item(axis) {}
  Subscript(Ellipsis axes) : item(axes) {}

  std::variant<Dim, Slice, Value, NewAxis, Ellipsis> item;
};

/// Some elements of an array. Each method returns the whole array with those changed, in its own
/// dtype. `update` must broadcast to their shape.
class Selection {
 public:
  Selection(Value array, std::vector<Subscript> items)
      : array_(std::move(array)), items_(std::move(items)) {}

  /// Where a position is repeated, the last update wins.
  [[nodiscard]] Value set(const Value& update) const;
  /// Where a position is repeated, all its updates are added.
  [[nodiscard]] Value add(const Value& update) const;

 private:
  Value array_;
  std::vector<Subscript> items_;
};

}  // namespace fusewright
