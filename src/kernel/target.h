#pragma once

#include <fusewright/dim.h>

#include <cstdint>

#include "graph/primitives.h"

namespace fusewright::detail {

/// What computes the products that are not generated.
enum class Library : std::uint8_t { none, onednn, cublas };

/// All that planning knows of a target. No live device is asked.
struct Target {
  /// This chooses the `Policy`, and nothing else may read it.
  bool is_gpu = false;
  Library library = Library::none;
  /// Its emitter can write a `Product`.
  bool generates_products = false;
  bool has_fast_f64 = true;
  int vector_bits = 128;
  int vector_registers = 16;
  /// What a kernel may count on, of one core's caches and of the last one. They are the same for
  /// every CPU, so that two machines with one instruction set can share compiled code.
  std::int64_t core_cache_bytes = std::int64_t{256} << 10;
  std::int64_t last_cache_bytes = std::int64_t{8} << 20;
  /// An intermediate of this size is computed in blocks if it can be, even for no gain in time.
  std::int64_t very_large_bytes = std::int64_t{128} << 20;
  /// A lower block would not repay reading what all blocks share.
  std::int64_t least_block_rows = 48;
  /// The threads that can each run a block of their own. A GPU has none.
  int threads = 0;
  /// True within such a block.
  bool runs_on_one_thread = false;
};

/// Whether a generated product adds all its terms in order, and so gives the same bits however it
/// is divided.
inline bool is_one_sum(const Dim& depth) { return depth.is_constant() && depth.value() <= 256; }

inline bool is_generated(Op product, const Target& target) {
  return product == Op::matmul && target.generates_products;
}

inline constexpr Target gpu_target{
    .is_gpu = true, .library = Library::cublas, .has_fast_f64 = false, .least_block_rows = 128};

}  // namespace fusewright::detail
