#include "codegen/cuda/sort.h"

#include <fmt/format.h>

#include "codegen/cuda/expressions.h"

namespace fusewright::detail::cuda {

std::string emit_sort(const std::string& name, DType dtype, bool descending) {
  return fmt::format(
      R"(// Merges the sorted runs of each row in pairs. `from` and `to` hold positions in the row.
// Launch a thread for each key, for run = 1, 2, 4... until 2 * run >= length, swapping the two.
// The first launch does not read `from`. Only the last may have a `count` below `length`.
extern "C" __global__ void __launch_bounds__({threads})
{name}(const {type}* __restrict__ keys, const long long* __restrict__ from, long long* __restrict__ to,
    long long rows, long long length, long long count, long long run) {{
  const long long thread = blockIdx.x * {threads}ll + threadIdx.x;
  if (thread >= rows * length) return;
  const long long row = thread / length, place = thread % length;
  const auto position_at = [&](long long i) {{ return run == 1 ? i : from[row * length + i]; }};
  // NaN counts as the largest key.
  const auto precedes = []({type} {first}, {type} {second}) {{ return a < b || (a == a && b != b); }};
  const long long position = position_at(place);
  const {type} key = keys[row * length + position];
  const bool is_second = (place & run) != 0;
  const long long other = (place & -run) ^ run;
  long long low = other, high = other + run < length ? other + run : length;
  while (low < high) {{
    const long long middle = (low + high) / 2;
    const {type} rival = keys[row * length + position_at(middle)];
    if (is_second ? !precedes(key, rival) : precedes(rival, key)) {{
      low = middle + 1;
    }} else {{
      high = middle;
    }}
  }}
  const long long rank = (place & ~run) + low - other;
  if (rank < count) to[row * count + rank] = position;
}}
)",
      fmt::arg("threads", sort_block_threads), fmt::arg("name", name),
      fmt::arg("type", value_type(dtype)), fmt::arg("first", descending ? "b" : "a"),
      fmt::arg("second", descending ? "a" : "b"));
}

}  // namespace fusewright::detail::cuda
