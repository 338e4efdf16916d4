#pragma once

// The straight-line parts of a phase: its values and its stores.

#include <functional>
#include <map>

#include "codegen/cuda/writer.h"

namespace fusewright::detail::cuda {

/// What one thread is at: one element, or a pack of them. Each member is an expression, or empty.
struct Visit {
  /// Whether the thread may store. If not, it works on an element that another one has.
  std::string is_own = {};
  /// Whether its element lies in the row. Only a scan needs threads past the end.
  std::string is_inside = {};
  /// How many lanes exist, if not all do.
  std::string count = {};
  /// The step of an unrolled sweep.
  std::string step = {};
};

class BlockEmitter {
 public:
  BlockEmitter(Writer& writer, const Kernel& kernel, const Phase& phase);

  /// Emits the block's values that change along no axes but `known`.
  void compute(const Block& block, AxisMask known);
  /// Forgets the values that `body` emits, since it closes their scope.
  void scoped(const std::function<void()>& body);

  void emit_row(const Visit& visit);
  void begin(const Pass& pass);
  void emit_step(const Pass& pass, const Visit& visit);
  void end(const Pass& pass);

  void declare_accumulators();
  void store_accumulators(const Block& block, const Visit& visit);

 private:
  using ValueOf = std::function<std::string(const Store&)>;

  const Instruction& at(int value) const { return phase_.instructions[value]; }
  int lanes_of(const Block& block) const;
  std::string slot(const Visit& visit) const;
  std::string offset(const Access& access) const;
  std::string element(const Access& access, int index = -1) const;

  void define(int value, const std::string& text);
  std::string spell(int value);
  std::string load(const Access& access);
  std::string scan(int value);
  void load_packs(const Block& block);
  /// Runs `each_lane`, and then makes the stores.
  void for_lanes(int lanes, const std::vector<const Store*>& stores,
                 const std::function<void()>& each_lane, const ValueOf& value_of);
  void emit_block(const Block& block, const Pass& pass, const Visit& visit);

  Writer& writer_;
  const Kernel& kernel_;
  const Phase& phase_;
  const Schedule& schedule_;
  std::string lane_name_;
  /// The name of the lane's number, while inside a loop over lanes.
  std::string lane_;
  Visit visit_;
  /// Each instruction's name or literal, once it has been emitted.
  std::vector<std::string> values_;
  /// The records that have been loaded, by address.
  std::map<std::string, std::string> records_;
  std::map<int, std::string> packs_;
  std::map<int, std::string> kept_rows_;
  /// What each reduction and scan of the present pass has reached.
  std::map<int, std::string> totals_;
  std::map<const Store*, std::string> accumulators_;
};

/// `a && b`, where an empty condition is true.
std::string both(const std::string& a, const std::string& b);

}  // namespace fusewright::detail::cuda
