#pragma once

// A small typed front to LLVM's IR builder. It keeps LLVM's headers out of the emitters, and lets
// them write one expression for several vectors in flight.

#include <fusewright/detail/scalar.h>

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "codegen/cpu/target.h"
#include "graph/primitives.h"

namespace llvm {
class Module;
class Value;
}  // namespace llvm

namespace fusewright::detail::cpu {

class Builder;

/// One scalar, or up to four vectors that are computed side by side. A single part stands for as
/// many copies as the other operand has. Half precision is held as 16-bit integers.
struct Vec {
  static constexpr int max_parts = 4;

  Builder* builder = nullptr;
  DType dtype = f32;
  int count = 1;
  std::array<llvm::Value*, max_parts> parts = {};

  llvm::Value* operator[](int part) const { return parts[count == 1 ? 0 : part]; }
  Vec part(int index) const { return {builder, dtype, 1, {(*this)[index]}}; }
};

/// Consecutive lanes in memory, `stride` elements apart. `offset` and `stride` are i64 scalars.
struct Place {
  llvm::Value* base = nullptr;
  DType dtype = f32;
  Vec offset;
  Vec stride;
  /// The lanes that exist, if not all do. The others load as zero.
  std::optional<Vec> mask = {};
  /// How many elements further on each lane lies.
  std::optional<Vec> index = {};
  /// Keeps LLVM from bunching neighbouring loads, where there are no registers to spare for that.
  bool loads_in_order = false;
};

/// Of i64 scalars.
struct Range {
  Vec begin;
  Vec end;
};

/// Holds a `Vec` across branches.
struct Variable {
  Vec initial;
  std::array<llvm::Value*, Vec::max_parts> slots = {};
};

class Builder {
 public:
  Builder(llvm::Module& module, const Cpu& cpu);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  const Cpu& cpu() const { return cpu_; }
  /// Those of the function that is being defined.
  int lanes() const;
  /// How much of a register its vectors of `dtype` fill. With few lanes, that is not all of one.
  int register_bits(DType dtype) const;
  /// The symbols of the functions outside the module that it calls.
  const std::set<std::string>& imports() const { return imports_; }

  /// Defines a `PhaseFunction`. `body` gets the range of tasks.
  void define(const std::string& name, int lanes,
              const std::function<void(const Vec& begin, const Vec& end)>& body);
  llvm::Value* buffer_argument(int position, const std::string& name);
  Vec size_argument(int position);

  Vec index(std::int64_t value);
  Vec constant(Scalar value, DType dtype);
  /// A scalar or a vector, as `model` is.
  Vec like(const Vec& model, double value);
  Vec splat(const Vec& scalar);
  /// A scalar.
  Vec first_lane(const Vec& x);
  Vec lane_numbers(DType dtype);
  /// True in the first `count` lanes. Nothing if that is known to be all of them.
  std::optional<Vec> mask_for(const Vec& count);

  /// The primitives that are one instruction. Integer division must be guarded by the caller.
  Vec binary(Op op, const Vec& a, const Vec& b);
  Vec unary(Op op, const Vec& x);
  Vec select(const Vec& condition, const Vec& a, const Vec& b);
  /// Needs `cpu().has_fma`.
  Vec fused_multiply_add(const Vec& a, const Vec& b, const Vec& c);
  /// Right for a negative count, and then arithmetic unless `logical`.
  Vec shift(const Vec& x, int left, bool logical = false);
  /// C's conversion. A float must fit its integer, and f16 needs `cpu().converts_f16`.
  Vec convert(const Vec& x, DType dtype);
  Vec reinterpret(const Vec& x, DType dtype);
  /// `x * 2^n` for f32. Needs `register_bits` to be 512.
  Vec scale(const Vec& x, const Vec& n);
  /// Lane i is lane `source(i)` of `a` and `b` side by side, or unspecified if that is -1.
  Vec shuffle(const Vec& a, const Vec& b, const std::function<int(int)>& source);
  /// A scalar: whether any lane is true.
  Vec any(const Vec& mask);

  llvm::Value* stack_array(DType dtype, std::int64_t count);
  /// The same place with its offset added to its base, which a loop then need not do.
  Place rebased(Place place);
  Vec load(const Place& place, int parts);
  /// A stride of zero stores one lane. A streamed store bypasses the cache where it is aligned.
  void store(const Place& place, const Vec& value, int parts, bool streamed);
  /// Asks for the cache lines that `load` would read. They need not exist.
  void prefetch(const Place& place, int parts);
  /// Orders streamed stores before the end of the task.
  void fence();

