#include "codegen/cpu/product/panels.h"

#include "codegen/cpu/lanes.h"
#include "codegen/cpu/operations.h"

namespace fusewright::detail::cpu {

Panels::Panels(Builder& builder, DType dtype, int width, std::int64_t most_lines,
               std::int64_t most_depth)
    : builder_(builder),
      width_(width),
      vectors_(static_cast<int>(ceil_div(width, builder.lanes()))),
      // One more step keeps the panels from sharing a set of the cache.
      panel_size_((most_depth + 1) * step()),
      memory_{builder.stack_array(dtype, ceil_div(most_lines, width) * panel_size_), dtype,
              builder.index(0), builder.index(1)} {}

Vec Panels::converted(const Vec& x) const {
  Maths unused(false);
  return x.dtype == memory_.dtype ? x : emit_operation(Op::cast, memory_.dtype, {x}, unused);
}

void Panels::pack(const Lines& lines) const {
  if (!lines.are_contiguous) return copy(lines, {builder_.index(0), lines.depth});
  const Vec turned = lines.depth & -builder_.lanes();
  turn(lines, turned);
  if (!lines.fill_vectors_in_depth) copy(lines, {turned, lines.depth});
}

/// Transposes squares in registers. The last line stands in for those that are missing.
void Panels::turn(const Lines& lines, const Vec& depth) const {
  const int lanes = builder_.lanes();
  const int group = std::min(width_, lanes);
  const auto turn_group = [&](const Vec& number) {
    const Vec first = number / vectors_ * width_ + number % vectors_ * lanes;
    const Place target = builder_.rebased(panel_of(first) + number % vectors_ * lanes);
    const std::vector<Place> sources = mapped(sequence(group), [&](int line) {
      const Vec present = lines.fill_panels ? first + line : at_most(first + line, lines.count - 1);
      Place source = lines.start + present * lines.start.stride;
      source.stride = builder_.index(1);
      return builder_.rebased(source);
    });
    const auto turn_square = [&](const Vec& at) {
      std::vector<Vec> square = mapped(
          sources, [&](const Place& source) { return converted(builder_.load(source + at, 1)); });
      square.resize(lanes, square.back());
      square = transposed(std::move(square));
      const Place corner = builder_.rebased(target + at * step());
      for (int i = 0; i < lanes; ++i) builder_.store(corner + i * step(), square[i], 1, false);
    };
    builder_.count({builder_.index(0), depth}, turn_square, lanes);
  };
  const Vec panels = (lines.count + (width_ - 1)) / width_;
  builder_.count({builder_.index(0), panels * vectors_}, turn_group);
}

void Panels::copy(const Lines& lines, const Range& depths) const {
  const int lanes = builder_.lanes();
  const bool are_all_whole = lines.fill_panels && width_ == step();
  // Whole vectors may be read while this many lines remain. That is not worth its code for the few
  // elements that turning leaves.
  const Vec whole = lines.are_contiguous
                        ? builder_.index(0)
                        : (at_least(lines.count - step(), -width_) + width_) / width_ * width_;
  builder_.count(depths, [&](const Vec& at) {
    const Place source = builder_.rebased(lines.start + at * lines.step);
    const Variable filled = builder_.variable(at * step());
    const auto next_panel = [&] {
      const Place target = memory_ + builder_.get(filled);
      builder_.set(filled, builder_.get(filled) + panel_size_);
      return target;
    };
    const auto copy_whole = [&](const Vec& first) {
      constexpr int steps_ahead = 8;
      builder_.prefetch(source + (first * source.stride + lines.step * steps_ahead), vectors_);
      builder_.store(next_panel(),
                     converted(builder_.load(source + first * source.stride, vectors_)), vectors_,
                     false);
    };
    const auto copy_masked = [&](const Vec& first) {
      const Place target = next_panel();
      const auto copy_vector = [&](const Vec& lane) {
        Place part = source + (first + lane) * source.stride;
        part.mask = builder_.mask_for(lines.count - first - lane);
        builder_.store(target + lane, converted(builder_.load(part, 1)), 1, false);
      };
      if (vectors_ == 1) return copy_vector(builder_.index(0));
      builder_.count({builder_.index(0), builder_.index(step())}, copy_vector, lanes);
    };
    if (lines.fit_a_vector && !are_all_whole) return copy_masked(builder_.index(0));
    if (!lines.are_contiguous) builder_.count({builder_.index(0), whole}, copy_whole, width_);
    if (lines.are_contiguous || !are_all_whole)
      builder_.count({whole, lines.count}, copy_masked, width_);
  });
}

}  // namespace fusewright::detail::cpu
