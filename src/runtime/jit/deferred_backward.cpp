#include "runtime/jit/deferred_backward.h"

#include "process/fail.h"
#include "process/float_mode.h"

namespace fusewright::detail {
namespace {

std::uint64_t version_of(const Tensor& tensor) { return TensorData::of(tensor).storage->version; }

}  // namespace

void DeferredBackward::split() {
  const std::scoped_lock lock(mutex_);
  if (forward_) return;
  const DefaultFloatMode mode;
  const DefaultFloatScope floats(function_->options().default_float);
  const Recording& whole = function_->recording();
  halves_ = split_for_backward(whole.results_only(), function_->pattern().leaves.size(),
                               repeated_products(function_->device(), function_->options()));
  const bool saves_only_inputs = halves_.forward.outputs.size() == whole.result_count();
  Recording recording = whole.with_results(halves_.forward);
  forward_ = saves_only_inputs
                 ? function_
                 : std::make_shared<Specialisation>(std::move(recording), function_->pattern(),
                                                    function_->options());
}

std::pair<Flat<Tensor>, FlatBackward> DeferredBackward::run_forward(const Arguments& arguments,
                                                                    const SizeBindings& sizes) {
  split();
  CallMemory memory;
  const std::pmr::vector<Argument> inputs = forward_->all_inputs(arguments.leaves, memory);
  std::vector<Saved> saved;
  for (const int position : halves_.saved_inputs) {
    const Argument& input = inputs[position];
    saved.push_back(input.tensor != nullptr ? Saved{*input.tensor, {}, version_of(*input.tensor)}
                                            : Saved{{}, input.number});
  }
  std::vector<Tensor> results =
      forward_calls_
          .find(arguments, {}, [&] { return std::make_shared<Invocation>(forward_, sizes); })
          ->run(inputs);
  const Recording& recording = function_->recording();
  for (const Tensor& intermediate : std::span(results).subspan(recording.result_count()))
    saved.push_back({intermediate, {}, version_of(intermediate)});
  results.resize(recording.result_count());
  return {{std::move(results), recording.output_lengths},
          [self = shared_from_this(), saved = std::move(saved),
           sizes](const std::vector<Tensor>& cotangents) {
            return self->run_backward(saved, sizes, cotangents);
          }};
}

void DeferredBackward::check_cotangents(const std::vector<Tensor>& cotangents,
                                        const SizeBindings& sizes) const {
  const Recording& recording = function_->recording();
  const std::span results = std::span(recording.trace.outputs).first(recording.result_count());
  if (cotangents.size() != results.size())
    fail("backward: {} results need as many cotangents, not {}", results.size(), cotangents.size());
  for (std::size_t i = 0; i < cotangents.size(); ++i) {
    const Tensor& cotangent = cotangents[i];
    const Shape shape = substitute(results[i].shape(), sizes);
    if (cotangent.dtype() != results[i].dtype() || to_shape(cotangent.shape()) != shape)
      fail("backward: cotangent {} is {}, but its result is {}", i + 1, type_of(cotangent),
           type_string(results[i].dtype(), shape));
    if (cotangent.device() != function_->device())
      fail("backward: cotangent {} is on {} but its result is on {}; move it with to()", i + 1,
           cotangent.device().str(), function_->device().str());
  }
}

std::shared_ptr<Invocation> DeferredBackward::bind_backward(const Arguments& arguments,
                                                            const SizeBindings& sizes) {
  constexpr std::size_t most_layouts = 32;
  // The backward half names its own strides.
  SizeBindings known = sizes;
  std::erase_if(known, [](const auto& size) { return Pattern::is_stride(size.first); });
  const std::scoped_lock lock(mutex_);
  for (const auto& backward : backwards_) {
    if (const auto found = backward->pattern().match(arguments, known))
      return std::make_shared<Invocation>(backward, *found);
  }
  std::vector<Shape> shapes = mapped(halves_.backward.inputs, &Value::shape);
  const Pattern pattern = sizes.empty() ? Pattern::of(arguments)
                                        : Pattern::of(arguments).generalised(arguments, shapes);
  if (backwards_.size() == most_layouts) backwards_.erase(backwards_.begin());
  backwards_.push_back(
      std::make_shared<Specialisation>(Recording{halves_.backward}, pattern, function_->options()));
  return std::make_shared<Invocation>(backwards_.back(),
                                      pattern.match(arguments, known).value_or(known));
}

std::vector<Tensor> DeferredBackward::run_backward(const std::vector<Saved>& saved,
                                                   const SizeBindings& sizes,
                                                   const std::vector<Tensor>& cotangents) {
  check_cotangents(cotangents, sizes);
  Arguments arguments;
  for (std::size_t i = 0; i < saved.size(); ++i) {
    const Tensor& tensor = saved[i].tensor;
    if (tensor.defined() && version_of(tensor) != saved[i].version) {
      const std::size_t position = halves_.saved_inputs[i];
      fail("backward: {} was written after the forward call saved it; clone it first",
           position < function_->pattern().leaves.size() ? fmt::format("argument {}", position + 1)
                                                         : "a captured tensor");
    }
    arguments.leaves.push_back(tensor.defined() ? Argument(tensor) : Argument(saved[i].number));
  }
  arguments.leaves.insert(arguments.leaves.end(), cotangents.begin(), cotangents.end());
  return backward_calls_.find(arguments, sizes, [&] { return bind_backward(arguments, sizes); })
      ->run(arguments.leaves);
}

}  // namespace fusewright::detail
