#include "export/script_sort.h"

#include <limits>

namespace fusewright::detail {
namespace {

/// A number that orders as the key does, with NaN largest and both zeros equal.
host::Word sort_rank(host::Script& script, const host::Word& address, DType dtype) {
  constexpr std::int64_t largest = std::numeric_limits<std::int64_t>::max();
  host::Word bits = script.keep("bits", dtype == f32 ? load32(address) : load64(address));
  if (!is_floating(dtype)) return bits;
  const host::Word size = script.keep("size", bits & (dtype == f32 ? largest >> 32 : largest));
  const std::int64_t infinite = dtype == f32 ? 0x7f800000 : 0x7ff0000000000000;
  return picked(size > infinite, largest, picked(bits < 0, 0 - size, size));
}

}  // namespace

void write_sort(host::Script& script, const host::Words& parameters, DType dtype, bool descending) {
  using host::Word;
  const auto item = [](const Word& array, const Word& position) {
    return load64(array + position * 8);
  };
  const Word& buffers = parameters[0];
  const Word length = script.keep("length", item(parameters[1], 1));
  const Word count = script.keep("count", item(parameters[1], 2));
  // One row of each scratch buffer serves the whole range, and stays in the cache.
  const Word from = script.variable("from", item(buffers, 2) + parameters[2] * length * 8);
  const Word to = script.variable("to", item(buffers, 3) + parameters[2] * length * 8);

  const auto merge = [&](const Word& keys, const Word& start, const Word& run) {
    const Word middle = script.keep("middle", smaller(start + run, length));
    const Word end = script.keep("end", smaller(middle + run, length));
    const Word left = script.variable("left", start);
    script.count(start, end, 1, [&](const Word& place) {
      const Word right = script.keep("right", middle + place - left);
      const Word a = script.keep("a", item(from, smaller(left, middle - 1)));
      const Word b = script.keep("b", item(from, smaller(right, end - 1)));
      const Word first = sort_rank(script, keys + a * size_of(dtype), dtype);
      const Word second = sort_rank(script, keys + b * size_of(dtype), dtype);
      const Word takes_left = script.keep(
          "takes_left",
          right == end || (left < middle && (descending ? first >= second : first <= second)));
      script.store(to + place * 8, b + (a - b) * takes_left);
      script.set(left, left + takes_left);
    });
  };
  script.count(parameters[2], parameters[3], 1, [&](const Word& row) {
    const Word keys = script.keep("keys", item(buffers, 0) + row * length * size_of(dtype));
    script.count(0, length, 1, [&](const Word& i) { script.store(from + i * 8, i); });
    const Word run = script.variable("run", 1);
    script.repeat(run < length, [&] {
      script.count(0, length, run * 2, [&](const Word& start) { merge(keys, start, run); });
      const Word merged = script.keep("merged", to);
      script.set(to, from);
      script.set(from, merged);
      script.set(run, run * 2);
    });
    script.run(host::call("memcpy", {item(buffers, 1) + row * count * 8, from, count * 8}));
  });
}

}  // namespace fusewright::detail
