#include "runtime/specialisation.h"

#include <algorithm>

#include "codegen/cpu/compiler.h"
#include "graph/fail.h"
#include "graph/float_mode.h"
#include "runtime/tensor_data.h"

namespace fusewright::detail {

namespace {

/// The CPU if there are only numbers.
Device common_device(const std::vector<Argument>& inputs, std::size_t argument_count) {
  const auto first =
      std::ranges::find_if(inputs, [](const Argument& input) { return input.tensor != nullptr; });
  if (first == inputs.end()) return Device::cpu();
  const auto where = [&](auto input) {
    const std::size_t position = input - inputs.begin();
    return fmt::format(
        "{} is on {}",
        position < argument_count ? fmt::format("argument {}", position + 1) : "a captured tensor",
        input->tensor->device().str());
  };
  for (auto input = first; input != inputs.end(); ++input) {
    if (input->tensor != nullptr && input->tensor->device() != first->tensor->device())
      fail("{} but {}; move one of them with to()", where(input), where(first));
  }
  return first->tensor->device();
}

}  // namespace

Specialisation::Specialisation(Recording recording, std::span<const Argument> arguments,
                               JitOptions options)
    : recording_(std::move(recording)), options_(std::move(options)) {
  std::vector<Argument> inputs(arguments.begin(), arguments.end());
  inputs.insert(inputs.end(), recording_.captured.begin(), recording_.captured.end());
  device_ = common_device(inputs, arguments.size());
  for (const Argument& input : inputs)
    layouts_.push_back(input.tensor == nullptr ? Layout() : layout_of(*input.tensor));
  for (const Value& output : recording_.trace.outputs)
    output_shapes_.push_back(values_of(output.shape()));
}

const Executable& Specialisation::executable() const {
  if (const Executable* ready = ready_.load(std::memory_order_acquire)) return *ready;
  const std::scoped_lock lock(compiling_);
  if (!executable_) {
    const DefaultFloatMode mode;
    Graph graph(recording_.trace);
    executable_ = options_.reference || (device_ == Device::cpu() && !cpu::can_compile())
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
    if (output.device() != device_)
      fail("into: output {} is on {} but the function runs on {}; move it with to()", i + 1,
           output.device().str(), device_.str());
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
  // GPU kernels store 16 bytes at a time.
  return output.is_contiguous() && (device_ == Device::cpu() || is_aligned(output)) &&
         std::ranges::none_of(arguments, overlaps) &&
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
