#pragma once

// Spells out work on small arrays, element by element.

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "graph/graph.h"
#include "graph/node_map.h"

namespace fusewright::detail {

/// One of the equal runs into which an array's elements divide, in row-major order.
struct RowShape {
  /// It has the array's rank. The axes that count rows have size 1, or what is left of them.
  std::vector<std::int64_t> sizes;
  /// How many axes the rows reach into.
  int leading = 0;
  std::int64_t count = 1;
};

/// Nothing unless there are so many rows, and each is small.
std::optional<RowShape> row_shape(const Shape& shape, const Dim& rows);

/// How a node works on each of so many rows.
struct RowWork {
  /// The scalars that it makes for one row.
  std::int64_t scalars = 0;
  /// Its last operand is the same for all rows.
  bool shares_last = false;
  /// It is a reduction over all the rows.
  bool joins_rows = false;
};

/// Nothing if the node mixes rows in any other way, or would take too many scalars.
std::optional<RowWork> row_work(const Node& node, const Dim& rows);

/// The elements of arrays, each as a value with one number for every row.
class Scalars {
 public:
  explicit Scalars(Dim rows);

  /// Its operands that were not expanded are read from their arrays.
  void expand(const Value& value, const RowWork& work);
  /// An expanded value, put together again.
  Value array(const Value& value);
  /// With one row: the constant that every element of a value turns out to be, if there is one.
  std::optional<Scalar> uniform_value(const Value& value);

 private:
  using Elements = std::vector<Value>;

  Value make(Op op, DType dtype, Elements operands, Payload payload = {});
  Value converted(const Value& x, DType dtype) { return make(Op::cast, dtype, {x}); }
  Value reshaped(const Value& x, Shape shape);
  Value joined(Op combiner, Elements terms, DType dtype);
  Value element(const Value& array, std::int64_t position);
  Value shared_element(const Value& array, std::int64_t position);
  /// Expands the small work that leads to an array, in case some of its elements are constants.
  void expand_sources_of(const Value& array);

  Elements view(const Node& node, const RowWork& work);
  Elements concatenation(const Node& node);
  Elements reduction(const Node& node, const RowWork& work);
  Elements product(const Node& node, const RowWork& work);

  Dim rows_;
  std::function<Value(Node)> simplest_;
  NodeMap<Elements> elements_;
  /// The elements of the reductions that join the rows.
  NodeMap<Elements> totals_;
  /// For the arrays that all rows share.
  std::unique_ptr<Scalars> shared_;
  std::int64_t made_ = 0;
};

}  // namespace fusewright::detail
