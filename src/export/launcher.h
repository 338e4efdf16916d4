#pragma once

// Writes as a script what runtime/execute does with a plan.

#include <map>

#include "codegen/host/script.h"
#include "export/frozen.h"

namespace fusewright::detail {

/// What an exported call returns. Users' code holds these numbers.
enum ExportStatus : std::uint8_t { export_ok, bad_size, bad_index, bad_processor, bad_pointer };

/// The name and the message of each.
inline constexpr std::array<std::pair<const char*, const char*>, 5> export_statuses{
    {{"ok", "no error"},
     {"bad_size", "a size is negative, too large, or does not fit the program"},
     {"bad_index", "an index is out of range"},
     {"bad_processor", "this processor lacks instructions that the library uses"},
     {"bad_pointer", "a pointer is null, or is not aligned"}}};

/// Named sizes, for the formulas of fuser/plan_sizes.h.
struct ScriptSizes {
  host::Script* script;
  std::map<std::string, host::Word> known = {};

  host::Word& operator[](const std::string& name) { return known[name]; }
};

host::Word number_for(const ScriptSizes& sizes, const Dim& size);
inline host::Word kept(const ScriptSizes& sizes, const host::Word& number) {
  return sizes.script->keep("n", number);
}

/// Where the buffers of one plan lie, and what it runs on.
struct Frame {
  ScriptSizes sizes;
  host::Words inputs = {};
  host::Words outputs = {};
  host::Words slots = {};
  host::Word fault = 0;
  /// How many parts may run at once.
  host::Word workers = 1;
  /// Within a region, a fault waits for its end.
  bool stops_at_fault = true;
};

class Launcher {
 public:
  using Word = host::Word;
  using Words = host::Words;

  explicit Launcher(const FrozenProgram& program) : program_(program) {}
  Launcher(const Launcher&) = delete;
  Launcher& operator=(const Launcher&) = delete;
  virtual ~Launcher() = default;

 protected:
  /// Each of these three is the whole of a routine.
  void write_workspace_bytes(std::span<const Word> sizes, const Word& workers);
  /// `arguments` are those of the program, and then the workspace.
  void write_call(std::span<const Word> arguments, const Word& constants, const Word& workers);
  void write_error(const Word& status);

  /// A kernel, a sort or a library call, which has some tasks.
  virtual void start(const Step& step, const Launch& launch, const Words& buffers,
                     const Word& tasks, const Frame& frame) = 0;
  virtual void copy(const Word& target, const Word& source, const Word& bytes) = 0;
  virtual void clear_fault(const Word& fault) = 0;
  /// Whether a bool or a word is not zero, once all earlier work is done.
  virtual Word is_set(const Word& address, int bytes) = 0;
  /// Whether that is as cheap as any load. Otherwise faults wait, and regions skip nothing.
  virtual bool shares_memory() const = 0;
  /// Runs `work` for each number below `parts`.
  virtual void in_parallel(const Word& parts, const std::function<void(const Word&)>& work) = 0;

  const FrozenProgram& program() const { return program_; }
  host::Script& script() { return script_; }

 private:
  class RegionWriter;
  class LoopWriter;

  /// Leaves with `result` if they do not fit.
  ScriptSizes checked_sizes(std::span<const Word> given, const Word& result);
  /// Places the plan's slots from `next` on, and moves that past them.
  Words place_slots(const Plan& plan, const ScriptSizes& sizes, Word& next);
  void run(const Plan& plan, const Frame& frame);

  const FrozenProgram& program_;
  host::Script script_;
};

/// Its buffers are those of the step that calls it.
class Launcher::RegionWriter {
 public:
  RegionWriter(Launcher& launcher, const RegionCall& call, const RegionPlan& region, Words buffers,
               const Frame& outer);
  void write();

 private:
  void write_task(const Word& task, Frame& frame);
  /// Moves the corner to the first column that any row keeps, and returns how many are needed.
  Word choose_columns(const Word& rows);
  Word block_of(int buffer) const;

  Launcher& launcher_;
  host::Script& script_;
  const RegionCall& call_;
  const RegionPlan& region_;
  Words buffers_;
  const Frame& outer_;
  ScriptSizes largest_;
  /// Where a block lies: along the batch axes, the rows, the columns and the workers.
  Words corner_;
};

class Launcher::LoopWriter {
 public:
  LoopWriter(Launcher& launcher, const LoopCall& call, const LoopPlan& loop, Words buffers,
             const Frame& outer);
  void write();

 private:
  Frame frame_for(const Plan& plan);
  void write_step(const Word& has_stopped);
  Word array(int buffer) const;
  void copy_state(int position, const Word& target, const Word& source);

  Launcher& launcher_;
  host::Script& script_;
  const LoopCall& call_;
  const LoopPlan& loop_;
  Words buffers_;
  const Frame& outer_;
  /// The memory that no plan has taken yet, which at last holds the condition.
  Word spare_;
  Frame test_;
  Frame body_;
  Frame skipped_;
  Word step_ = 0;
  Words state_;
};

}  // namespace fusewright::detail
