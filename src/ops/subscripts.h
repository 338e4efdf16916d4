#pragma once

#include <fusewright/value.h>

#include <span>

namespace fusewright::detail {

/// Applies the items of one subscript in turn, so that a caller can tell which of them failed.
class SubscriptWalk {
 public:
  SubscriptWalk(Value x, std::span<const Subscript> items);

  void step(const Subscript& next);
  const Value& result() const { return x_; }

 private:
  Value x_;
  int axis_ = 0;
  /// The axes that an ellipsis stands for.
  int skipped_ = 0;
  /// The items that are positions, or arrays of them.
  int picks_ = 0;
};

}  // namespace fusewright::detail
