#pragma once

#include <fusewright/detail/compiled.h>

#include <atomic>
#include <mutex>

#include "runtime/executable.h"
#include "runtime/inspection.h"
#include "runtime/tracing.h"

namespace fusewright::detail {

/// A function as traced for one combination of dtypes, shapes, strides and device.
class Specialisation {
 public:
  Specialisation(Recording recording, std::span<const Argument> arguments, JitOptions options);

  const Recording& recording() const { return recording_; }
  Device device() const { return device_; }
  Inspection inspection() const {
    return {recording_.trace, argument_count(), layouts_, options_, device_};
  }

  std::vector<Tensor> run(std::span<const Argument> arguments) const;
  void run_into(std::span<const Tensor> outputs, std::span<const Argument> arguments) const;

 private:
  std::size_t argument_count() const { return layouts_.size() - recording_.captured.size(); }
  void check_outputs(std::span<const Tensor> outputs) const;
  bool can_write_directly(const Tensor& output, std::span<const Argument> arguments) const;
  void execute(std::span<const Argument> arguments, std::span<const Tensor> outputs) const;
  const Executable& executable() const;

  Recording recording_;
  JitOptions options_;
  Device device_ = Device::cpu();
  std::vector<Layout> layouts_;
  std::vector<Sizes> output_shapes_;

  // Compiled on first use, so that `explain` and `dump` need not compile.
  mutable std::mutex compiling_;
  mutable std::unique_ptr<Executable> executable_;
  mutable std::atomic<const Executable*> ready_{nullptr};
};

}  // namespace fusewright::detail