  /// Calls a function of f64 registers, or with `by_lane` one of doubles, on every lane.
  Vec call(const std::string& function, const std::vector<Vec>& arguments, bool by_lane);

  /// Calls a function of a pointer and i64 scalars.
  void notify(const std::string& function, llvm::Value* pointer, const std::vector<Vec>& arguments);

  /// Calls a function of nothing, for an i64 scalar.
  Vec ask(const std::string& function);
  /// Returns from the function that is being defined, if a scalar is true.
  void leave_if(const Vec& condition);

  Variable variable(const Vec& initial, int parts = 1);
  Vec get(const Variable& variable);
  void set(const Variable& variable, const Vec& value);
  void when(const Vec& condition, const std::function<void()>& likely,
            const std::function<void()>& unlikely);
  /// A hot loop has the first claim on registers.
  void loop(const std::function<Vec()>& condition, const std::function<void()>& body,
            bool is_hot = false);
  void count(const Range& range, const std::function<void(const Vec&)>& body, std::int64_t step = 1,
             bool is_hot = false);

 private:
  struct State;

  const Cpu& cpu_;
  std::set<std::string> imports_;
  std::unique_ptr<State> state_;
};

/// An operand that may be a number, which then takes the type of the other.
struct Operand {
  Operand(const Vec& given) : vec(given) {}
  template <Number T>
  Operand(T given) : number(static_cast<double>(given)) {}

  Vec as(const Vec& model) const {
    return vec.builder != nullptr ? vec : model.builder->like(model, number);
  }

  Vec vec;
  double number = 0;
};

inline Vec combine(Op op, const Operand& a, const Operand& b) {
  const Vec& model = a.vec.builder != nullptr ? a.vec : b.vec;
  return model.builder->binary(op, a.as(model), b.as(model));
}

inline Vec select(const Vec& condition, const Operand& a, const Operand& b) {
  const Vec& model = a.vec.builder != nullptr ? a.vec : b.vec;
  return condition.builder->select(condition, a.as(model), b.as(model));
}

inline Vec operator+(const Operand& a, const Operand& b) { return combine(Op::add, a, b); }
inline Vec operator-(const Operand& a, const Operand& b) { return combine(Op::sub, a, b); }
inline Vec operator*(const Operand& a, const Operand& b) { return combine(Op::mul, a, b); }
inline Vec operator/(const Operand& a, const Operand& b) { return combine(Op::div, a, b); }
inline Vec operator%(const Operand& a, const Operand& b) { return combine(Op::fmod, a, b); }
inline Vec operator&(const Operand& a, const Operand& b) { return combine(Op::bit_and, a, b); }
inline Vec operator|(const Operand& a, const Operand& b) { return combine(Op::bit_or, a, b); }
inline Vec operator^(const Operand& a, const Operand& b) { return combine(Op::bit_xor, a, b); }
inline Vec operator==(const Operand& a, const Operand& b) { return combine(Op::eq, a, b); }
inline Vec operator!=(const Operand& a, const Operand& b) { return combine(Op::ne, a, b); }
inline Vec operator<(const Operand& a, const Operand& b) { return combine(Op::lt, a, b); }
inline Vec operator<=(const Operand& a, const Operand& b) { return combine(Op::le, a, b); }
inline Vec operator>(const Operand& a, const Operand& b) { return combine(Op::gt, a, b); }
inline Vec operator>=(const Operand& a, const Operand& b) { return combine(Op::ge, a, b); }
inline Vec operator-(const Vec& x) { return x.builder->unary(Op::neg, x); }
inline Vec operator~(const Vec& x) { return x.builder->unary(Op::bit_not, x); }
inline Vec operator<<(const Vec& x, int count) { return x.builder->shift(x, count); }
inline Vec operator>>(const Vec& x, int count) { return x.builder->shift(x, -count); }
inline Vec magnitude(const Vec& x) { return x.builder->unary(Op::abs, x); }
inline Vec convert(const Vec& x, DType dtype) { return x.builder->convert(x, dtype); }
inline Vec reinterpret(const Vec& x, DType dtype) { return x.builder->reinterpret(x, dtype); }
inline Vec is_nan(const Vec& x) { return combine(Op::ne, x, x); }
/// So many elements further on.
inline Place operator+(Place place, const Operand& elements) {
  place.offset = place.offset + elements;
  return place;
}
/// Both pass on a NaN in `x`.
inline Vec at_most(const Vec& x, const Operand& limit) { return select(limit < x, limit, x); }
inline Vec at_least(const Vec& x, const Operand& limit) { return select(limit > x, limit, x); }

}  // namespace fusewright::detail::cpu
