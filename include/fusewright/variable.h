#pragma once

// State that compiled functions read and update.

#include <fusewright/tensor.h>
#include <fusewright/value.h>

#include <memory>

namespace fusewright {

namespace detail {
struct Cell;
}

/// A shared cell that holds a tensor. A compiled function reads whichever tensor it holds at the
/// time of the call, and is traced again if that has another dtype, shape or device.
class Variable {
 public:
  /// No cell. As a value it is `{}`.
  Variable() = default;
  /// Shares the tensor's memory if that is writable, row-major and aligned, and otherwise copies
  /// it.
  explicit Variable(const Tensor& tensor);

  bool defined() const { return cell_ != nullptr; }
  const Tensor& tensor() const;
  /// Refills the cell for every copy of this handle. No call that reads it may be under way.
  void reset(const Tensor& tensor) const;

  /// Inside a trace: what was last assigned to it, or else its contents at the start of the call.
  Value value() const;
  operator Value() const { return value(); }

 private:
  friend struct detail::Cell;

  std::shared_ptr<detail::Cell> cell_;
};

/// Inside a trace: each call writes `value` into the target's memory, after every read of the old
/// contents. The value is broadcast to the target's shape, and converted within its kind of dtype.
/// No gradient flows through it.
void assign(const Variable& target, const Value& value);
void assign(const Tensor& target, const Value& value);

}  // namespace fusewright
