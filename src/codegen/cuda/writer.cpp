#include "codegen/cuda/writer.h"

#include <algorithm>

#include "codegen/cuda/expressions.h"
#include "codegen/cuda/helpers/helpers.h"
#include "kernel/formula.h"

namespace fusewright::detail::cuda {

Writer::Writer(const Kernel& kernel, const Phase& phase) : kernel_(kernel), phase_(phase) {
  // The user's names come first, and the emitter's own give way to them.
  for (const Buffer& buffer : kernel.buffers)
    buffers_.push_back(names_.take(safe_identifier(buffer.name)));
  for (const std::string& name : kernel.sizes)
    sizes_[name] = Dim::named(names_.take(safe_identifier(name)));
  for (int axis = 0; axis < phase.axis_count(); ++axis)
    axes_.push_back(names_.numbered(axis < phase.first_inner() ? "i" : "j"));
  for (const int axis : phase.divided_axes())
    reciprocals_[axis] = names_.take("per_" + axes_[axis]);
}

void Writer::open(const std::string& head) {
  line("{} {{", head);
  ++depth_;
}

void Writer::open_unrolled(const std::string& counter, int count) {
  pragma("unroll");
  open(fmt::format("for (int {0} = 0; {0} < {1}; ++{0})", counter, count));
}

void Writer::offer(std::string_view type, const std::string& name, const std::string& value) {
  const std::size_t begin = text_.size();
  line("const {} {} = {};", type, name, value);
  offers_.push_back({name, depth_, begin, text_.size()});
}

void Writer::close(std::string_view suffix) {
  for (; !offers_.empty() && offers_.back().depth == depth_; offers_.pop_back()) {
    const Offer& offer = offers_.back();
    if (!has_word(std::string_view(text_).substr(offer.end - 1), offer.name))
      text_.erase(offer.begin, offer.end - offer.begin);
  }
  --depth_;
  line("}}{}", suffix);
}

std::string Writer::size(const Dim& dim) const {
  const std::string text = dim.substitute(sizes_).str();
  return dim.is_constant() || is_identifier(text) ? text : "(" + text + ")";
}

std::string Writer::slots(int axis) const {
  const auto [reach, width] = phase_.slots(axis);
  if (reach.is_constant()) return std::to_string(ceil_div(reach.value(), width));
  return width == 1 ? size(reach) : fmt::format("({} / {})", size(reach + (width - 1)), width);
}

std::string Writer::slots(int first, int last) const {
  std::int64_t fixed = 1;
  std::vector<std::string> factors;
  for (int axis = first; axis < last; ++axis) {
    const auto [reach, width] = phase_.slots(axis);
    if (reach.is_constant()) {
      fixed *= ceil_div(reach.value(), width);
    } else {
      factors.push_back(slots(axis));
    }
  }
  if (fixed != 1 || factors.empty()) factors.push_back(std::to_string(fixed));
  return fmt::format("{}", fmt::join(factors, " * "));
}

std::string Writer::reciprocal(int axis) const {
  return reciprocals_.contains(axis) ? reciprocals_.at(axis) : "";
}

std::string Writer::row_count() const {
  if (element_count(phase_.outer).is_constant()) return std::to_string(phase_.grid().count());
  return slots(0, phase_.first_serial()) + (phase_.gpu().warps_are_tiles ? " * 32" : "");
}

void Writer::describe_buffers() {
  std::vector<std::pair<std::string, std::string>> types;
  for (std::size_t i = 0; i < buffers_.size(); ++i) {
    const Buffer& buffer = kernel_.buffers[i];
    std::string type = type_string(buffer.dtype, substitute(buffer.shape, sizes_));
    if (buffer.role == Buffer::Role::fault) {
      type += ", zeroed. An index out of range sets it to a code, the index and the size";
    } else if (buffer.aligned && element_count(buffer.shape) != 1) {
      type += ", aligned to 16 bytes";
    }
    const auto same = std::ranges::find(types, type, &std::pair<std::string, std::string>::first);
    if (same == types.end()) {
      types.emplace_back(type, buffers_[i]);
    } else {
      same->second += ", " + buffers_[i];
    }
  }
  for (const auto& [type, names] : types) line("// {}: {}", names, type);
  for (const WorkerCount& count : kernel_.worker_counts)
    line("// {}: any positive number, at best {} / {} or {}, whichever is less{}",
         size(Dim::named(count.name)), size(count.work), count.grain, count.most,
         count.longest_share == WorkerCount().longest_share
             ? ""
             : fmt::format(", but at least {} / {}", size(count.work), count.longest_share));
  for (const auto& [axis, name] : reciprocals_)
    line("// {}: (2^64 - 1) / {}, rounded down", name, slots(axis));
}

std::string Writer::parameters(std::size_t indent) const {
  std::vector<std::string> list;
  for (std::size_t i = 0; i < buffers_.size(); ++i) {
    const Buffer& buffer = kernel_.buffers[i];
    list.push_back(fmt::format(
        "{}{}{} {}", buffer.role == Buffer::Role::input ? "const " : "", memory_type(buffer.dtype),
        buffer.role == Buffer::Role::number ? "" : "* __restrict__", buffers_[i]));
  }
  for (const std::string& name : kernel_.sizes)
    list.push_back("long long " + sizes_.at(name).str());
  for (const auto& [axis, name] : reciprocals_) list.push_back("unsigned long long " + name);
  const std::string one_line = fmt::format("{}", fmt::join(list, ", "));
  return indent + one_line.size() <= 100
             ? one_line
             : fmt::format("{}", fmt::join(list, ",\n" + std::string(indent, ' ')));
}

void Writer::open_function(const std::string& name) {
  const GpuSchedule& schedule = phase_.gpu();
  for (const std::string& formula : formulas(kernel_, phase_)) line("// {}", formula);
  describe_buffers();
  const int rows_per_block = schedule.block_threads / schedule.threads_per_row;
  const std::string blocks = element_count(phase_.outer).is_constant()
                                 ? std::to_string(ceil_div(phase_.grid().count(), rows_per_block))
                                 : fmt::format("ceil({} / {}.0)", row_count(), rows_per_block);
  line("// Compile with --fmad=false. Launch {} blocks of {} threads.", blocks,
       schedule.block_threads);
  // Left to itself, ptxas may spill the accumulators to fit more blocks on a multiprocessor, or
  // take so many registers that one block has it alone, with none to load while it waits at a
  // barrier.
  const bool accumulates_rows = schedule.steps > 0 && !phase_.serial.empty();
  open(fmt::format(
      "extern \"C\" __global__ void __launch_bounds__({}{})\n{}({})", schedule.block_threads,
      accumulates_rows
          ? fmt::format(", {}", ceil_div(GpuSchedule::largest_block, schedule.block_threads))
          : "",
      name, parameters(name.size() + 1)));
}

}  // namespace fusewright::detail::cuda
