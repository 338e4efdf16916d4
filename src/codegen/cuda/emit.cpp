#include "codegen/cuda/emit.h"

#include <algorithm>
#include <utility>

#include "codegen/cuda/expressions.h"
#include "codegen/cuda/helpers.h"
#include "fuser/formula.h"
#include "graph/names.h"

namespace fusewright::detail::cuda {
namespace {

class PhaseEmitter {
 public:
  PhaseEmitter(const Kernel& kernel, const Phase& phase)
      : kernel_(kernel),
        phase_(phase),
        schedule_(phase.schedule),
        index_type_(schedule_.wide_indices ? "long long" : "int"),
        values_(phase.instructions.size()) {
    // The user's names come first, and the emitter's own give way to them.
    for (const Buffer& buffer : kernel.buffers)
      buffers_.push_back(names_.take(safe_identifier(buffer.name)));
    for (const std::string& name : kernel.sizes)
      sizes_[name] = Dim::named(names_.take(safe_identifier(name)));
    for (int axis = 0; axis < phase.axis_count(); ++axis)
      axes_.push_back(names_.numbered(axis < std::ssize(phase.outer) ? "i" : "j"));
  }

  std::string emit(const std::string& name) {
    emit_header();
    open(fmt::format("extern \"C\" __global__ void __launch_bounds__({})\n{}({})",
                     schedule_.block_threads, name, parameters(name.size() + 1)));
    emit_position();
    for (const Pass& pass : phase_.passes) emit_pass(pass);
    if (shares_rows()) line("if (!{} || {} != 0) return;", active_, member_);
    if (schedule_.lanes > 1) {
      emit_packed(phase_.row);
    } else {
      emit_block(phase_.row);
    }
    close();
    return text_;
  }

 private:
  template <typename... Args>
  void line(fmt::format_string<Args...> format, Args&&... arguments) {
    text_ +=
        std::string(2 * depth_, ' ') + fmt::format(format, std::forward<Args>(arguments)...) + "\n";
  }

  void open(const std::string& head) {
    line("{} {{", head);
    ++depth_;
  }

  void close() {
    --depth_;
    line("}}");
  }

  bool shares_rows() const { return schedule_.threads_per_row > 1; }

  std::string size(const Dim& dim) const {
    const std::string text = dim.substitute(sizes_).str();
    return dim.is_constant() || is_identifier(text) ? text : "(" + text + ")";
  }

  /// The threads, or groups of threads, along an outer axis.
  std::string slots(int axis) const {
    const Dim& extent = phase_.outer[axis];
    if (axis != schedule_.vector_axis || schedule_.lanes == 1) return size(extent);
    if (extent.is_constant()) return std::to_string(ceil_div(extent.value(), schedule_.lanes));
    return fmt::format("(({} + {}) / {})", size(extent), schedule_.lanes - 1, schedule_.lanes);
  }

  std::string row_count() const {
    if (element_count(phase_.outer).is_constant())
      return std::to_string(task_count(phase_, values_of(phase_.outer)));
    // Leading constants would otherwise be multiplied as ints.
    std::string product = (phase_.outer.size() > 2 ? "1ll * " : "") + slots(0);
    for (int axis = 1; axis < std::ssize(phase_.outer); ++axis) product += " * " + slots(axis);
    return product;
  }

  void emit_header() {
    for (const std::string& formula : formulas(kernel_, phase_)) line("// {}", formula);
    std::vector<std::pair<std::string, std::string>> types;
    for (std::size_t i = 0; i < buffers_.size(); ++i) {
      const Buffer& buffer = kernel_.buffers[i];
      const bool is_packed =
          schedule_.lanes > 1 && buffer.aligned && element_count(buffer.shape) != 1;
      const std::string type =
          type_string(buffer.dtype, buffer.shape) + (is_packed ? ", aligned to 16 bytes" : "");
      const auto same = std::ranges::find(types, type, &std::pair<std::string, std::string>::first);
      if (same == types.end()) {
        types.emplace_back(type, buffers_[i]);
      } else {
        same->second += ", " + buffers_[i];
      }
    }
    for (const auto& [type, names] : types) line("// {}: {}", names, type);
    const int rows_per_block = schedule_.block_threads / schedule_.threads_per_row;
    const std::string blocks =
        element_count(phase_.outer).is_constant()
            ? std::to_string(ceil_div(task_count(phase_, values_of(phase_.outer)), rows_per_block))
            : fmt::format("ceil({} / {}.0)", row_count(), rows_per_block);
    line("// Compile with --fmad=false. Launch {} blocks of {} threads.", blocks,
         schedule_.block_threads);
  }

  std::string parameters(std::size_t indent) const {
    std::vector<std::string> list;
    for (std::size_t i = 0; i < buffers_.size(); ++i) {
      const Buffer& buffer = kernel_.buffers[i];
      list.push_back(fmt::format("{}{}{} {}", buffer.role == Buffer::Role::input ? "const " : "",
                                 memory_type(buffer.dtype),
                                 buffer.role == Buffer::Role::number ? "" : "* __restrict__",
                                 buffers_[i]));
    }
    for (const std::string& name : kernel_.sizes)
      list.push_back("long long " + sizes_.at(name).str());
    const std::string one_line = fmt::format("{}", fmt::join(list, ", "));
    return indent + one_line.size() <= 100
               ? one_line
               : fmt::format("{}", fmt::join(list, ",\n" + std::string(indent, ' ')));
  }

