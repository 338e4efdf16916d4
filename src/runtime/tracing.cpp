#include "runtime/tracing.h"

#include <utility>

#include "graph/fail.h"
#include "graph/promotion.h"
#include "runtime/tensor_data.h"

namespace fusewright {
namespace detail {
namespace {

class CaptureScope {
 public:
  explicit CaptureScope(Recording& recording)
      : recording_(recording), outer_(std::exchange(current, this)) {}
  CaptureScope(const CaptureScope&) = delete;
  CaptureScope& operator=(const CaptureScope&) = delete;
  ~CaptureScope() { current = outer_; }

  Value capture(const Tensor& tensor) {
    Value& input = inputs_[&TensorData::of(tensor)];
    if (!input.defined()) {
      input = make_input(fmt::format("captured{}", recording_.captured.size()), tensor.dtype(),
                         to_shape(tensor.shape()));
      recording_.trace.inputs.push_back(input);
      recording_.captured.push_back(tensor);
    }
    return input;
  }

  static inline thread_local CaptureScope* current = nullptr;

 private:
  Recording& recording_;
  CaptureScope* outer_;
  std::unordered_map<const TensorData*, Value> inputs_;
};

}  // namespace

bool is_tracing() { return CaptureScope::current != nullptr; }

Recording record(const FlatFunction<Value>& function, const Flat<Value>& inputs) {
  Recording recording;
  recording.trace.inputs = inputs.leaves;
  CaptureScope scope(recording);
  Flat<Value> outputs = function(inputs);
  for (const Value& output : outputs.leaves)
    recording.trace.outputs.push_back(strengthened(output));
  recording.trace.output_names = default_output_names(outputs.leaves.size());
  recording.output_lengths = std::move(outputs.lengths);
  return recording;
}

}  // namespace detail

Value::Value(const Tensor& tensor) {
  if (detail::CaptureScope::current == nullptr) {
    detail::fail(
        "operations on a Tensor only work inside a function that is given to jit; write the maths "
        "on Values there, and call the result with tensors");
  }
  *this = detail::CaptureScope::current->capture(tensor);
}

}  // namespace fusewright
