#pragma once

#include "runtime/specialisation.h"

namespace fusewright::detail {

/// A specialisation with a value for each named size, and so all that a repeated call needs.
class Invocation {
 public:
  Invocation(std::shared_ptr<const Specialisation> function, SizeBindings sizes);

  const Specialisation& function() const { return *function_; }
  const SizeBindings& sizes() const { return sizes_; }
  bool is_current() const { return function_->recording().is_current(); }

  /// Each takes either the arguments, or `all_inputs` of them.
  std::vector<Tensor> run(std::span<const Argument> arguments) const;
  void run_into(std::span<const Tensor> outputs, std::span<const Argument> arguments) const;

 private:
  void check_outputs(std::span<const Tensor> outputs) const;
  bool can_write_directly(const Tensor& output, std::span<const Argument> arguments) const;
  void execute(std::span<const Argument> arguments, std::span<const Tensor> outputs) const;
  const Executable& executable() const;

  std::shared_ptr<const Specialisation> function_;
  SizeBindings sizes_;
  std::vector<Sizes> output_shapes_;

  // Bound on first use, since `vjp` may run another forward function instead.
  mutable std::mutex binding_;
  mutable std::unique_ptr<Executable> executable_;
  mutable std::atomic<const Executable*> ready_{nullptr};
};

}  // namespace fusewright::detail