  /// Declares the indices of `extents.size()` axes from `first`, given their row-major position.
  void unravel(const std::string& position, int first, const std::vector<std::string>& extents) {
    std::vector<std::string> indices(extents.size());
    std::string quotient = position;
    for (auto i = std::ssize(extents) - 1; i >= 0; --i) {
      indices[i] = i == 0 ? quotient : quotient + " % " + extents[i];
      quotient += " / " + extents[i];
    }
    for (int i = 0; i < std::ssize(extents); ++i) {
      const bool is_packed = first + i == schedule_.vector_axis && schedule_.lanes > 1;
      if (!is_used(first + i) && !is_packed) continue;
      line("const {} {} = {}{};", index_type_, axes_[first + i], indices[i],
           is_packed ? fmt::format(" * {}", schedule_.lanes) : "");
    }
  }

  bool is_used(int axis) const {
    bool used = axis == 0 && phase_.is_split();
    for_each_access(phase_,
                    [&](const Access& access) { used = used || access.strides[axis] != 0; });
    return used;
  }

  void emit_position() {
    const std::string thread = names_.take("thread");
    line("const {} {} = blockIdx.x * {}{} + threadIdx.x;", index_type_, thread,
         schedule_.block_threads, schedule_.wide_indices ? "ll" : "");
    std::string row = thread;
    if (shares_rows()) {
      member_ = names_.take("member");
      active_ = names_.take("active");
      line("const int {} = threadIdx.x % {};", member_, schedule_.threads_per_row);
      line("// Threads past the last row stay, to take part in the shuffles.");
      line("const bool {} = {} / {} < {};", active_, thread, schedule_.threads_per_row,
           row_count());
      row = fmt::format("({} ? {} / {} : 0)", active_, thread, schedule_.threads_per_row);
    } else {
      line("if ({} >= {}) return;", thread, row_count());
    }
    std::vector<std::string> extents;
    extents.reserve(phase_.outer.size());
    for (int axis = 0; axis < std::ssize(phase_.outer); ++axis) extents.push_back(slots(axis));
    unravel(row, 0, extents);
  }

  std::string offset(const Access& access) const {
    std::vector<std::string> terms;
    if (access.offset != 0) terms.push_back(size(access.offset));
    for (std::size_t axis = 0; axis < access.strides.size(); ++axis) {
      const Dim& stride = access.strides[axis];
      if (stride != 0)
        terms.push_back(stride == 1 ? axes_[axis] : axes_[axis] + " * " + size(stride));
    }
    return terms.empty() ? "0" : fmt::format("{}", fmt::join(terms, " + "));
  }

  std::string element(const Access& access) const {
    if (kernel_.buffers[access.buffer].role == Buffer::Role::number) return buffers_[access.buffer];
    return fmt::format("{}[{}]", buffers_[access.buffer], offset(access));
  }

  void define(int value, const std::string& text) {
    values_[value] = names_.numbered("v");
    line("const {} {} = {};", value_type(phase_.instructions[value].dtype), values_[value], text);
  }

  /// Emits the block's values that change along none of `later_axes`.
  void compute(const Block& block, AxisMask later_axes = 0) {
    for (const int value : block.values) {
      const Instruction& instruction = phase_.instructions[value];
      if (!values_[value].empty() || (instruction.axes & later_axes) != 0) continue;
      std::vector<std::string> operands;
      operands.reserve(instruction.operands.size());
      for (const int operand : instruction.operands) operands.push_back(values_[operand]);
      if (instruction.op == Op::constant) {
        values_[value] = literal(instruction.constant, instruction.dtype);
      } else if (instruction.op == Op::size) {
        values_[value] = size(instruction.size);
      } else if (instruction.op == Op::input) {
        define(value, element(instruction.access));
      } else {
        define(value, expression(instruction.op, instruction.dtype,
                                 phase_.instructions[instruction.operands.back()].dtype, operands));
      }
    }
  }

  void emit_block(const Block& block) {
    compute(block);
    for (const Store& store : block.stores)
      line("{} = {};", element(store.access), values_[store.value]);
  }

