#pragma once

#include <fusewright/detail/standard.h>

// What `dump` and `explain` take and return.

#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

namespace fusewright {

enum class Emit : std::uint8_t {
  graph,     ///< The graph file format.
  dot,       ///< The simplified graph for Graphviz, with a box around each kernel.
  kernel,    ///< The kernel IR.
  cuda,      ///< CUDA C.
  ptx,       ///< PTX, from NVRTC.
  cubin,     ///< The bytes of a CUBIN, from NVRTC.
  llvm,      ///< LLVM IR for the CPU.
  assembly,  ///< Assembly for the CPU.
};

struct DumpOptions {
  DumpOptions(Emit emit, std::string arch = {}) : emit(emit), arch(std::move(arch)) {}

  Emit emit;
  /// A GPU such as "sm_90" or a CPU such as "x86-64-v3". Empty means sm_90, or the CPU in use.
  std::string arch;
};

struct Explanation {
  struct Phase {
    /// The extents of the axes that run in parallel, and of those that each task loops over.
    std::vector<std::string> outer;
    std::vector<std::string> inner;
  };
  struct Kernel {
    std::string name;
    /// The primitives that it computes, in order.
    std::vector<std::string> ops;
    /// Where those came from, such as "model.fw:4".
    std::vector<std::string> labels;
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
    std::int64_t bytes_read = 0;
    std::int64_t bytes_written = 0;
    std::vector<Phase> phases;
  };
  /// Two neighbouring kernels, by position, and why they are not one.
  struct Refusal {
    int first = 0;
    int second = 0;
    std::string reason;
  };
  struct Saved {
    std::string name;
    std::int64_t bytes = 0;
  };
  /// Work that runs on one block of rows at a time.
  struct Region {
    /// A block has one position along these axes, and at most `block_rows` of the `rows`.
    std::vector<std::string> batch;
    std::string rows;
    std::int64_t block_rows = 0;
    /// True if each thread takes whole blocks, and false if the blocks run in turn.
    bool parallel = false;
    bool skips_columns = false;
    /// Why it does not, if it has something like a mask.
    std::string not_skipped;
    /// The positions of its kernels and library calls, which work on one block.
    std::vector<int> kernels;
    std::vector<int> library_calls;
  };

  /// A loop, or a branch or a checkpoint, each of which has one step.
  struct Loop {
    /// The most that it takes. Empty if only its condition ends it.
    std::string steps;
    /// True if it lies inside a kernel, and false if it runs kernels at each step.
    bool in_kernel = false;
    /// Why it has that form.
    std::string reason;
    /// The positions of the kernel that holds it, or of those that it runs.
    std::vector<int> kernels;
    /// Where it came from, such as "model.fw:4".
    std::string label;
  };

  std::vector<Kernel> kernels;
  std::vector<std::string> library_calls;
  std::vector<Refusal> not_fused;
  /// What `vjp` keeps between forward and backward.
  std::vector<Saved> saved;
  std::int64_t temporary_bytes = 0;
  std::vector<Region> regions = {};  // NOLINT(readability-redundant-member-init): may be left out
  /// Each large array beside a product that is kept whole, and why.
  std::vector<std::string> not_blocked = {};  // NOLINT(readability-redundant-member-init)
  std::vector<Loop> loops = {};               // NOLINT(readability-redundant-member-init)

  std::string str() const;
  std::string json() const;
};

std::ostream& operator<<(std::ostream& stream, const Explanation& explanation);

}  // namespace fusewright
