#include "codegen/cpu/lanes.h"

#include <algorithm>

#include "codegen/cpu/operations.h"
#include "graph/evaluate.h"

namespace fusewright::detail::cpu {
namespace {

struct Source {
  int vector;
  int lane;
};

/// A vector whose lanes come from any of `vectors`, by one shuffle for each that is used.
Vec collect(const std::vector<Vec>& vectors, const std::function<Source(int)>& source_of) {
  Builder& builder = *vectors.front().builder;
  const std::vector<Source> sources = mapped(sequence(builder.lanes()), source_of);
  std::optional<Vec> result;
  for (int next = 0; next < std::ssize(vectors); ++next) {
    if (std::ranges::find(sources, next, &Source::vector) == sources.end()) continue;
    result = builder.shuffle(result.value_or(vectors[next]), vectors[next], [&](int lane) {
      if (sources[lane].vector == next) return builder.lanes() + sources[lane].lane;
      return sources[lane].vector < next ? lane : -1;
    });
  }
  return result.value_or(vectors.front());
}

Place neighbours_at(Place place, int offset) {
  place.offset = place.offset + offset;
  place.stride = place.offset.builder->index(1);
  return place;
}

/// Neighbouring fields of one record, from the field `first` on.
Place fields_in(const Place& records, int record, int first, const std::optional<Vec>& last) {
  Builder& builder = *records.offset.builder;
  const Vec number = last ? at_most(*last, record) : builder.index(record);
  return {records.base, records.dtype, records.offset + number * records.stride + first,
          builder.index(1)};
}

}  // namespace

Vec identity_for(Builder& builder, Op combiner, DType dtype) {
  return builder.constant(identity_of(combiner, dtype), dtype);
}

Vec across_parts(Op combiner, const Vec& x, int parts) {
  std::vector<Vec> terms = mapped(sequence(parts), [&](int part) { return x.part(part); });
  for (std::size_t next = 0; next + 1 < terms.size(); next += 2)
    terms.push_back(emit_join(combiner, terms[next], terms[next + 1]));
  return terms.back();
}

Vec across_lanes(Op combiner, const Vec& x) {
  Builder& builder = *x.builder;
  Vec total = across_parts(combiner, x, x.count);
  for (int distance = builder.lanes() / 2; distance > 0; distance /= 2)
    total = emit_join(combiner, total,
                      builder.shuffle(total, total, [&](int lane) { return lane ^ distance; }));
  // Zeros of both signs could otherwise leave the lanes different.
  return builder.splat(builder.first_lane(total));
}

Vec running_totals(Op combiner, const Vec& carry, const Vec& x, int parts) {
  Builder& builder = *x.builder;
  const Vec nothing = identity_for(builder, combiner, x.dtype);
  Vec within = x;
  for (int distance = 1; distance < builder.lanes(); distance *= 2)
    within = emit_join(combiner,
                       builder.shuffle(nothing, within,
                                       [&](int lane) { return builder.lanes() + lane - distance; }),
                       within);
  Vec result{&builder, x.dtype, parts};
  for (int part = 0; part < parts; ++part)
    result.parts[part] = emit_join(combiner, part == 0 ? carry : last_lane(result.part(part - 1)),
                                   within.part(part))[0];
  return result;
}

Vec last_lane(const Vec& x) {
  const Vec last = x.part(x.count - 1);
  return x.builder->shuffle(last, last, [&](int /*lane*/) { return x.builder->lanes() - 1; });
}

std::vector<Vec> transposed(std::vector<Vec> square) {
  Builder& builder = *square.front().builder;
  const int lanes = builder.lanes();
  // Each round swaps one bit of the lane's number with the same bit of the vector's.
  for (int step = lanes / 2; step > 0; step /= 2) {
    for (int first = 0; first < lanes; ++first) {
      if ((first & step) != 0) continue;
      const Vec a = square[first];
      const Vec b = square[first + step];
      for (const int half : {0, step})
        square[first + half] = builder.shuffle(a, b, [&](int lane) {
          return ((lane & step) != 0 ? lanes : 0) + (lane & ~step) + half;
        });
    }
  }
  return square;
}

/// Only AVX-512 draws from two whole vectors in one instruction.
bool shuffles_pay(const Builder& builder, const Field& field) {
  return field.width <= (builder.cpu().vector_bits == 512 ? 16 : 4);
}

Vec load_field(const Place& records, const Field& field, int parts) {
  Builder& builder = *records.offset.builder;
  const int lanes = builder.lanes();
  const int reach = (lanes - 1) * field.width + field.span;
  const auto start_of = [&](int piece) { return std::min(piece * lanes, reach - lanes); };
  Vec result{&builder, records.dtype, parts};
  for (int part = 0; part < parts; ++part) {
    std::vector<Vec> pieces;
    for (int piece = 0; piece * lanes < reach; ++piece)
      pieces.push_back(
          builder.load(neighbours_at(records, part * lanes * field.width + start_of(piece)), 1));
    result.parts[part] = collect(pieces, [&](int lane) {
      const int element = lane * field.width + field.position;
      return Source{element / lanes, element - start_of(element / lanes)};
    })[0];
  }
  return result;
}

void store_records(const Place& records, const std::vector<Vec>& fields, int parts, bool streamed) {
  Builder& builder = *records.offset.builder;
  const int lanes = builder.lanes();
  const int width = static_cast<int>(fields.size());
  for (int first = 0; first < parts * width; first += Vec::max_parts) {
    Vec batch{&builder, records.dtype, std::min(Vec::max_parts, parts * width - first)};
    for (int piece = first; piece < first + batch.count; ++piece) {
      std::vector<Vec> sources(fields.size());
      std::ranges::transform(fields, sources.begin(),
                             [&](const Vec& field) { return field.part(piece / width); });
      batch.parts[piece - first] = collect(sources, [&](int lane) {
        const int element = piece % width * lanes + lane;
        return Source{element % width, element / width};
      })[0];
    }
    builder.store(neighbours_at(records, first * lanes), batch, batch.count, streamed);
  }
}

Vec load_wide_field(const Place& records, const Field& field, int parts,
                    const std::optional<Vec>& last) {
  Builder& builder = *records.offset.builder;
  const int lanes = builder.lanes();
  // The last square overlaps the one before it. LLVM merges what the fields of one square repeat.
  const int first = std::min(field.position / lanes * lanes, field.span - lanes);
  Vec result{&builder, records.dtype, parts};
  for (int part = 0; part < parts; ++part) {
    const std::vector<Vec> square = mapped(sequence(lanes, part * lanes), [&](int record) {
      return builder.load(fields_in(records, record, first, last), 1);
    });
    result.parts[part] = transposed(square)[field.position - first][0];
  }
  return result;
}

void store_wide_records(const Place& records, const std::vector<Vec>& fields, int parts,
                        const std::optional<Vec>& last) {
  Builder& builder = *records.offset.builder;
  const int lanes = builder.lanes();
  const int count = static_cast<int>(fields.size());
  for (int part = 0; part < parts; ++part) {
    for (int start = 0; start < count; start += lanes) {
      const int first = std::min(start, count - lanes);
      const std::vector<Vec> square = transposed(
          mapped(sequence(lanes, first), [&](int field) { return fields[field].part(part); }));
      // Backwards, so that a repeated record ends with its own values.
      for (int lane = lanes - 1; lane >= 0; --lane)
        builder.store(fields_in(records, part * lanes + lane, first, last), square[lane], 1, false);
    }
  }
}

}  // namespace fusewright::detail::cpu
