#include "runtime/jit/tracing.h"

#include <fusewright/autodiff.h>
#include <fusewright/ops.h>

#include <algorithm>
#include <utility>

#include "graph/loops/tracing.h"
#include "graph/operations/promotion.h"
#include "graph/passes/default_float.h"
#include "process/fail.h"
#include "runtime/tensor/cell.h"
#include "runtime/tensor/tensor_data.h"

namespace fusewright {
namespace detail {
namespace {

class CaptureScope {
 public:
  explicit CaptureScope(Recording& recording)
      : recording(recording), outer_(std::exchange(current, this)) {}
  CaptureScope(const CaptureScope&) = delete;
  CaptureScope& operator=(const CaptureScope&) = delete;
  ~CaptureScope() { current = outer_; }

  static CaptureScope& active() {
    if (current == nullptr) {
      fail(
          "operations on a Tensor or a Variable only work inside a function that is given to jit; "
          "write the maths "
          "on Values there, and call the result with tensors");
    }
    return *current;
  }

  const Variable& variable_for(const Tensor& tensor) {
    Variable& variable = plain_tensors_[&TensorData::of(tensor)];
    return variable.defined()
               ? variable
               : variable = Cell::holding({.tensor = tensor, .is_plain_tensor = true});
  }

  Value read(const Variable& variable) { return latest_[capture(variable)]; }

  void write(const Variable& variable, const Value& value) {
    if (StepScope::depth() > step_depth_)
      fail(
          "assign: cannot write inside a loop, a branch or a checkpoint; return the value from it, "
          "and assign that");
    const int position = capture(variable);
    const Value& old = latest_[position];
    if (!is_updatable(variable.tensor()))
      fail("assign: the target must be writable and row-major, and on a GPU aligned to 16 bytes");
    if (is_floating(value.dtype()) && !is_floating(old.dtype()))
      fail("assign: cannot write {} into {}; cast it first", type_of(value), type_of(old));
    if (broadcast_shapes("assign", std::vector{old, value}) != old.shape())
      fail("assign: cannot write {} into {}", type_of(value), type_of(old));
    const bool fits =
        value.dtype() == old.dtype() && value.shape() == old.shape() && !Node::of(value).weak;
    const Value stored = fits ? value : broadcast_to(cast(value, old.dtype()), old.shape());
    Call cut = Node::of(stop_gradient(stored)).call();
    cut.replaced = old;
    latest_[position] = mark(std::move(cut), {stored}, stored);
    if (std::ranges::find(recording.updated, position) == recording.updated.end())
      recording.updated.push_back(position);
  }

  void add_updates() const {
    for (const int position : recording.updated) {
      recording.trace.outputs.push_back(latest_[position]);
      recording.trace.output_names.push_back(fmt::format("new_captured{}", position));
    }
  }

  static inline thread_local CaptureScope* current = nullptr;
  Recording& recording;

 private:
  int capture(const Variable& variable) {
    const Cell& cell = Cell::of(variable);
    require_values(variable);
    const auto [entry, is_new] = positions_.emplace(&cell, static_cast<int>(latest_.size()));
    if (!is_new) return entry->second;
    const Tensor& tensor = cell.tensor;
    latest_.push_back(make_input(fmt::format("captured{}", entry->second), tensor.dtype(),
                                 to_shape(tensor.shape())));
    recording.trace.inputs.push_back(latest_.back());
    recording.captured.push_back(variable);
    depend_on([variable, dtype = tensor.dtype(), shape = tensor.shape(), device = tensor.device(),
               is_dense = tensor.is_contiguous() && is_aligned(tensor)] {
      const TensorData& now = TensorData::of(variable.tensor());
      return now.dtype == dtype && now.device == device && now.shape == shape &&
             (is_dense || !variable.tensor().is_contiguous() || !is_aligned(variable.tensor()));
    });
    return entry->second;
  }

  CaptureScope* outer_;
  int step_depth_ = StepScope::depth();
  std::unordered_map<const TensorData*, Variable> plain_tensors_;
  std::unordered_map<const Cell*, int> positions_;
  /// What reading each captured variable gives by now.
  std::vector<Value> latest_;
};

}  // namespace

bool Recording::is_current() const {
  return std::ranges::all_of(guards, [](const auto& holds) { return holds(); });
}

void require_values(const Variable& variable) {
  if (!Cell::of(variable).has_values)
    fail(
        "the program's weights have no values; fill them with load_state, or load the saved "
        ".safetensors program");
}

std::vector<Update> Recording::updates(std::size_t argument_count) const {
  std::vector<Update> list;
  list.reserve(updated.size());
  for (const int position : updated)
    list.push_back({static_cast<int>(argument_count) + position,
                    static_cast<int>(result_count() + list.size())});
  return list;
}

Trace Recording::results_only() const {
  Trace results = trace;
  results.outputs.resize(result_count());
  results.output_names.resize(result_count());
  return results;
}

Recording Recording::with_results(Trace results) const {
  for (std::size_t i = result_count(); i < trace.outputs.size(); ++i) {
    results.outputs.push_back(trace.outputs[i]);
    results.output_names.push_back(trace.output_names[i]);
  }
  Recording changed = *this;
  changed.trace = std::move(results);
  return changed;
}

bool is_tracing() { return CaptureScope::current != nullptr; }

void depend_on(std::function<bool()> guard) {
  if (is_tracing()) CaptureScope::current->recording.guards.push_back(std::move(guard));
}

Recording record(const FlatFunction<Value>& function, const Flat<Value>& inputs) {
  Recording recording;
  recording.trace.inputs = inputs.leaves;
  CaptureScope scope(recording);
  Flat<Value> outputs = function(inputs);
  for (const Value& output : outputs.leaves)
    recording.trace.outputs.push_back(
        Node::of(output).adapts ? convert_to(output, {default_float()}) : strengthened(output));
  recording.trace.output_names = default_output_names(outputs.leaves.size());
  recording.output_lengths = std::move(outputs.lengths);
  scope.add_updates();
  return recording;
}

}  // namespace detail

using detail::CaptureScope;

Value::Value(const Tensor& tensor) : Value(CaptureScope::active().variable_for(tensor).value()) {}

Value Variable::value() const { return defined() ? CaptureScope::active().read(*this) : Value(); }

void assign(const Variable& target, const Value& value) {
  CaptureScope::active().write(target, value);
}

void assign(const Tensor& target, const Value& value) {
  assign(CaptureScope::active().variable_for(target), value);
}

}  // namespace fusewright
