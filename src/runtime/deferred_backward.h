#pragma once

#include "runtime/signature_cache.h"

namespace fusewright::detail {

/// The backward half of `vjp` for one specialisation. It saves only inputs, and recomputes the
/// rest.
class DeferredBackward : public std::enable_shared_from_this<DeferredBackward> {
 public:
  DeferredBackward(const Recording& forward, Device device, JitOptions options);

  /// Keeps those of the forward call's arguments and captured tensors that the backward reads.
  FlatBackward save(std::span<const Argument> arguments);

 private:
  struct Saved {
    /// Undefined for a number.
    Tensor tensor;
    TypedScalar number;
    std::uint64_t version = 0;
  };

  std::vector<Tensor> run(const std::vector<Saved>& saved, const std::vector<Tensor>& cotangents);

  Device device_;
  JitOptions options_;
  std::vector<Tensor> captured_;
  /// From the saved inputs and then the cotangents, to the gradients.
  Trace trace_;
  std::vector<int> saved_positions_;
  std::size_t argument_count_;
  SignatureCache<Specialisation> specialisations_;
};

}  // namespace fusewright::detail
