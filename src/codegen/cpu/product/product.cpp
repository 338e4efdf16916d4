// The loops of a matrix product. A block of the right operand stays in the core's second cache and
// a few rows of the left in its first, so the result is written along its rows.

#include "codegen/cpu/product/product.h"

#include <algorithm>

#include "codegen/cpu/product/panels.h"

namespace fusewright::detail::cpu {
namespace {

/// One matrix of the batch.
struct Matrix {
  Place start;
  Vec row_step;
  Vec column_step;

  /// With lanes along the row.
  Place at(const Vec& row, const Vec& column) const {
    Place place = start + (row * row_step + column * column_step);
    place.stride = column_step;
    return place;
  }
};

/// The part of the product that one packing of the right operand serves.
struct Portion {
  Vec matrix;
  Matrix left;
  Matrix right;
  Matrix result;
  Range rows;
  Range columns;
  Range depths = {};
};

/// Where a tile reads. Each of its steps takes an element of each row, and some whole vectors.
struct TileOperands {
  std::vector<Place> rows;
  Vec row_step;
  Place vectors;
  Vec vector_step;
};

class ProductEmitter {
 public:
  ProductEmitter(Builder& builder, const Product& product, const BlockEmitter& arguments,
                 const Epilogue& epilogue)
      : builder_(builder),
        product_(product),
        arguments_(arguments),
        epilogue_(epilogue),
        width_(product.tile_vectors * builder.lanes()),
        is_one_block_(product.depth.is_constant() && product.depth.value() <= product.block_depth) {
    if (product.packs_left)
      left_panels_.emplace(builder, product.dtype, product.tile_rows, product.packed_rows,
                           product.block_depth);
    if (product.packs_right)
      right_panels_.emplace(builder, product.dtype, width_, product.block_columns,
                            product.block_depth);
    const std::int64_t length = has_buffer() ? width_ : product.block_columns;
    spare_rows_ = {{builder.stack_array(product.dtype, product.tile_rows * length), product.dtype,
                    index(0), index(1)},
                   index(length),
                   index(1)};
  }

  /// Neighbouring tasks that have the same columns run as one.
  void emit(const Range& tasks) {
    const Vec rows = size(product_.rows);
    const Vec columns = size(product_.columns);
    const Vec row_tasks = (rows + (product_.tile_rows - 1)) / product_.tile_rows;
    const Vec blocks = (columns + (product_.block_columns - 1)) / product_.block_columns;
    // Its edge is then known ahead of time.
    const bool is_narrow =
        product_.columns.is_constant() && product_.columns.value() <= product_.block_columns;
    const Variable next = builder_.variable(tasks.begin);
    builder_.loop([&] { return builder_.get(next) < tasks.end; },
                  [&] {
                    const Vec task = builder_.get(next);
                    const Vec first = task % row_tasks;
                    const Vec count = at_most(row_tasks - first, tasks.end - task);
                    builder_.set(next, task + count);
                    const Vec column =
                        is_narrow ? index(0) : task / row_tasks % blocks * product_.block_columns;
                    const Vec matrix = task / row_tasks / blocks;
                    emit_portions({matrix,
                                   matrix_of(product_.left, matrix),
                                   matrix_of(product_.right, matrix),
                                   has_buffer() ? matrix_of(product_.result, matrix) : spare_rows_,
                                   {first * product_.tile_rows,
                                    at_most((first + count) * product_.tile_rows, rows)},
                                   {column, at_most(column + product_.block_columns, columns)}});
                  });
  }

 private:
  Vec index(std::int64_t value) const { return builder_.index(value); }
  Vec size(const Dim& dim) const { return arguments_.size(dim); }
  bool has_buffer() const { return product_.result.buffer >= 0; }
  bool depths_are_multiples_of(std::int64_t step) const {
    return is_multiple_of(product_.depth, step) &&
           (is_one_block_ || product_.block_depth % step == 0);
  }

  Matrix matrix_of(const Access& access, Vec position) const {
    Place start = arguments_.start_of(access.buffer) + size(access.offset);
    for (auto axis = std::ssize(product_.batch) - 1; axis >= 0; --axis) {
      const Vec extent = size(product_.batch[axis]);
      start = start + position % extent * size(access.strides[axis]);
      position = position / extent;
    }
    return {builder_.rebased(start), size(access.strides.end()[-2]), size(access.strides.back())};
  }

