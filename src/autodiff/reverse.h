#pragma once

#include "autodiff/cotangent.h"

namespace fusewright::detail {

/// What becomes of the masks of cotangents.
enum class Masks : std::uint8_t {
  /// They are applied at once. That is enough for a gradient which is only to be transposed.
  applied,
  carried,
  /// They are carried through small products and slices too, so that constant ones remove work.
  kept_apart,
};

/// `gradients`, for cotangents that may have masks. One with no value stands for zeros.
std::vector<Value> masked_gradients(const std::vector<Value>& outputs,
                                    const std::vector<Value>& inputs,
                                    const std::vector<Cotangent>& cotangents, Masks masks);

/// The same for one step of a loop. The masks stay apart, and a few elements of a long array cost
/// only those.
std::vector<Cotangent> step_cotangents(const std::vector<Value>& outputs,
                                       const std::vector<Value>& inputs,
                                       const std::vector<Cotangent>& cotangents);

/// For each output, whether a gradient could flow from it to any of the inputs.
std::vector<bool> depend_on_any(const std::vector<Value>& outputs,
                                const std::vector<Value>& inputs);

/// A derivative for an input that `adapts` gets the dtype of the outputs. Others stay as they are.
Value in_dtype_met(const Value& derivative, const Value& input, const std::vector<Value>& outputs);

/// For each value, zeros with an identity of their own. The gradient of a function that is linear
/// in them is its transpose.
std::vector<Value> linear_stand_ins(const std::vector<Value>& values);

}  // namespace fusewright::detail
