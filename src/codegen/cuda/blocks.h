#pragma once

// The straight-line parts of a phase: what a visit keeps, joins and stores.

#include "codegen/cuda/values.h"

namespace fusewright::detail::cuda {

class BlockEmitter {
 public:
  BlockEmitter(Writer& writer, Accesses& accesses, const Kernel& kernel, const Phase& phase);

  ValueEmitter& values() { return values_; }

  /// Emits the work that is the same in all of a worker's turns.
  void begin_turns(const Visit& visit);
  void emit_row(const Visit& visit);
  /// For a thread that has a row to itself.
  void emit_stores_of(const Block& block) { emit_block(block, {}, {}); }

  /// `visit` is that of the row.
  void begin(const Sweep& sweep, const Visit& visit);
  void emit_step(const Sweep& sweep, const Visit& visit);
  void end(const Sweep& sweep);

  /// Those of a row's unrolled steps are in registers. The others are in the worker's memory.
  void declare_accumulators();
  /// Sets those in memory to their identities, or stores those in registers.
  void store_accumulators(const Block& block, const Visit& visit);

 private:
  /// What a reduction has reached. A long sum also has what its roundings have lost.
  struct Total {
    std::string name;
    std::string lost = {};
  };
  using ValueOf = std::function<std::string(const Store&)>;

  const Instruction& at(int value) const { return phase_.instructions[value]; }
  bool has_lanes(const Block& block) const;
  bool is_in_registers(const Store& store, const Visit& visit) const;
  bool is_packed(const Store& store) const;
  /// The type in which a reduction's terms are joined.
  DType working_dtype(int reduction) const { return at(at(reduction).operands.front()).dtype; }
  std::string of_lane(const std::string& array, bool by_lane) const;
  std::string accumulator(const Store& store, const Visit& visit) const;
  /// The value to store, before any rounding that a pack can do two lanes at a time.
  int source_of(const Store& store) const;

  void emit_block(const Block& block, const Sweep& sweep, const Visit& visit);
  /// Computes `results`, runs `each_lane`, and makes the stores.
  void emit_stores(const std::vector<const Store*>& stores, const std::vector<int>& results,
                   const Visit& visit, bool by_lane, const ValueOf& value_of,
                   const std::function<void()>& each_lane = {});
  void store_element(const Store& store, const std::string& value, const Visit& visit,
                     bool by_lane);
  void store_pack(const Store& store, const std::string& array, const Visit& visit, bool combines);
  void keep(const Sweep& sweep, const Visit& visit, bool packs);
  void join_terms(const Sweep& sweep, const Visit& visit, const std::map<int, std::string>& parts);
  void join_threads(const Sweep& sweep, std::map<int, std::string>& totals);

  Writer& writer_;
  Accesses& accesses_;
  const Kernel& kernel_;
  const Phase& phase_;
  const GpuSchedule& schedule_;
  ValueEmitter values_;
  std::map<int, std::string> kept_rows_;
  std::map<int, Total> totals_;
  std::map<const Store*, std::string> accumulators_;
};

}  // namespace fusewright::detail::cuda
