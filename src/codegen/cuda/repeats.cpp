#include "codegen/cuda/repeats.h"

#include "codegen/cuda/expressions.h"

namespace fusewright::detail::cuda {
namespace {

class RepeatWriter {
 public:
  RepeatWriter(Writer& writer, BlockEmitter& blocks, const Kernel& kernel, const Phase& phase)
      : writer_(writer),
        blocks_(blocks),
        values_(blocks.values()),
        kernel_(kernel),
        phase_(phase) {}

  void emit(const Repeat& repeat) {
    emit_block(repeat.before);
    const std::vector<std::string> state = mapped(repeat.carries, [&](const Carry& carry) {
      std::string name = writer_.names().numbered("state");
      writer_.line("{} {} = {};", value_type(phase_.instructions[carry.current].dtype), name,
                   values_[carry.start]);
      return name;
    });
    const std::string done = writer_.names().numbered("done");
    writer_.line("long long {} = 0;", done);
    for_each_step(repeat, done, [&] {
      for (auto name = state.begin(); const Carry& carry : repeat.carries)
        values_.define(carry.current, *name++);
      for (const Repeat& inner : repeat.in_test) emit(inner);
      emit_block(repeat.test);
      if (repeat.condition >= 0) emit_test(repeat);
      for (const Repeat& inner : repeat.in_step) emit(inner);
      emit_block(repeat.step);
      for (auto name = state.begin(); const Carry& carry : repeat.carries)
        writer_.line("{} = {};", *name++, values_[carry.next]);
    });
    if (repeat.stops && !repeat.skipped.stores.empty())
      for_each_step(repeat, done, [&] { emit_block(repeat.skipped); });
    for (auto name = state.begin(); const Carry& carry : repeat.carries)
      values_.give(carry.last, *name++);
    emit_block(repeat.after);
  }

 private:
  void emit_block(const Block& block) {
    values_.emit(block.values, {}, false, {});
    blocks_.emit_stores_of(block);
  }

  /// From the count that `done` has reached.
  void for_each_step(const Repeat& repeat, const std::string& done,
                     const std::function<void()>& body) {
    const std::string count = writer_.size(phase_.extent(repeat.axis));
    writer_.open(fmt::format("for (;{}; ++{})",
                             repeat.is_endless ? "" : fmt::format(" {} < {}", done, count), done));
    writer_.offer("long long", writer_.axis(repeat.axis),
                  repeat.is_reversed ? fmt::format("{} - 1 - {}", count, done) : done);
    values_.scoped(body);
    writer_.close();
  }

  void emit_test(const Repeat& repeat) {
    const std::string goes_on = values_[repeat.condition];
    if (repeat.stops) {
      writer_.line("if (!{}) break;", goes_on);
    } else {
      writer_.open(fmt::format("if (!{})", goes_on));
      values_.scoped([&] { emit_block(repeat.skipped); });
      writer_.line("continue;");
      writer_.close();
    }
    // The loop may be waiting for what a bad index could not read.
    if (repeat.is_endless && kernel_.fault_buffer() >= 0)
      writer_.line("if (*static_cast<volatile long long*>({}) != 0) return;",
                   writer_.buffer(kernel_.fault_buffer()));
  }

  Writer& writer_;
  BlockEmitter& blocks_;
  ValueEmitter& values_;
  const Kernel& kernel_;
  const Phase& phase_;
};

}  // namespace

void emit_repeats(Writer& writer, BlockEmitter& blocks, const Kernel& kernel, const Phase& phase) {
  RepeatWriter repeats(writer, blocks, kernel, phase);
  for (const Repeat& repeat : phase.repeats) repeats.emit(repeat);
}

}  // namespace fusewright::detail::cuda
