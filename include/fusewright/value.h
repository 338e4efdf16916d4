#pragma once

#include <fusewright/detail/scalar.h>
#include <fusewright/dim.h>
#include <fusewright/dtype.h>

#include <memory>

namespace fusewright {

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

  /// A value has no contents while it is traced. Use `where` in place of `if`.
  explicit operator bool() const = delete;

 private:
  friend struct detail::Node;
  explicit Value(detail::TypedScalar number);

  std::shared_ptr<const detail::Node> node_;
};

}  // namespace fusewright
