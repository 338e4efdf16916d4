#include "runtime/jit/invocation.h"

#include <algorithm>
#include <list>

#include "process/exit.h"
#include "process/fail.h"
#include "process/float_mode.h"
#include "runtime/cuda/gpu.h"
#include "runtime/jit/destinations.h"
#include "runtime/reference/reference.h"
#include "runtime/tensor/overlap.h"
#include "runtime/tensor/tensor_data.h"

namespace fusewright::detail {

namespace {

/// Counts a write as it starts and again as it ends, since kernels may derive something from the
/// old contents in between.
class Writing {
 public:
  explicit Writing(std::span<const Tensor> targets) : targets_(targets) { count(); }
  Writing(const Writing&) = delete;
  Writing& operator=(const Writing&) = delete;
  ~Writing() { count(); }

 private:
  void count() const noexcept {
    for (const Tensor& target : targets_) ++TensorData::of(target).storage->version;
  }

  std::span<const Tensor> targets_;
};

bool has_convolutions(const Trace& trace) {
  return Graph(trace).has([](const Node& node) { return is_convolution(node.op); });
}

/// Copies each input that shares memory with an updated one. The result holds the copies.
std::list<Tensor> separate_from_updates(std::span<Argument> inputs,
                                        const std::vector<Update>& updates) {
  CallMemory memory;
  std::pmr::vector<bool> is_updated(inputs.size(), false, &memory);
  // By the address past the end.
  std::pmr::map<const std::byte*, const Tensor*> updated(&memory);
  const auto overlaps = [&](const Tensor& tensor) {
    const auto next = tensor.size() == 0
                          ? updated.end()
                          : updated.upper_bound(extent_of(TensorData::of(tensor)).first);
    return next != updated.end() && may_overlap(tensor, *next->second);
  };
  for (const Update& update : updates) {
    const Tensor& tensor = *inputs[update.input].tensor;
    if (overlaps(tensor))
      fail("assign: two targets share memory; to tie them, copy one Variable to the other");
    if (tensor.size() > 0) updated.emplace(extent_of(TensorData::of(tensor)).second, &tensor);
    is_updated[update.input] = true;
  }
  std::list<Tensor> copies;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Tensor* tensor = inputs[i].tensor;
    if (tensor == nullptr || is_updated[i] || !overlaps(*tensor)) continue;
    // The copy must have the layout that was compiled for.
    const TensorData& layout = TensorData::of(*tensor);
    const auto [begin, end] = extent_of(layout);
    const Tensor& bytes =
        copies.emplace_back(Tensor::borrow(begin, u8, {end - begin}, {}, layout.device).clone());
    inputs[i] = copies.emplace_back(
        Tensor::borrow(static_cast<const std::byte*>(bytes.data()) + (layout.data - begin),
                       layout.dtype, layout.shape, layout.strides, layout.device));
  }
  return copies;
}

}  // namespace

Invocation::Invocation(std::shared_ptr<const Specialisation> function, SizeBindings sizes,
                       bool is_compiled_ahead)
    : function_(std::move(function)),
      sizes_(std::move(sizes)),
      updates_(function_->recording().updates(function_->pattern().leaves.size())),
      may_overwrite_(!is_compiled_ahead && function_->can_overwrite()) {
  const Recording& recording = function_->recording();
  for (const Value& output : std::span(recording.trace.outputs).first(recording.result_count())) {
    const Shape shape = substitute(output.shape(), sizes_);
    check_shape("a result", shape);
    output_shapes_.push_back(values_of(shape));
  }
}

const Executable& Invocation::executable() const {
  const Executable* ready = ready_.load(std::memory_order_acquire);
  if (ready != nullptr && !(is_exiting() && has_convolutions(function_->recording().trace)))
    return *ready;
  const Executable& bound = executable({});
  ready_.store(&bound, std::memory_order_release);
  return bound;
}

