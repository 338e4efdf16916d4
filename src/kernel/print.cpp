#include <fmt/format.h>

#include <array>

#include "kernel/step.h"

namespace fusewright::detail {
namespace {

class StepPrinter {
 public:
  explicit StepPrinter(const Step& step) : step_(step), buffers_(interface_of(step).buffers) {}

  std::string print() {
    constexpr std::array roles{"input", "number", "output", "scratch", "fault"};
    text_ = fmt::format("kernel {}\n", interface_of(step_).name);
    for (const Buffer& buffer : buffers_) {
      text_ +=
          fmt::format("  {} {}: {}{}\n", roles[static_cast<int>(buffer.role)], buffer.name,
                      type_string(buffer.dtype, buffer.shape), buffer.aligned ? "" : " unaligned");
    }
    std::visit([&](const auto& work) { print_work(work); }, step_);
    return text_;
  }

 private:
  void print_work(const LibraryCall& call) { text_ += fmt::format("  call {}\n", call.str()); }

  void print_work(const RegionCall& call) {
    text_ += fmt::format("  run region {}\n", call.region);
  }

  void print_work(const LoopCall& call) { text_ += fmt::format("  run loop {}\n", call.loop); }
  void print_work(const Sort& sort) {
    text_ += fmt::format("  sort {}\n", sort.descending ? "descending" : "ascending");
  }

  void print_work(const Kernel& kernel) {
    for (const std::string& size : kernel.sizes) text_ += fmt::format("  size {}\n", size);
    for (const Phase& phase : kernel.phases) print_phase(phase);
  }

  void print_schedule(const CpuSchedule& s) {
    text_ += fmt::format(
        " unroll={} tile={} streams={} split={} minor={} turned={}x{} prefetch={}x{} in pass {}\n",
        s.unroll, s.tile, s.streams, s.split_axis, s.is_minor, s.turned_axis, s.turned_lines,
        s.prefetch_axis, s.prefetch_steps, s.prefetch_sweep);
  }

  void print_schedule(const GpuSchedule& s) {
    text_ +=
        fmt::format(" block={} threads_per_row={} steps={} tiles={} wide={}\n", s.block_threads,
                    s.threads_per_row, s.steps, s.warps_are_tiles, s.wide_indices);
    if (s.anchor) text_ += fmt::format("    packs aligned {}\n", access_string(*s.anchor));
  }

  std::string access_string(const Access& access) const {
    return fmt::format("{}at {} by {}", access.buffer < 0 ? "" : buffers_[access.buffer].name + " ",
                       access.offset.str(), shape_string(access.strides));
  }

  void print_product(const Product& p, int lanes) {
    text_ += fmt::format("    product {} over {}, in tiles of {}x{} and blocks of {}x{}\n",
                         type_string(p.dtype, p.shape()), p.depth.str(), p.tile_rows,
                         p.tile_vectors * lanes, p.block_depth, p.block_columns);
    text_ += fmt::format("      left {}{}\n      right {}{}\n", access_string(p.left),
                         p.packs_left ? ", packed" : "", access_string(p.right),
                         p.packs_right ? ", packed" : "");
    if (p.result.buffer >= 0)
      text_ +=
          fmt::format("      {} to {}\n", p.accumulates ? "add" : "store", access_string(p.result));
  }

  void print_phase(const Phase& phase) {
    text_ += fmt::format("  phase outer {} serial {} inner {}", shape_string(phase.outer),
                         shape_string(phase.serial), shape_string(phase.inner));
    if (phase.worker_axis >= 0) text_ += fmt::format(" workers on axis {}", phase.worker_axis);
    text_ += fmt::format("\n    schedule axis={} lanes={}", phase.vector_axis, phase.lanes);
    std::visit([&](const auto& schedule) { print_schedule(schedule); }, phase.schedule);
    if (phase.product) print_product(*phase.product, phase.lanes);
    for (const Sweep& sweep : phase.sweeps) {
      text_ += "    pass\n";
      for (const int value : sweep.recalled) text_ += fmt::format("      recall %{}\n", value);
      print_block(phase, sweep.body);
      for (const int value : sweep.kept) text_ += fmt::format("      keep %{}\n", value);
      for (const int reduction : sweep.reductions) print_instruction(phase, reduction);
    }
    for (const Repeat& repeat : phase.repeats) print_repeat(phase, repeat);
    if (phase.repeats.empty()) text_ += "    row\n";
    print_block(phase, phase.row);
  }

  void print_repeat(const Phase& phase, const Repeat& repeat) {
    const auto print_carries = [&](int Carry::* target, int Carry::* source) {
      for (const Carry& carry : repeat.carries)
        text_ += fmt::format("      set %{} to %{}\n", carry.*target, carry.*source);
    };
    print_block(phase, repeat.before);
    print_carries(&Carry::current, &Carry::start);
    text_ += fmt::format("    repeat along axis {}{}{}\n", repeat.axis,
                         repeat.is_reversed ? ", backward" : "",
                         repeat.is_endless ? ", with no limit" : "");
    for (const Repeat& inner : repeat.in_test) print_repeat(phase, inner);
    print_block(phase, repeat.test);
    if (repeat.condition >= 0)
      text_ +=
          fmt::format("      {} unless %{}\n", repeat.stops ? "stop" : "skip", repeat.condition);
    for (const Repeat& inner : repeat.in_step) print_repeat(phase, inner);
    print_block(phase, repeat.step);
    print_carries(&Carry::current, &Carry::next);
    if (!repeat.skipped.stores.empty()) text_ += "    for each step that is not taken\n";
    print_block(phase, repeat.skipped);
    text_ += fmt::format("    end of axis {}\n", repeat.axis);
    print_carries(&Carry::last, &Carry::current);
    print_block(phase, repeat.after);
  }

  void print_block(const Phase& phase, const Block& block) {
    for (const int value : block.values) print_instruction(phase, value);
    for (const Store& store : block.stores) {
      text_ += fmt::format("      {} %{} to {}\n",
                           store.combine == Op::copy ? "store" : primitive(store.combine).name,
                           fmt::join(store.operands(), " %"), access_string(store.access));
    }
  }

  void print_instruction(const Phase& phase, int value) {
    const Instruction& instruction = phase.instructions[value];
    std::string body(instruction.op == Op::input ? "load" : primitive(instruction.op).name);
    for (const int operand : instruction.operands) body += fmt::format(" %{}", operand);
    if (!instruction.access.strides.empty()) body += " " + access_string(instruction.access);
    if (instruction.op == Op::size) body += " " + instruction.size.str();
    if (instruction.op == Op::wrap_index)
      body +=
          fmt::format(" below {} or fault {}", instruction.size.str(), instruction.constant.bits);
    if (instruction.op == Op::constant) {
      body = fmt::format("{} ({:#x})", scalar_string(instruction.constant, instruction.dtype),
                         to_bits(instruction.constant, instruction.dtype));
    }
    text_ += fmt::format("      %{}: {} = {}\n", value, name_of(instruction.dtype), body);
  }

  const Step& step_;
  const std::vector<Buffer>& buffers_;
  std::string text_;
};

}  // namespace

std::string print_step(const Step& step) { return StepPrinter(step).print(); }

}  // namespace fusewright::detail
