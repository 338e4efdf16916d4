#include "fuser/kernel.h"

#include <fmt/format.h>

#include <array>

namespace fusewright::detail {
namespace {

bool is_reduction(const Instruction& instruction) {
  return primitive(instruction.op).kind == Kind::reduction;
}

void link_block(const Phase& phase, Block& block, const std::vector<int>& reductions) {
  std::vector<bool> needed(phase.instructions.size());
  for (const Store& store : block.stores) needed[store.value] = true;
  for (const int reduction : reductions)
    needed[phase.instructions[reduction].operands.front()] = true;
  for (auto value = std::ssize(needed) - 1; value >= 0; --value) {
    if (is_reduction(phase.instructions[value])) needed[value] = false;
    if (!needed[value]) continue;
    for (const int operand : phase.instructions[value].operands) needed[operand] = true;
  }
  block.values.clear();
  for (int value = 0; value < std::ssize(needed); ++value) {
    if (needed[value]) block.values.push_back(value);
  }
}

class KernelPrinter {
 public:
  KernelPrinter(const Kernel& kernel, bool names) : kernel_(kernel), names_(names) {}

  std::string print() {
    constexpr std::array roles{"input", "number", "output", "scratch"};
    text_ = fmt::format("kernel {}\n", names_ ? kernel_.name : "");
    for (int i = 0; i < std::ssize(kernel_.buffers); ++i) {
      const Buffer& buffer = kernel_.buffers[i];
      text_ +=
          fmt::format("  {} {}: {}{}\n", roles[static_cast<int>(buffer.role)], buffer_name(i),
                      type_string(buffer.dtype, buffer.shape), buffer.aligned ? "" : " unaligned");
    }
    for (const std::string& size : kernel_.sizes) text_ += fmt::format("  size {}\n", size);
    for (const Phase& phase : kernel_.phases) print_phase(phase);
    return text_;
  }

 private:
  std::string buffer_name(int buffer) const {
    return names_ ? kernel_.buffers[buffer].name : fmt::format("b{}", buffer);
  }

  std::string access_string(const Access& access) const {
    return fmt::format("{} at {} by {}", buffer_name(access.buffer), access.offset.str(),
                       shape_string(access.strides));
  }

  void print_phase(const Phase& phase) {
    const Schedule& s = phase.schedule;
    text_ += fmt::format("  phase outer {} inner {}", shape_string(phase.outer),
                         shape_string(phase.inner));
    if (phase.is_split()) text_ += fmt::format(" split in multiples of {}", phase.split_granule);
    text_ += fmt::format("\n    schedule axis={} lanes={}", s.vector_axis, s.lanes);
    text_ += s.block_threads > 1
                 ? fmt::format(" block={} threads_per_row={} wide={}\n", s.block_threads,
                               s.threads_per_row, s.wide_indices)
                 : fmt::format(" unroll={} tile={} streams={}\n", s.unroll, s.tile, s.streams);
    for (const Pass& pass : phase.passes) {
      print_block(phase, "pass", pass.body);
      for (const int reduction : pass.reductions) print_instruction(phase, reduction);
    }
    print_block(phase, "row", phase.row);
  }

  void print_block(const Phase& phase, std::string_view title, const Block& block) {
    text_ += fmt::format("    {}\n", title);
    for (const int value : block.values) print_instruction(phase, value);
    for (const Store& store : block.stores)
      text_ += fmt::format("      store %{} to {}\n", store.value, access_string(store.access));
  }

  void print_instruction(const Phase& phase, int value) {
    const Instruction& instruction = phase.instructions[value];
    std::string body = fmt::format("{} %{}", primitive(instruction.op).name,
                                   fmt::join(instruction.operands, " %"));
    if (instruction.op == Op::input) body = "load " + access_string(instruction.access);
    if (instruction.op == Op::size) body = "size " + instruction.size.str();
    if (instruction.op == Op::constant) {
      body = fmt::format("{} ({:#x})", scalar_string(instruction.constant, instruction.dtype),
                         to_bits(instruction.constant, instruction.dtype));
    }
    text_ += fmt::format("      %{}: {} = {}\n", value, name_of(instruction.dtype), body);
  }

  const Kernel& kernel_;
  bool names_;
  std::string text_;
};

}  // namespace

void link_blocks(Phase& phase) {
  for (Instruction& instruction : phase.instructions) {
    instruction.axes = 0;
    for (const int operand : instruction.operands)
      instruction.axes |= phase.instructions[operand].axes;
    for (std::size_t axis = 0; axis < instruction.access.strides.size(); ++axis) {
      if (instruction.access.strides[axis] != 0) instruction.axes |= AxisMask{1} << axis;
    }
    if (is_reduction(instruction)) instruction.axes = phase.outer_axes();
  }
  for (Pass& pass : phase.passes) link_block(phase, pass.body, pass.reductions);
  link_block(phase, phase.row, {});
}

std::int64_t task_count(const Phase& phase, const std::vector<std::int64_t>& outer) {
  std::int64_t count = 1;
  for (int axis = 0; axis < std::ssize(outer); ++axis) {
    count *= axis == phase.schedule.vector_axis ? ceil_div(outer[axis], phase.schedule.tile)
                                                : outer[axis];
  }
  return count;
}

std::string print_kernel(const Kernel& kernel, bool names) {
  return KernelPrinter(kernel, names).print();
}

}  // namespace fusewright::detail
