#pragma once

// The straight-line parts of a phase: its values and its stores.

#include <map>

#include "codegen/cpu/maths.h"
#include "codegen/cpu/tiles.h"
#include "kernel/kernel.h"

namespace fusewright::detail::cpu {

/// What is known at one depth of the loops.
struct Scope {
  /// Each axis's index, once its loop has been entered. That of the vector axis is the first
  /// lane's.
  std::vector<std::optional<Vec>> position;
  std::vector<std::optional<Vec>> values;
  int parts = 1;
  /// The lanes that exist, if not all do. There is then one part.
  std::optional<Vec> mask = {};
  /// With a mask, the number of the last of those, as a scalar.
  std::optional<Vec> last_lane = {};

  bool knows(AxisMask axes) const;
  Vec operator[](int value) const { return values[value].value_or(Vec()); }
};

class BlockEmitter {
 public:
  BlockEmitter(Builder& builder, const Kernel& kernel, const Phase& phase);

  Vec size(const Dim& dim) const;
  /// Where a buffer starts, with its elements as neighbouring lanes.
  Place start_of(int buffer) const;
  Place place(const Scope& scope, const Access& access) const;

  /// Emits `body`, whose turned accesses must stay within these lines and columns.
  void cover(Scope scope, const Range& lines, const Range& columns,
             const std::function<void()>& body);

  /// Emits those of `values` whose loops have all been entered. Nothing is written.
  void compute(Scope& scope, const std::vector<int>& values, Maths& maths) const;
  void store(const Scope& scope, const Block& block) const;

  /// Asks for what a later step will need, as the schedule says.
  void prefetch(const Scope& scope) const;

  /// Starts the scans of a sweep, ahead of its loops.
  void begin(const Scope& scope, const Sweep& sweep);
  /// Loads what earlier sweeps kept, as far as its loops have been entered.
  void recall(Scope& scope, const Sweep& sweep) const;
  /// Writes all that one step of a sweep leaves behind, apart from its reductions.
  void finish_step(const Scope& scope, const Sweep& sweep) const;

 private:
  Place place_in(const Scope& scope, llvm::Value* base, DType dtype, const Access& access) const;
  Place turned_place(const Scope& scope, const Access& access, bool is_store) const;
  /// With whole vectors, since a masked store is slow to read back.
  Shape padded_row() const;
  Place kept_place(const Scope& scope, int value) const;
  Place indirect_place(const Scope& scope, const Access& access, int index, int guard) const;
  bool varies(int value) const;
  bool is_streamed(const Store& store) const;
  /// Returns the stores that it did not make.
  std::vector<Store> store_whole_records(const Scope& scope, std::vector<Store> stores) const;

  Vec emit(const Scope& scope, int value, Maths& maths) const;
  Vec load(const Scope& scope, const Access& access) const;
  Vec iota(const Scope& scope, const Instruction& instruction) const;
  Vec wrap_index(const Scope& scope, const Instruction& instruction, Maths& maths) const;
  Vec scan(const Scope& scope, int value) const;

  Builder& builder_;
  const Kernel& kernel_;
  const Phase& phase_;
  std::vector<llvm::Value*> buffers_;
  std::map<std::string, Vec> sizes_;
  std::vector<Access> plain_loads_;
  Tiles tiles_;
  std::map<int, llvm::Value*> kept_rows_;
  /// The last result of each scan in the present sweep.
  std::map<int, Variable> carries_;
};

}  // namespace fusewright::detail::cpu
