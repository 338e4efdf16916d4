#include "runtime/specialisation.h"

#include <algorithm>

#include "codegen/cpu/compiler.h"
#include "graph/fail.h"
#include "graph/float_mode.h"
#include "runtime/tensor_data.h"

namespace fusewright::detail {

bool is_aligned(const Tensor& tensor) {
  return reinterpret_cast<std::uintptr_t>(tensor.data()) % 16 == 0;
}

Layout layout_of(const Tensor& tensor) { return {to_shape(tensor.strides()), is_aligned(tensor)}; }

Specialisation::Specialisation(Recording recording, std::span<const Argument> arguments,
                               JitOptions options)
    : recording_(std::move(recording)), options_(std::move(options)) {
  std::vector<Argument> inputs(arguments.begin(), arguments.end());
  inputs.insert(inputs.end(), recording_.captured.begin(), recording_.captured.end());
  for (const Argument& input : inputs) {
    if (input.tensor == nullptr) {
      layouts_.emplace_back();
    } else {
      layouts_.push_back(layout_of(*input.tensor));
      device_ = input.tensor->device();
    }
  }
  for (const Value& output : recording_.trace.outputs)
    output_shapes_.push_back(values_of(output.shape()));
}

const Executable& Specialisation::executable() const {
  if (const Executable* ready = ready_.load(std::memory_order_acquire)) return *ready;
  const std::scoped_lock lock(compiling_);
  if (!executable_) {
    const DefaultFloatMode mode;
    Graph graph(recording_.trace);
    executable_ = options_.reference || !cpu::can_compile()
                      ? make_interpreter(std::move(graph))
                      : load_plan(make_plan(graph, layouts_, backend_of(device_).target(options_),
                                            options_.fuse),
                                  {}, device_, options_);
    ready_.store(executable_.get(), std::memory_order_release);
  }
  return *executable_;
}

void Specialisation::execute(std::span<const Argument> arguments,
                             std::span<const Tensor> outputs) const {
  if (recording_.captured.empty()) return executable().run(arguments, outputs);
  std::vector<Argument> inputs(arguments.begin(), arguments.end());
  inputs.insert(inputs.end(), recording_.captured.begin(), recording_.captured.end());
  executable().run(inputs, outputs);
}

std::vector<Tensor> Specialisation::run(std::span<const Argument> arguments) const {
  std::vector<Tensor> outputs;
  outputs.reserve(output_shapes_.size());
  for (std::size_t i = 0; i < output_shapes_.size(); ++i) {
    outputs.push_back(
        allocate_tensor(output_shapes_[i], recording_.trace.outputs[i].dtype(), device_));
  }
  execute(arguments, outputs);
  return outputs;
}

void Specialisation::check_outputs(std::span<const Tensor> outputs) const {
  const std::vector<Value>& results = recording_.trace.outputs;
  if (outputs.size() != results.size())
    fail("into: the function has {} results, but {} outputs were given", results.size(),
         outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& output = outputs[i];
    if (output.dtype() != results[i].dtype() || output.shape() != output_shapes_[i]) {
      fail("into: output {} is {}, but the result is {}", i + 1, type_of(output),
           type_of(results[i]));
    }
    if (!output.is_writable()) fail("into: output {} was borrowed through a const pointer", i + 1);
    if (may_overlap_itself(output))
      fail("into: the elements of output {} overlap each other", i + 1);
    for (std::size_t other = 0; other < i; ++other) {
      if (share_memory(output, outputs[other])) {
        fail("into: outputs {} and {} overlap", other + 1, i + 1);
      }
    }
  }
}

bool Specialisation::can_write_directly(const Tensor& output,
                                        std::span<const Argument> arguments) const {
  const auto overlaps = [&](const Argument& input) {
    return input.tensor != nullptr && may_overlap(output, *input.tensor);
  };
  return output.is_contiguous() && std::ranges::none_of(arguments, overlaps) &&
         std::ranges::none_of(recording_.captured, overlaps);
}

void Specialisation::run_into(std::span<const Tensor> outputs,
                              std::span<const Argument> arguments) const {
  check_outputs(outputs);
  const auto is_direct = [&](const Tensor& output) {
    return can_write_directly(output, arguments);
  };
  for (const Tensor& output : outputs) output.mutable_data();
  if (std::ranges::all_of(outputs, is_direct)) return execute(arguments, outputs);
  std::vector<Tensor> staged;
  staged.reserve(outputs.size());
  for (const Tensor& output : outputs)
    staged.push_back(is_direct(output) ? output
                                       : allocate_tensor(output.shape(), output.dtype(), device_));
  execute(arguments, staged);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (staged[i].data() != outputs[i].data()) outputs[i].copy_from(staged[i]);
  }
}

}  // namespace fusewright::detail