  void emit_portions(Portion portion) {
    const Vec depth = size(product_.depth);
    if (is_one_block_) {
      portion.depths = {index(0), depth};
      return emit_portion(portion);
    }
    // With no depth, the result is still written.
    builder_.count(
        {index(0), at_least(depth, 1)},
        [&](const Vec& first) {
          portion.depths = {first, at_most(first + product_.block_depth, depth)};
          emit_portion(portion);
        },
        product_.block_depth);
  }

  void pack(const Panels& panels, Lines lines, const Dim& line_step, const Dim& step) const {
    lines.are_contiguous = step == 1 && line_step != 1;
    lines.fill_vectors_in_depth = depths_are_multiples_of(builder_.lanes());
    panels.pack(lines);
  }

  void emit_portion(const Portion& portion) {
    const auto& [matrix, left, right, result, rows, columns, depths] = portion;
    const Vec depth = depths.end - depths.begin;
    if (right_panels_) {
      pack(*right_panels_,
           {.start = right.at(depths.begin, columns.begin),
            .step = right.row_step,
            .count = columns.end - columns.begin,
            .depth = depth,
            .fill_panels = is_multiple_of(product_.columns, width_),
            .fit_a_vector = detail::magnitude(product_.columns) <= builder_.lanes()},
           product_.right.strides.back(), product_.right.strides.end()[-2]);
    }
    builder_.count(
        rows,
        [&](const Vec& row) {
          const Vec packed = (row - rows.begin) % product_.packed_rows;
          if (left_panels_) {
            Lines lines{left.at(row, depths.begin), left.column_step,
                        at_most(rows.end - row, product_.packed_rows), depth};
            lines.start.stride = left.row_step;
            builder_.when(packed != 0, {}, [&] {
              pack(*left_panels_, lines, product_.left.strides.end()[-2],
                   product_.left.strides.back());
            });
          }
          emit_strip(portion, row, packed);
        },
        product_.tile_rows);
  }

  /// The tiles that start at `row`. The last row stands in for any that are missing.
  void emit_strip(const Portion& portion, const Vec& row, const Vec& packed) {
    const auto& [matrix, left, right, whole_result, rows, columns, depths] = portion;
    TileOperands operands{{},
                          left_panels_ ? index(left_panels_->step()) : left.column_step,
                          {},
                          right_panels_ ? index(right_panels_->step()) : right.row_step};
    const bool are_whole = is_multiple_of(product_.rows, product_.tile_rows);
    for (int i = 0; i < product_.tile_rows; ++i) {
      Place place = left_panels_
                        ? builder_.rebased(left_panels_->panel_of(packed)) + i
                        : builder_.rebased(left.at(
                              are_whole ? row + i : at_most(row + i, rows.end - 1), depths.begin));
      place.stride = index(0);
      operands.rows.push_back(place);
    }
    Matrix result = whole_result;
    result.start =
        builder_.rebased(has_buffer() ? result.at(row, index(0)) : result.start + -columns.begin);
    const Vec height = at_most(rows.end - row, product_.tile_rows);
    builder_.count(
        columns,
        [&](const Vec& column) {
          operands.vectors =
              builder_.rebased(right_panels_ ? right_panels_->panel_of(column - columns.begin)
                                             : right.at(depths.begin, column));
          Matrix tile = result;
          tile.start = builder_.rebased(result.at(index(0), column));
          for (int i = 0; (product_.accumulates || !is_one_block_) && i < product_.tile_rows; ++i)
            builder_.prefetch(tile.at(index(i), index(0)), product_.tile_vectors);
          const std::vector<Vec> sums = multiply(operands, depths.end - depths.begin);
          finish_tile(sums, tile, height, columns.end - column, depths.begin != 0);
        },
        width_);
    if (!epilogue_) return;
    const auto finish_rows = [&] {
      builder_.count({index(0), height}, [&](const Vec& i) {
        epilogue_(matrix * size(product_.rows) + row + i, columns, result.at(i, index(0)));
      });
    };
    is_one_block_ ? finish_rows()
                  : builder_.when(depths.end == size(product_.depth), finish_rows, {});
  }

