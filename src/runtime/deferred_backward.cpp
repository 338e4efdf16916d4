#include "runtime/deferred_backward.h"

#include "autodiff/backward.h"
#include "graph/fail.h"
#include "graph/float_mode.h"

namespace fusewright::detail {
namespace {

std::uint64_t version_of(const Tensor& tensor) { return TensorData::of(tensor).storage->version; }

}  // namespace

DeferredBackward::DeferredBackward(const Recording& forward, Device device, JitOptions options)
    : device_(device),
      options_(std::move(options)),
      captured_(forward.captured),
      argument_count_(forward.trace.inputs.size() - captured_.size()) {
  const DefaultFloatMode mode;
  const BackwardTrace backward = backward_of(forward.trace, argument_count_);
  trace_ = backward.trace;
  saved_positions_ = backward.saved;
}

FlatBackward DeferredBackward::save(std::span<const Argument> arguments) {
  std::vector<Saved> saved;
  for (const std::size_t position : saved_positions_) {
    const Argument input =
        position < argument_count_ ? arguments[position] : captured_[position - argument_count_];
    saved.push_back(input.tensor != nullptr ? Saved{*input.tensor, {}, version_of(*input.tensor)}
                                            : Saved{{}, input.number});
  }
  return [self = shared_from_this(), saved = std::move(saved)](
             const std::vector<Tensor>& cotangents) { return self->run(saved, cotangents); };
}

std::vector<Tensor> DeferredBackward::run(const std::vector<Saved>& saved,
                                          const std::vector<Tensor>& cotangents) {
  const std::span<const Value> expected = std::span(trace_.inputs).subspan(saved.size());
  if (cotangents.size() != expected.size())
    fail("backward: {} results need as many cotangents, not {}", expected.size(),
         cotangents.size());
  Arguments arguments;
  for (std::size_t i = 0; i < saved.size(); ++i) {
    const Tensor& tensor = saved[i].tensor;
    if (tensor.defined() && version_of(tensor) != saved[i].version) {
      const std::size_t position = saved_positions_[i];
      fail("backward: {} was written after the forward call saved it; clone it first",
           position < argument_count_ ? fmt::format("argument {}", position + 1)
                                      : "a captured tensor");
    }
    arguments.leaves.push_back(tensor.defined() ? Argument(tensor) : Argument(saved[i].number));
  }
  for (std::size_t i = 0; i < cotangents.size(); ++i) {
    if (type_of(cotangents[i]) != type_of(expected[i])) {
      fail("backward: cotangent {} is {}, but its result is {}", i + 1, type_of(cotangents[i]),
           type_of(expected[i]));
    }
    if (cotangents[i].device() != device_)
      fail("backward: cotangent {} is on {} but its result is on {}; move it with to()", i + 1,
           cotangents[i].device().str(), device_.str());
    arguments.leaves.emplace_back(cotangents[i]);
  }
  const auto make = [&] {
    return std::make_unique<Specialisation>(Recording{trace_, {}, {}}, arguments.leaves, options_);
  };
  return specialisations_.find(arguments, make).run(arguments.leaves);
}

}  // namespace fusewright::detail
