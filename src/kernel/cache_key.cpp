#include <fmt/format.h>

#include "kernel/step.h"

namespace fusewright::detail {
namespace {

class KeyWriter {
 public:
  template <typename... Fields>
  void write(const Fields&... fields) {
    (add(fields), ...);
  }

  std::string key;

 private:
  void add(std::int64_t number) { key += fmt::format("{} ", number); }
  void add(const std::string& name) { key += name + " "; }
  template <typename Enum>
    requires std::is_enum_v<Enum>
  void add(Enum value) {
    add(static_cast<std::int64_t>(value));
  }
  template <typename T>
  void add(const std::vector<T>& list) {
    add(std::ssize(list));
    for (const T& item : list) add(item);
  }
  void add(const NamedSize& size) { add(size.name); }
  void add(const DimTerm& term) { write(term.coefficient, term.factors); }
  template <std::same_as<Dim> Size>
  void add(const Size& size) {
    add(DimTerm::split(size));
  }
  void add(const Buffer& buffer) { write(buffer.role, buffer.dtype, buffer.shape, buffer.aligned); }

  template <typename T>
  void add(const std::optional<T>& item) {
    add(item.has_value());
    if (item) add(*item);
  }
  void add(const std::variant<CpuSchedule, GpuSchedule>& schedule) {
    std::visit([&](const auto& own) { add(own); }, schedule);
  }

// A structured binding stops compiling when its struct gains a field, until that is listed here.
#define ALL_FIELDS(Struct, ...)        \
  void add(const Struct& whole) {      \
    const auto& [__VA_ARGS__] = whole; \
    write(__VA_ARGS__);                \
  }
  ALL_FIELDS(Scalar, bits)
  ALL_FIELDS(Access, buffer, offset, strides)
  ALL_FIELDS(Instruction, op, dtype, operands, constant, size, access, over, axes)
  ALL_FIELDS(Store, value, access, axes, combine, index, guard, ordered)
  ALL_FIELDS(Block, values, stores)
  ALL_FIELDS(Sweep, body, reductions, kept, recalled)
  ALL_FIELDS(Carry, current, start, next, last)
  ALL_FIELDS(Repeat, axis, is_reversed, is_endless, carries, before, in_test, test, condition,
             stops, in_step, step, skipped, after)
  ALL_FIELDS(CpuSchedule, tile, unroll, streams, is_minor, turned_axis, turned_lines,
             prefetch_sweep, prefetch_axis, prefetch_steps, split_axis, first_kept_buffer)
  ALL_FIELDS(GpuSchedule, block_threads, threads_per_row, steps, anchor, sizes_are_round,
             warps_are_tiles, wide_indices, takes_one_turn)
  ALL_FIELDS(Product, dtype, batch, rows, columns, depth, left, right, result, accumulates,
             tile_rows, tile_vectors, block_depth, block_columns, packs_left, packs_right,
             packed_rows)
  ALL_FIELDS(Phase, outer, serial, inner, worker_axis, instructions, sweeps, row, vector_axis,
             lanes, schedule, product, repeats)
#undef ALL_FIELDS
};

}  // namespace

std::string cache_key(const Step& step) {
  KeyWriter writer;
  writer.write(step.index());
  if (const auto* sort = std::get_if<Sort>(&step))
    writer.write(sort->buffers.front().dtype, sort->descending);
  if (const auto* kernel = std::get_if<Kernel>(&step))
    writer.write(kernel->buffers, kernel->sizes, kernel->phases);
  return writer.key;
}

}  // namespace fusewright::detail
