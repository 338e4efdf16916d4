#include "fuser/schedule/short_rows.h"

#include <algorithm>
#include <utility>

namespace fusewright::detail {
namespace {

constexpr std::int64_t max_copies = 12;
constexpr std::int64_t max_unrolled_cost = 1200;
constexpr std::int64_t least_rows = 64;

class Unroller {
 public:
  Unroller(const Nest& nest, int loop)
      : nest_(nest),
        loop_(loop),
        count_(static_cast<int>(nest.loops[loop].value())),
        builder_(nest.loops) {}

  Nest run() {
    for (const Instruction& instruction : nest_.instructions)
      copies_.push_back(unrolled(instruction));
    for (const Store& store : nest_.stores) {
      for (int step = 0; step < ((store.axes & bit(loop_)) != 0 ? count_ : 1); ++step)
        builder_.nest.stores.push_back(
            {copy_of(store.value, step), at_step(store.access, step), store.axes & ~bit(loop_)});
    }
    return tidied(builder_.nest);
  }

 private:
  int copy_of(int value, int step) const {
    return copies_[value][copies_[value].size() == 1 ? 0 : step];
  }

  Access at_step(Access access, int step) const {
    if (!access.strides.empty())
      access.offset = access.offset + std::exchange(access.strides[loop_], 0) * step;
    return access;
  }

  std::vector<int> unrolled(const Instruction& instruction) {
    if ((instruction.over & bit(loop_)) != 0)
      return instruction.is_scan() ? scanned(instruction) : std::vector{reduced(instruction)};
    std::vector<int> copies;
    for (int step = 0; step < ((instruction.axes & bit(loop_)) != 0 ? count_ : 1); ++step) {
      Instruction copy = instruction;
      for (int& operand : copy.operands) operand = copy_of(operand, step);
      copy.access = at_step(copy.access, step);
      copies.push_back(builder_.add(std::move(copy)));
    }
    return copies;
  }

  int reduced(const Instruction& reduction) {
    const int term = reduction.operands.front();
    std::vector terms = mapped(sequence(count_), [&](int step) { return copy_of(term, step); });
    for (std::size_t next = 0; next + 1 < terms.size(); next += 2)
      terms.push_back(builder_.apply(combiner_of(reduction.op), {terms[next], terms[next + 1]}));
    const AxisMask rest = reduction.over & ~bit(loop_);
    return rest == 0 ? terms.back() : builder_.reduce(reduction.op, terms.back(), rest);
  }

  std::vector<int> scanned(const Instruction& scan) {
    std::vector<int> totals{copy_of(scan.operands.back(), 0)};
    for (int step = 1; step < count_; ++step) {
      int carry = totals.back();
      if (scan.op == Op::recurrence)
        carry = builder_.apply(Op::mul, {copy_of(scan.operands.front(), step), carry});
      totals.push_back(
          builder_.apply(combiner_of(scan.op), {carry, copy_of(scan.operands.back(), step)}));
    }
    return totals;
  }

  const Nest& nest_;
  int loop_;
  int count_;
  NestBuilder builder_;
  /// Each value at each step, or just once if it is the same at all.
  std::vector<std::vector<int>> copies_;
};

/// Whether the last loop is just one vector as it lies, with nothing that crosses its lanes.
bool is_one_vector(const Nest& nest, int lanes) {
  const int last = static_cast<int>(nest.loops.size()) - 1;
  return nest.loops.back() == lanes &&
         std::ranges::all_of(nest.instructions, [&](const Instruction& instruction) {
           const Shape& strides = instruction.access.strides;
           return (instruction.over & bit(last)) == 0 &&
                  (strides.empty() || strides[last] == 0 || strides[last] == 1);
         });
}

std::int64_t cost_of_a_copy(const Nest& nest, std::int64_t gather_cost) {
  std::int64_t cost = 0;
  for (const Instruction& instruction : nest.instructions) {
    if (instruction.op == Op::gather) cost += gather_cost;
    if (instruction.axes != 0) cost += instruction.is_load() ? 4 : primitive(instruction.op).cost;
  }
  return cost;
}

/// The loop of a few rows that are joined column by column, as in a window, if nothing else is.
std::optional<int> short_column(const Nest& nest) {
  constexpr std::int64_t longest_column = 8;
  AxisMask over = 0;
  for (const Instruction& instruction : nest.instructions) over |= instruction.over;
  const int loop = std::countr_zero(over);
  if (!std::has_single_bit(over) || loop + 1 == std::ssize(nest.loops)) return std::nullopt;
  const std::int64_t count = magnitude(nest.loops[loop]);
  const bool fits =
      count <= longest_column && count * cost_of_a_copy(nest, 8) <= max_unrolled_cost / 2;
  return fits ? std::optional(loop) : std::nullopt;
}

}  // namespace

bool turns_short_rows(const Nest& nest) {
  const int last = static_cast<int>(nest.loops.size()) - 1;
  if (last < 1 || magnitude(nest.loops[last - 1]) < least_rows) return false;
  bool is_swept = false;
  bool is_contiguous = false;
  for (const Instruction& instruction : nest.instructions) {
    if (((instruction.axes | instruction.over) & bit(last)) == 0) continue;
    // Gathers, and accumulators over rows, need lanes along the row.
    if (instruction.op == Op::gather || (instruction.over & ~bit(last)) != 0) return false;
    is_swept = is_swept || instruction.over != 0;
    is_contiguous =
        is_contiguous || (instruction.op == Op::input && instruction.access.strides[last] == 1 &&
                          instruction.access.strides[last - 1] != 0);
  }
  const std::int64_t length = magnitude(nest.loops[last]);
  // Joining lanes costs a row much, and a masked tail a little. Rows of under 8 are unrolled.
  const bool is_wasteful = is_swept ? length < 48 : length < 24 && length % 8 != 0;
  return is_contiguous && length >= 8 && is_wasteful;
}

Nest unroll_short_loops(Nest nest, int lanes) {
  if (std::ranges::any_of(nest.stores, [](const Store& store) { return store.index >= 0; }))
    return nest;
  for (std::int64_t copies = 1; nest.loops.size() > 1;) {
    const std::int64_t count = magnitude(nest.loops.back());
    const std::int64_t cost = cost_of_a_copy(nest, max_unrolled_cost / 4);
    copies *= count;
    const bool has_long_loop = std::ranges::any_of(
        nest.loops, [](const Dim& extent) { return magnitude(extent) >= least_rows; });
    if (count < 2 || copies > max_copies || count * cost > max_unrolled_cost || !has_long_loop ||
        is_one_vector(nest, lanes) || (copies == count && turns_short_rows(nest)))
      break;
    nest = Unroller(nest, static_cast<int>(nest.loops.size()) - 1).run();
  }
  // What is the same along each row is then worked out once, and not for each vector.
  const std::optional<int> column = short_column(nest);
  return column ? Unroller(nest, *column).run() : nest;
}

}  // namespace fusewright::detail