const Executable& Invocation::executable(std::span<const Update> overwrites) const {
  const std::scoped_lock lock(binding_);
  if (is_exiting() && function_->device() == Device::cpu()) {
    if (!at_exit_) at_exit_ = make_interpreter(function_->recording().trace)(sizes_);
    return *at_exit_;
  }
  for (const auto& [known, bound] : executables_) {
    if (std::ranges::equal(known, overwrites)) return *bound;
  }
  const DefaultFloatMode mode;
  const std::vector<Update> listed(overwrites.begin(), overwrites.end());
  return *executables_.emplace_back(listed, function_->compiled(listed)(sizes_)).second;
}

void Invocation::execute(const Executable& executable, std::span<const Argument> arguments,
                         std::span<const Tensor> outputs) const {
  const Recording& recording = function_->recording();
  const bool has_all = arguments.size() == recording.trace.inputs.size();
  if (has_all && recording.updated.empty()) return executable.run(arguments, outputs);
  CallMemory memory;
  std::pmr::vector<Argument> inputs = function_->all_inputs(arguments, memory);
  std::pmr::vector<Tensor> targets(&memory);
  targets.reserve(outputs.size() + updates_.size());
  targets.assign(outputs.begin(), outputs.end());
  for (const Update& update : updates_) targets.push_back(*inputs[update.input].tensor);
  const Writing writing(targets);
  const std::list<Tensor> copies = separate_from_updates(inputs, updates_);
  executable.run(inputs, targets);
}

std::vector<Tensor> Invocation::run(std::span<const Argument> arguments) const {
  const cuda::CallScope scope(function_->device());
  std::vector<Tensor> outputs;
  outputs.reserve(output_shapes_.size());
  for (std::size_t i = 0; i < output_shapes_.size(); ++i) {
    outputs.push_back(allocate_tensor(
        output_shapes_[i], function_->recording().trace.outputs[i].dtype(), function_->device()));
  }
  execute(executable(), arguments, outputs);
  return outputs;
}

void Invocation::check_outputs(std::span<const Tensor> outputs) const {
  const std::span results =
      std::span(function_->recording().trace.outputs).first(output_shapes_.size());
  if (outputs.size() != results.size())
    fail("into: the function has {} results, but {} outputs were given", results.size(),
         outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& output = outputs[i];
    if (output.dtype() != results[i].dtype() || output.shape() != output_shapes_[i]) {
      fail("into: output {} is {}, but the result is {}", i + 1, type_of(output),
           type_string(results[i].dtype(), to_shape(output_shapes_[i])));
    }
    if (output.device() != function_->device())
      fail("into: output {} is on {} but the function runs on {}; move it with to()", i + 1,
           output.device().str(), function_->device().str());
    if (!output.is_writable()) fail("into: output {} was borrowed through a const pointer", i + 1);
    for (const int position : function_->recording().updated) {
      if (share_memory(output, function_->recording().captured[position].tensor()))
        fail("into: output {} overlaps a tensor that the function assigns", i + 1);
    }
    if (may_overlap_itself(output))
      fail("into: the elements of output {} overlap each other", i + 1);
  }
}

void Invocation::run_into(std::span<const Tensor> outputs,
                          std::span<const Argument> arguments) const {
  check_outputs(outputs);
  const cuda::CallScope scope(function_->device());
  Destinations destinations(outputs);
  for (int i = 0; i < std::ssize(arguments); ++i) {
    if (arguments[i].tensor != nullptr)
      destinations.note_input(*arguments[i].tensor, may_overwrite_ ? i : Destinations::kept);
  }
  for (const Variable& variable : function_->recording().captured)
    destinations.note_input(variable.tensor(), Destinations::kept);
  const std::span<const Update> overwrites = destinations.overwrites();
  const Executable& chosen = overwrites.empty() ? executable() : executable(overwrites);
  const Writing writing(outputs);
  if (!destinations.stages_any()) return execute(chosen, arguments, outputs);
  std::vector<Tensor> staged(outputs.begin(), outputs.end());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (destinations.is_staged(i))
      staged[i] = allocate_tensor(outputs[i].shape(), outputs[i].dtype(), function_->device(),
                                  Lifetime::call);
  }
  execute(chosen, arguments, staged);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (staged[i].data() != outputs[i].data()) outputs[i].copy_from(staged[i]);
  }
}

}  // namespace fusewright::detail
