#pragma once

#include <functional>
#include <unordered_map>

#include "kernel/kernel.h"

namespace fusewright::detail {

/// A kernel's work before it is divided into phases: loops in no order, and values and stores that
/// each say which loops they use.
struct Nest {
  Shape loops;
  std::vector<Instruction> instructions = {};
  std::vector<Store> stores = {};

  /// The loops in `mask`, in order, and their extents.
  std::vector<int> loops_in(AxisMask mask) const;
  Shape extents_of(AxisMask mask) const;
  /// No access moves along the new loop. Returns its number.
  int add_loop(const Dim& extent);
  /// Makes two loops of the last one.
  void split_last_loop(const Dim& outer, const Dim& inner);
};

/// Adds instructions to a nest, none of them twice.
class NestBuilder {
 public:
  explicit NestBuilder(Shape loops) : nest{std::move(loops)} {}

  const Instruction& operator[](int value) const { return nest.instructions[value]; }

  int add(Instruction instruction);
  int constant(Scalar value, DType dtype) {
    return add({.op = Op::constant, .dtype = dtype, .constant = value});
  }
  int size(const Dim& size, DType dtype = i64);
  /// An elementwise primitive. Half precision is computed in f32.
  int apply(Op op, std::vector<int> operands);
  int convert(int value, DType dtype);
  int reduce(Op op, int value, AxisMask over) {
    return add({.op = op, .dtype = (*this)[value].dtype, .operands = {value}, .over = over});
  }

  Nest nest;

 private:
  std::unordered_multimap<std::size_t, int> known_;
};

/// Gives the value that takes the place of one, given its old number and its form on the new
/// operands.
using Rewrite = std::function<int(NestBuilder&, int value, Instruction)>;

/// Copies the instructions one by one, and then the stores.
NestBuilder rewritten(const Nest& nest, const Rewrite& rewrite = {});
/// Which values the stores need. The operands of values that are `given` are not needed for them.
std::vector<bool> live_values(const Nest& nest, const std::vector<bool>& given = {});
/// The instructions that computing a value again would take for one element, given the `costs` of
/// earlier values and which of them are `stored`. A load from scattered places takes `most`.
int cost_again(const Instruction& instruction, bool is_scattered, const std::vector<int>& costs,
               const std::vector<bool>& stored, int most);
/// Without the values that no store needs.
Nest pruned(const Nest& nest);
/// New loop i is old loop `order[i]`. The loops that are left out must be unused.
Nest with_loops(Nest nest, const std::vector<int>& order);
/// Pruned, with its loops from the longest steps in memory to the shortest, and merged where every
/// access steps through two as one.
Nest tidied(const Nest& nest);

}  // namespace fusewright::detail
