// `x.at[...].set(v)` and `.add(v)`.

#include "graph/operations/promotion.h"
#include "graph/shape.h"
#include "ops/composite.h"
#include "ops/subscripts.h"
#include "process/fail.h"

namespace fusewright {

using namespace detail;

namespace {

/// A scatter takes its elements one by one, so it pays only for a small part of an array.
constexpr std::int64_t least_elements_for_each_scattered = 16;

/// What a subscript takes along each axis.
class Picks {
 public:
  Picks(const Value& x, const std::vector<Subscript>& items) : x_(x), along_(x.ndim()) {
    const SubscriptWalk checked(x, items);
    const bool has_arrays = std::ranges::any_of(
        items, [](const Subscript& one) { return std::holds_alternative<Value>(one.item); });
    const auto is_skipped = [](const Subscript& one) {
      return std::holds_alternative<NewAxis>(one.item) ||
             std::holds_alternative<Ellipsis>(one.item);
    };
    const int skipped =
        x.ndim() - static_cast<int>(std::ssize(items) - std::ranges::count_if(items, is_skipped));
    int axis = 0;
    // The items that pick positions.
    std::vector<std::size_t> picking;
    for (std::size_t i = 0; i < items.size(); ++i) {
      const auto& item = items[i].item;
      if (std::holds_alternative<NewAxis>(item)) {
        shape_.emplace_back(1);
      } else if (std::holds_alternative<Ellipsis>(item)) {
        for (const int end = axis + skipped; axis < end;) take_range(axis++, {});
      } else if (const auto* range = std::get_if<Slice>(&item)) {
        take_range(axis++, *range);
      } else {
        if (picking.empty()) first_picked_ = static_cast<int>(shape_.size());
        picking.push_back(i);
        take_positions(axis++, items[i]);
      }
    }
    while (axis < x.ndim()) take_range(axis++, {});
    // As in NumPy, index arrays that lie apart give the first axes.
    if (has_arrays && picking.back() - picking.front() >= picking.size()) first_picked_ = 0;
    is_computed_ = has_arrays;
    picked_ = broadcast_shapes("at", arrays_);
    shape_.insert(shape_.begin() + first_picked_, picked_.begin(), picked_.end());
  }

  const Shape& shape() const { return shape_; }

  Value updated(const Value& update, bool adds) const {
    const std::int64_t count = magnitude(element_count(shape_));
    const bool is_few =
        count * least_elements_for_each_scattered <= magnitude(element_count(x_.shape()));
    if (is_zero(element_count(shape_))) return x_;
    return is_computed_ || is_few ? scattered(update, adds) : joined(update, adds);
  }

 private:
  struct Along {
    /// A vector for a range, and otherwise any array.
    Value positions;
    /// For a range, its axis among those of the result, were none of them picked.
    int place = -1;
    bool is_whole = false;
  };

  void take_range(int axis, const Slice& range) {
    const Value positions = iota({x_.shape()[axis]})[range];
    along_[axis] = {positions, static_cast<int>(shape_.size()),
                    !range.start && !range.stop && range.step == 1};
    shape_.push_back(positions.shape().front());
  }

  void take_positions(int axis, const Subscript& item) {
    const Dim& size = x_.shape()[axis];
    if (const auto* computed = std::get_if<Value>(&item.item)) {
      along_[axis] = {arrays_.emplace_back(wrap_index(*computed, size, "at"))};
      return;
    }
    const Dim& position = std::get<Dim>(item.item);
    const Slice range{position, position == -1 ? std::nullopt : std::optional(position + 1)};
    const Value positions = iota({size})[range];
    if (positions.shape().front() != 1)
      fail("index {} is out of range for axis {} of {}", position.str(), axis, type_of(x_));
    along_[axis] = {reshape(positions, {})};
  }

  int place_of(const Along& range) const {
    return range.place + (range.place >= first_picked_ ? static_cast<int>(picked_.size()) : 0);
  }

