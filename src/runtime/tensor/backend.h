#pragma once

#include <fusewright/detail/compiled.h>
#include <fusewright/device.h>
#include <fusewright/options.h>
#include <fusewright/tensor.h>

#include <memory>
#include <string>

#include "graph/index_fault.h"
#include "kernel/step.h"
#include "kernel/target.h"

namespace fusewright::detail {

/// The most freed memory that a device keeps for later tensors.
inline constexpr std::int64_t max_cached_bytes = std::int64_t{1} << 30;

/// One of a plan's launches, with a value for each named size.
struct BoundLaunch {
  int phase = 0;
  std::int64_t tasks = 0;
  /// The arguments after the buffers.
  std::span<const std::int64_t> sizes = {};
  /// How many threads are worth waking, on a CPU.
  int threads = 1;
  /// For a library call whose second operand is one of the function's inputs, that input.
  const Tensor* weights = nullptr;
  /// Whether the host may interrupt it.
  bool may_stop = false;
};

/// A kernel that has been compiled and loaded.
class LoadedKernel {
 public:
  virtual ~LoadedKernel() = default;
  virtual void launch(const BoundLaunch& launch, void* const* buffers) const = 0;
};

/// Work that a device has been given, and may not have run.
struct Queued {
  std::span<const Argument> read;
  std::span<const Tensor> written;
  /// Holds its kernels.
  std::shared_ptr<const void> code = {};
  bool checks_indices = false;
};

/// Makes a plan's launches cheaper when they are repeated. It is thread-safe.
class Replay {
 public:
  /// Every address and number that the launches are given.
  using Arguments = std::vector<std::int64_t>;

  virtual ~Replay() = default;
  /// Does what `launch` does.
  virtual void run(Arguments arguments, const std::function<void()>& launch) = 0;
};

/// What the runtime needs of a device.
class Backend {
 public:
  enum class Direction : std::uint8_t { within, from_host, to_host };

  virtual ~Backend() = default;

  virtual void* allocate(std::int64_t bytes) const = 0;
  virtual void deallocate(void* block, std::int64_t bytes) const = 0;
  /// Returns freed memory to the system.
  virtual void release_cached_memory() const = 0;
  /// Throws if kernels could not use a caller's pointer. A described one is known to be the
  /// device's.
  virtual void check_borrowed(const void* pointer, DType dtype, bool is_described) const = 0;
  /// A copy to or from the host has finished when this returns.
  virtual void copy(void* target, const void* source, std::int64_t bytes,
                    Direction direction) const = 0;
  virtual void synchronize() const = 0;
  /// Where this thread's kernels report a bad index, for `synchronize` to throw. Null if launches
  /// finish before they return, so that each call can have its own.
  virtual IndexFault* fault_record() const = 0;
  /// Lets a device that works behind the host keep what the work needs.
  virtual void note_queued(const Queued& /*work*/) const {}
  /// Drops `kept` once the work that this thread has queued has run. It does not throw.
  virtual void keep_for_queued_work(std::shared_ptr<const void> kept) const { kept.reset(); }
  /// Null if launches are as cheap as they can be.
  virtual std::unique_ptr<Replay> make_replay() const { return nullptr; }
  /// In seconds.
  virtual double time(const std::function<void()>& work) const = 0;

  virtual Target target(const JitOptions& options) const = 0;
  /// Tells apart all the processors, options and compilers that change the code of one kernel.
  virtual std::string code_key(const JitOptions& options) const = 0;
  /// For a kernel or a sort. Returns bytes that any process with the same `code_key` can load.
  virtual std::string compile(const Step& step, const JitOptions& options) const = 0;
  virtual std::shared_ptr<const LoadedKernel> load(const Step& step, const std::string& image,
                                                   const JitOptions& options) const = 0;
  /// A call of fixed sizes, whose result is not empty.
  virtual std::shared_ptr<const LoadedKernel> prepare(const LibraryCall& call, int threads,
                                                      const JitOptions& options) const = 0;
};

const Backend& cpu_backend();
const Backend& cuda_backend(int index);
const Backend& backend_of(Device device);

/// Every GPU that works.
std::vector<Device> usable_gpus();

}  // namespace fusewright::detail
