// Schedules for a generated product.

#include "fuser/schedule/tiling.h"

#include <algorithm>

#include "fuser/schedule/sweeps.h"

namespace fusewright::detail {
namespace {

/// Each row of a tile takes a register for its address.
constexpr int most_tile_rows = 8;
constexpr int most_tile_vectors = 4;

/// The length of the fewest equal parts that are at most `most` long, as a multiple of `step`.
std::int64_t even_part(const Dim& length, std::int64_t most, std::int64_t step) {
  most = std::max(most / step, std::int64_t{1}) * step;
  if (!length.is_constant()) return most;
  const std::int64_t whole = std::max<std::int64_t>(length.value(), 1);
  return round_up(ceil_div(whole, ceil_div(whole, most)), step);
}

/// Chooses the tile that takes the fewest cycles over the whole result.
void choose_tile(Product& product, const Target& target) {
  const int lanes = target.vector_bits / 32;
  const int registers_per_vector = static_cast<int>(size_of(product.dtype)) / 4;
  // A named size is taken to be a multiple of any tile.
  const auto covered = [](const Dim& length, std::int64_t tile) {
    return length.is_constant() ? static_cast<double>(ceil_div(length.value(), tile))
                                : 1.0 / static_cast<double>(tile);
  };
  double least = std::numeric_limits<double>::infinity();
  for (int vectors = 1; vectors <= most_tile_vectors; vectors *= 2) {
    const int width = vectors * registers_per_vector;
    // One row of the right operand, and one element of the left, need registers too.
    const int most = std::min(most_tile_rows, (target.vector_registers - 1) / width - 1);
    for (int rows = most; rows >= 1; --rows) {
      // Two of each start in a cycle, and a sum waits four cycles for the one before it.
      const double cycles = std::max({rows * width, rows + width, 8}) + 0.25 * (rows + width);
      // A last tile that is not whole makes the right operand need packing.
      const std::int64_t columns = std::int64_t{vectors} * lanes;
      const bool forces_packing =
          product.rows.is_constant() && !is_multiple_of(product.columns, columns);
      const double total =
          (cycles * covered(product.rows, rows) + (forces_packing ? 4 * width : 0)) *
          covered(product.columns, columns);
      if (total >= least) continue;
      least = total;
      product.tile_rows = rows;
      product.tile_vectors = vectors;
    }
  }
}

void choose_blocks(Product& product, const Target& target) {
  constexpr std::int64_t most_depth = 256;
  constexpr std::int64_t most_columns = 512;
  const int lanes = target.vector_bits / 32;
  std::int64_t depth = most_depth;
  if (target.runs_on_one_thread) {
    // A block of a region has few rows, which repay a narrow operand only in the first cache.
    constexpr std::int64_t narrow = 64;
    if (magnitude(product.columns) <= narrow)
      depth = std::min(depth, narrow * narrow / magnitude(product.columns));
    // An operand that is read just once comes fastest along a few lines at a time.
    if (magnitude(product.rows) <= product.tile_rows && magnitude(product.columns) > most_columns)
      depth = 16;
  }
  product.block_depth = is_one_sum(product.depth) ? std::max<std::int64_t>(product.depth.value(), 1)
                                                  : even_part(product.depth, depth, 16);
  const std::int64_t fitting =
      target.core_cache_bytes / size_of(product.dtype) / round_up(product.block_depth, lanes);
  // A block holds whole tiles, and whole steps of an epilogue.
  product.block_columns = even_part(product.columns, std::min(most_columns, fitting),
                                    std::int64_t{most_tile_vectors} * lanes);
}

/// An operand is read where it lies, unless long steps would make it evict itself between uses.
void choose_packing(Product& product, const Kernel& kernel, const Target& target) {
  constexpr std::int64_t long_step_bytes = 512;
  constexpr std::int64_t few_steps = 64;
  constexpr std::int64_t left_panel_bytes = 256;
  const int lanes = target.vector_bits / 32;
  const std::int64_t width = std::int64_t{product.tile_vectors} * lanes;
  const std::int64_t bytes = size_of(product.dtype);
  const auto is_converted = [&](const Access& operand) {
    return kernel.buffers[operand.buffer].dtype != product.dtype;
  };
  const bool is_shallow = target.runs_on_one_thread && product.depth.example() <= few_steps;
  product.packs_left = is_converted(product.left) ||
                       (magnitude(product.left.strides.back()) * bytes >= long_step_bytes &&
                        magnitude(product.columns) > width && !is_shallow);
  product.packed_rows =
      product.tile_rows *
      std::max<std::int64_t>(left_panel_bytes / bytes / round_up(product.tile_rows, lanes), 1);
  product.packs_right = is_converted(product.right) || product.right.strides.back() != 1 ||
                        !is_multiple_of(product.columns, width) ||
                        (magnitude(product.right.strides.end()[-2]) * bytes > long_step_bytes &&
                         magnitude(product.rows) > product.tile_rows);
}

/// Closes the gap that a buffer leaves.
void remove_buffer(int buffer, Kernel& kernel, Phase& phase, Product& product) {
  kernel.buffers.erase(kernel.buffers.begin() + buffer);
  const auto renumber = [&](Access& access) {
    access.buffer = access.buffer == buffer ? -1 : access.buffer - (access.buffer > buffer ? 1 : 0);
  };
  for (Instruction& instruction : phase.instructions) renumber(instruction.access);
  for (Store& store : phase.row.stores) renumber(store.access);
  for (Access* array : {&product.left, &product.right, &product.result}) renumber(*array);
}

}  // namespace

Phase product_phase(Product product, const Nest* epilogue, Kernel& kernel, const Policy& policy) {
  choose_tile(product, policy.target);
  choose_blocks(product, policy.target);
  choose_packing(product, kernel, policy.target);
  const Nest nest = epilogue != nullptr ? *epilogue : Nest{product.shape()};
  Phase phase = divide_into_sweeps(nest, static_cast<int>(nest.loops.size()), 0);
  phase.vector_axis = phase.first_serial() - 1;
  policy.finish(phase, kernel);
  phase.cpu().streams = false;
  if (!policy.target.runs_on_one_thread) {
    phase.cpu().prefetch_axis = phase.vector_axis - 1;
    phase.cpu().prefetch_steps = product.tile_rows;
  }
  const int result = product.result.buffer;
  for (Instruction& load : phase.instructions) {
    if (load.is_load() && load.access.buffer == result)
      load = {.op = Op::matmul, .dtype = load.dtype, .axes = load.axes};
  }
  if (kernel.buffers[result].role == Buffer::Role::scratch && is_one_sum(product.depth))
    remove_buffer(result, kernel, phase, product);
  phase.product = std::move(product);
  return phase;
}

}  // namespace fusewright::detail