  void emit_packed(const Block& block) {
    const int lanes = schedule_.lanes;
    const AxisMask along_pack = AxisMask{1} << schedule_.vector_axis;
    compute(block, along_pack);
    std::string count;
    if (const Dim& extent = phase_.outer.back(); !is_multiple_of(extent, lanes)) {
      const std::string name = names_.take("count");
      line("const int {0} = {1} - {2} < {3} ? {1} - {2} : {3};", name, size(extent), axes_.back(),
           lanes);
      count = ", " + name;
    }
    std::vector<std::pair<int, std::string>> loaded;
    for (const int value : block.values) {
      const Access& access = phase_.instructions[value].access;
      if (phase_.instructions[value].op != Op::input || !values_[value].empty()) continue;
      loaded.emplace_back(value, names_.take(buffers_[access.buffer] + "_pack"));
      line("const auto {} = load_pack<{}>({} + {}{});", loaded.back().second, lanes,
           buffers_[access.buffer], offset(access), count);
    }
    std::vector<std::string> stored;
    for (const Store& store : block.stores) {
      stored.push_back(names_.take(buffers_[store.access.buffer] + "_pack"));
      line("Pack<{}, {}> {};", memory_type(kernel_.buffers[store.access.buffer].dtype), lanes,
           stored.back());
    }
    const std::string lane = names_.take("lane");
    text_ += "#pragma unroll\n";
    open(fmt::format("for (int {0} = 0; {0} < {1}; ++{0})", lane, lanes));
    for (const auto& [value, pack] : loaded) define(value, fmt::format("{}.at[{}]", pack, lane));
    compute(block);
    for (std::size_t i = 0; i < stored.size(); ++i)
      line("{}.at[{}] = {};", stored[i], lane, values_[block.stores[i].value]);
    close();
    for (std::size_t i = 0; i < stored.size(); ++i) {
      const Access& access = block.stores[i].access;
      line("store_pack({} + {}, {}{});", buffers_[access.buffer], offset(access), stored[i], count);
    }
  }

  /// Opens one loop over all the inner axes, which the threads of a row share.
  void open_sweep() {
    const Shape rest(phase_.inner.begin() + 1, phase_.inner.end());
    std::string begin = shares_rows() ? member_ : "0";
    std::string end = size(element_count(phase_.inner));
    if (phase_.is_split()) {
      const std::string run = names_.take("run");
      const std::string whole = std::exchange(end, names_.take("end"));
      const std::int64_t all_workers = phase_.outer.front().value() * phase_.split_granule;
      line("const {} {} = ({} + {}) / {} * {};", index_type_, run, size(phase_.inner.front()),
           all_workers - 1, all_workers, size(element_count(rest) * phase_.split_granule));
      line("const {0} {1} = ({2} + 1) * {3} < {4} ? ({2} + 1) * {3} : {4};", index_type_, end,
           axes_.front(), run, whole);
      begin = fmt::format("{} * {}{}", axes_.front(), run, shares_rows() ? " + " + member_ : "");
    }
    const std::string position = rest.empty() ? axes_.back() : names_.take("position");
    open(fmt::format("for ({0} {1} = {2}; {3}{1} < {4}; {1} += {5})", index_type_, position, begin,
                     shares_rows() ? active_ + " && " : "", end, schedule_.threads_per_row));
    if (rest.empty()) return;
    std::vector<std::string> extents;
    extents.reserve(phase_.inner.size());
    for (const Dim& extent : phase_.inner) extents.push_back(size(extent));
    unravel(position, static_cast<int>(phase_.outer.size()), extents);
  }

  void emit_pass(const Pass& pass) {
    compute(pass.body, ~phase_.outer_axes());
    std::vector<std::string> totals;
    for (const int reduction : pass.reductions) {
      totals.push_back(names_.numbered("total"));
      // Integers are summed unsigned, so that they wrap.
      line("{} {} = 0;",
           phase_.instructions[reduction].dtype == f64 ? "double" : "unsigned long long",
           totals.back());
    }
    const std::vector<std::string> outside = values_;
    open_sweep();
    emit_block(pass.body);
    for (std::size_t i = 0; i < totals.size(); ++i)
      line("{} += {};", totals[i],
           values_[phase_.instructions[pass.reductions[i]].operands.front()]);
    close();
    values_ = outside;
    for (std::size_t i = 0; i < totals.size(); ++i) {
      define(pass.reductions[i],
             shares_rows() ? fmt::format("row_sum<{}>({})", schedule_.threads_per_row, totals[i])
                           : totals[i]);
    }
  }

  const Kernel& kernel_;
  const Phase& phase_;
  const Schedule& schedule_;
  std::string_view index_type_;
  UniqueNames names_;
  std::vector<std::string> buffers_;
  SizeBindings sizes_;
  std::vector<std::string> axes_;
  std::string member_;
  std::string active_;
  /// Each instruction's name or literal, once it has been emitted.
  std::vector<std::string> values_;
  std::string text_;
  std::size_t depth_ = 0;
};

}  // namespace

std::string function_name(const Kernel& kernel, std::size_t phase) {
  return kernel.phases.size() == 1 ? kernel.name : fmt::format("{}_phase{}", kernel.name, phase);
}

std::string emit_source(std::span<const Kernel> kernels) {
  std::vector<std::string> functions;
  for (const Kernel& kernel : kernels) {
    for (std::size_t i = 0; i < kernel.phases.size(); ++i) {
      functions.push_back(PhaseEmitter(kernel, kernel.phases[i]).emit(function_name(kernel, i)));
    }
  }
  const std::string code = fmt::format("{}", fmt::join(functions, "\n"));
  return helpers_used_by(code) + code;
}

}  // namespace fusewright::detail::cuda