  std::vector<Vec> multiply(const TileOperands& operands, const Vec& depth) {
    const int vectors = product_.tile_vectors;
    const std::vector<Variable> sums = mapped(operands.rows, [&](const Place& /*row*/) {
      return builder_.variable(builder_.constant({}, product_.dtype), vectors);
    });
    const bool fuses = is_floating(product_.dtype) && builder_.cpu().has_fma;
    const auto add_terms = [&](const Range& range, int count) {
      const auto step = [&](const Vec& first) {
        Place right = builder_.rebased(operands.vectors + first * operands.vector_step);
        right.loads_in_order = true;
        for (int i = 0; i < count; ++i) {
          const Vec b = builder_.load(right + operands.vector_step * i, vectors);
          for (std::size_t row = 0; row < sums.size(); ++row) {
            const Place left = builder_.rebased(operands.rows[row] + first * operands.row_step);
            const Vec a = builder_.load(left + operands.row_step * i, 1);
            const Vec sum = builder_.get(sums[row]);
            builder_.set(sums[row], fuses ? builder_.fused_multiply_add(a, b, sum) : a * b + sum);
          }
        }
      };
      builder_.count(range, step, count, true);
    };
    // LLVM would reorder unrolled sums that are not fused, and run out of registers.
    const int unroll = fuses ? 4 : 1;
    const bool is_shallow = product_.block_depth < unroll;
    const Vec unrolled = is_shallow ? index(0) : depth & -unroll;
    if (!is_shallow) add_terms({index(0), unrolled}, unroll);
    if (!depths_are_multiples_of(unroll)) add_terms({unrolled, depth}, 1);
    return mapped(sums, [&](const Variable& sum) { return builder_.get(sum); });
  }

  /// Only `height` rows and `length` columns of the tile exist. With `is_later`, they hold a sum.
  void finish_tile(const std::vector<Vec>& sums, const Matrix& tile, const Vec& height,
                   const Vec& length, const Vec& is_later) {
    const auto either_way = [&](const std::function<void(bool)>& write) {
      if (product_.accumulates || is_one_block_) return write(product_.accumulates);
      builder_.when(is_later, [&] { write(true); }, [&] { write(false); });
    };
    const auto write_whole = [&](const Matrix& target, bool adds) {
      for (int row = 0; row < product_.tile_rows; ++row) {
        const Place place = target.at(index(row), index(0));
        const int vectors = product_.tile_vectors;
        builder_.store(place, adds ? builder_.load(place, vectors) + sums[row] : sums[row], vectors,
                       false);
      }
    };
    const auto whole = [&] { either_way([&](bool adds) { write_whole(tile, adds); }); };
    if (!has_buffer() || (is_multiple_of(product_.rows, product_.tile_rows) &&
                          is_multiple_of(product_.columns, width_)))
      return whole();
    const auto write_vector = [&](const Vec& row, const Vec& column) {
      Place place = tile.at(row, column);
      if (!is_multiple_of(product_.columns, builder_.lanes()))
        place.mask = builder_.mask_for(length - column);
      const Vec sum = builder_.load(spare_rows_.at(row, column), 1);
      either_way([&](bool adds) {
        builder_.store(place, adds ? builder_.load(place, 1) + sum : sum, 1, false);
      });
    };
    builder_.when((height == product_.tile_rows) & (length >= width_), whole, [&] {
      write_whole(spare_rows_, false);
      builder_.count({index(0), height}, [&](const Vec& row) {
        builder_.count(
            {index(0), at_most(length, width_)},
            [&](const Vec& column) { write_vector(row, column); }, builder_.lanes());
      });
    });
  }

  Builder& builder_;
  const Product& product_;
  const BlockEmitter& arguments_;
  const Epilogue& epilogue_;
  /// The columns of a tile.
  int width_;
  bool is_one_block_;
  std::optional<Panels> left_panels_;
  std::optional<Panels> right_panels_;
  /// Takes the tiles that reach past the result's edge, or every tile if the result has no buffer.
  Matrix spare_rows_;
};

}  // namespace

void emit_product(Builder& builder, const Product& product, const BlockEmitter& arguments,
                  const Range& tasks, const Epilogue& epilogue) {
  ProductEmitter(builder, product, arguments, epilogue).emit(tasks);
}

}  // namespace fusewright::detail::cpu
