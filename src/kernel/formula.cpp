#include "kernel/formula.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace fusewright::detail {
namespace {

constexpr std::size_t max_length = 150;

struct Formula {
  /// Empty if it is too long.
  std::string text;
  /// Higher binds tighter.
  int precedence = 9;
  std::set<int> buffers = {};
};

int precedence_of(Op op) {
  if (op == Op::mul || op == Op::div) return 4;
  if (op == Op::add || op == Op::sub) return 3;
  return is_comparison(op) ? 1 : 2;
}

/// What goes before the `=` of a store, as in `+=`.
std::string_view sign_of(const Store& store) {
  const Primitive& info = primitive(store.combine);
  return store.combine == Op::copy || !info.symbol.empty() ? info.symbol : info.name;
}

Formula combine(const Instruction& instruction, const std::vector<Formula>& known) {
  const Primitive& info = primitive(instruction.op);
  const bool is_operator = !info.symbol.empty();
  Formula result;
  if (is_operator) result.precedence = info.arity == 1 ? 5 : precedence_of(instruction.op);
  std::vector<std::string> operands;
  for (const int value : instruction.operands) {
    const Formula& operand = known[value];
    const bool chains_left = operands.empty() && result.precedence > 2;
    const bool wrap = is_operator && operand.precedence < result.precedence + (chains_left ? 0 : 1);
    operands.push_back(wrap && !operand.text.empty() ? "(" + operand.text + ")" : operand.text);
    result.buffers.insert(operand.buffers.begin(), operand.buffers.end());
  }
  if (std::ranges::any_of(operands, &std::string::empty)) return result;
  if (!is_operator) {
    result.text =
        fmt::format("{}({})", instruction.op == Op::cast ? name_of(instruction.dtype) : info.name,
                    fmt::join(operands, ", "));
  } else {
    result.text = info.arity == 1 ? fmt::format("{}{}", info.symbol, operands[0])
                                  : fmt::format("{} {} {}", operands[0], info.symbol, operands[1]);
  }
  if (result.text.size() > max_length) result.text.clear();
  return result;
}

}  // namespace

std::vector<std::string> formulas(const Kernel& kernel, const Phase& phase) {
  std::vector<Formula> known;
  for (const Instruction& instruction : phase.instructions) {
    if (instruction.op == Op::iota) {
      known.push_back({"position"});
    } else if (instruction.op == Op::result) {
      known.push_back({"the state of a loop"});
    } else if (instruction.op == Op::wrap_index) {
      known.push_back(known[instruction.operands.front()]);
    } else if (instruction.is_load()) {
      known.push_back({.text = kernel.buffers[instruction.access.buffer].name,
                       .buffers = {instruction.access.buffer}});
    } else if (instruction.op == Op::constant) {
      known.push_back({scalar_string(instruction.constant, instruction.dtype)});
    } else {
      known.push_back(instruction.op == Op::size ? Formula{instruction.size.str(), 3}
                                                 : combine(instruction, known));
    }
  }
  std::vector<std::string> lines;
  std::set<int> described;
  for (const Store* store : phase.stores()) {
    if (!phase.repeats.empty() && !described.insert(store->access.buffer).second) continue;
    const Formula& formula = known[store->value];
    const auto inputs = mapped(formula.buffers, [&](int i) { return kernel.buffers[i].name; });
    lines.push_back(fmt::format(
        "{} {}= {}", kernel.buffers[store->access.buffer].name, sign_of(*store),
        formula.text.empty() ? fmt::format("a long formula in {}", fmt::join(inputs, ", "))
                             : formula.text));
  }
  return lines;
}

}  // namespace fusewright::detail