  /// Along the axes from the first to the last that are not whole, as one.
  Value scattered(const Value& update, bool adds) const {
    int first = 0;
    int end = x_.ndim();
    const auto from_end = [&](int axis) { return std::ssize(shape_) - x_.ndim() + axis; };
    while (first < end - 1 && along_[first].is_whole && place_of(along_[first]) == first) ++first;
    while (end - 1 > first && along_[end - 1].is_whole &&
           place_of(along_[end - 1]) == from_end(end - 1))
      --end;
    const Shape middle(shape_.begin() + first, shape_.begin() + from_end(end));
    Value position = 0;
    for (int axis = first; axis < end; ++axis) {
      const Along& own = along_[axis];
      const int last =
          own.place < 0 ? first_picked_ + static_cast<int>(picked_.size()) : place_of(own) + 1;
      Shape lined_up = own.positions.shape();
      lined_up.insert(lined_up.end(), lined_up.empty() ? 0 : from_end(end) - last, 1);
      const Value term = reshape(own.positions, lined_up);
      position = axis == first ? term : position * Value(x_.shape()[axis]) + term;
    }
    const auto with_middle = [&](const Dim& size) {
      Shape shape(x_.shape().begin(), x_.shape().begin() + first);
      shape.push_back(size);
      shape.insert(shape.end(), x_.shape().begin() + end, x_.shape().end());
      return shape;
    };
    const Dim count = element_count(middle);
    const Value array = reshape(
        x_, with_middle(element_count({x_.shape().begin() + first, x_.shape().begin() + end})));
    const Value index =
        reshape(broadcast_to(position, middle), with_size(Shape(array.ndim(), 1), first, count));
    const Value updates = reshape(update, with_middle(count));
    return reshape((adds ? scatter_add : scatter)(array, index, updates, first), x_.shape());
  }

  /// As elementwise work, which fuses with what makes the update.
  Value joined(const Value& update, bool adds) const {
    Shape block =
        mapped(along_, [](const Along& own) { return element_count(own.positions.shape()); });
    Value spread = reshape(update, block);
    Value is_picked = true;
    for (int axis = 0; axis < x_.ndim(); ++axis) {
      const Along& own = along_[axis];
      if (own.is_whole) continue;
      const Dim& size = x_.shape()[axis];
      const Node* range = &Node::of(own.positions);
      while (range->op == Op::call || range->op == Op::reshape)
        range = &Node::of(range->operands.front());
      if (range->op != Op::slice) continue;
      const auto placed = [&](const Value& x) {
        return unslice(x, axis, size, range->stride().start, range->stride().step);
      };
      spread = placed(spread);
      is_picked =
          is_picked & placed(full(with_size(Shape(x_.ndim(), 1), axis, block[axis]), true, bool_));
    }
    return where(is_picked, adds ? x_ + spread : spread, x_);
  }

  const Value& x_;
  std::vector<Along> along_;
  std::vector<Value> arrays_;
  /// That of the arrays together, and where it lies in that of the selection.
  Shape picked_;
  int first_picked_ = 0;
  Shape shape_;
  bool is_computed_ = false;
};

Value with_update(const Value& array, const std::vector<Subscript>& items, const Value& update,
                  bool adds) {
  const Value x = strengthened(array);
  if (is_floating(update.dtype()) && !is_floating(x.dtype()))
    fail("at: cannot write {} into {}; cast it first", type_of(update), type_of(x));
  // An array with no dtype takes that of its update.
  const DType dtype = Node::of(x).adapts ? promote(std::vector{x, update}).dtype : x.dtype();
  const bool keeps_adapting =
      Node::of(x).adapts && (Node::of(update).weak || Node::of(update).adapts);
  const Value typed = cast(x, dtype);
  const auto* mask = items.size() == 1 ? std::get_if<Value>(&items.front().item) : nullptr;
  Value result;
  if (mask != nullptr && mask->dtype() == bool_) {
    if (update.ndim() > 0 || mask->ndim() > x.ndim())
      fail("at: the mask {} of {} takes one number, not {}; use where", type_of(*mask), type_of(x),
           type_of(update));
    Shape lined_up = mask->shape();
    lined_up.resize(x.ndim(), 1);
    const Value own = cast(update, dtype);
    result =
        where(broadcast_to(reshape(*mask, lined_up), x.shape()), adds ? typed + own : own, typed);
  } else {
    const Picks picks(typed, items);
    const Value model = full(picks.shape(), 0, dtype);
    const auto fits = [](const Dim& given, const Dim& size) { return given == 1 || given == size; };
    if (update.ndim() > model.ndim() ||
        !std::equal(update.shape().rbegin(), update.shape().rend(), model.shape().rbegin(), fits))
      fail("at: cannot write {} into {} of {}", type_of(update), type_of(model), type_of(x));
    result = picks.updated(broadcast_to(cast(update, dtype), picks.shape()), adds);
  }
  return keeps_adapting ? adapting(cast(result, dtype)) : result;
}

}  // namespace

Selection Value::at(const Subscript& item) const { return {*this, {item}}; }

Selection Value::at(std::initializer_list<Subscript> items) const { return {*this, items}; }

Value Selection::set(const Value& update) const {
  return with_update(array_, items_, update, false);
}

Value Selection::add(const Value& update) const {
  return with_update(array_, items_, update, true);
}

}  // namespace fusewright
