#include "runtime/specialisation.h"

#include "codegen/cpu/compiler.h"
#include "graph/fail.h"
#include "graph/float_mode.h"
#include "runtime/random_state.h"
#include "runtime/tensor_data.h"

namespace fusewright::detail {
namespace {

/// The CPU if there are only numbers.
Device common_device(const Pattern& pattern, const std::vector<Tensor>& captured) {
  const Device device =
      pattern.device.value_or(captured.empty() ? Device::cpu() : captured.front().device());
  for (const Tensor& tensor : captured) {
    if (tensor.device() == device) continue;
    const auto first = std::ranges::find(pattern.leaves, false, &Pattern::Leaf::is_number);
    fail("a captured tensor is on {} but {} is on {}; move one of them with to()",
         tensor.device().str(),
         first != pattern.leaves.end()
             ? fmt::format("argument {}", first - pattern.leaves.begin() + 1)
             : "another",
         device.str());
  }
  return device;
}

}  // namespace

Specialisation::Specialisation(Recording recording, Pattern pattern, JitOptions options)
    : recording_(std::move(recording)),
      pattern_(std::move(pattern)),
      options_(std::move(options)),
      device_(common_device(pattern_, recording_.captured)) {}

Inspection Specialisation::inspection() const {
  Inspection result{recording_.trace, pattern_.leaves.size(), {}, options_, device_};
  for (const Pattern::Leaf& leaf : pattern_.leaves) result.layouts.push_back(leaf.layout);
  for (const Tensor& tensor : recording_.captured) result.layouts.push_back(layout_of(tensor));
  result.layouts.resize(recording_.trace.inputs.size());
  return result;
}

std::vector<Argument> Specialisation::all_inputs(std::span<const Argument> arguments) const {
  std::vector<Argument> inputs(arguments.begin(), arguments.end());
  inputs.insert(inputs.end(), recording_.captured.begin(), recording_.captured.end());
  if (inputs.size() < recording_.trace.inputs.size()) inputs.emplace_back(next_random_key());
  return inputs;
}

const Binder& Specialisation::compiled() const {
  const std::scoped_lock lock(compiling_);
  if (binder_) return binder_;
  const DefaultFloatMode mode;
  if (options_.reference || (device_ == Device::cpu() && !cpu::can_compile()))
    return binder_ = make_interpreter(recording_.trace);
  return binder_ = load_plan(make_plan(Graph(recording_.trace), inspection().layouts,
                                       backend_of(device_).target(options_), options_.fuse),
                             device_, options_);
}

}  // namespace fusewright::detail
