// Gives each thread its place in a phase, and writes its loops.

#include "codegen/cuda/emit.h"

#include <algorithm>

#include "codegen/cuda/blocks.h"
#include "codegen/cuda/helpers/helpers.h"
#include "codegen/cuda/repeats.h"
#include "codegen/cuda/sort.h"
#include "kernel/packs.h"

namespace fusewright::detail::cuda {
namespace {

class PhaseEmitter {
 public:
  PhaseEmitter(Writer& writer, const Kernel& kernel, const Phase& phase)
      : kernel_(kernel),
        phase_(phase),
        schedule_(phase.gpu()),
        index_type_(schedule_.wide_indices ? "long long" : "int"),
        writer_(writer),
        accesses_(writer_, kernel, phase),
        blocks_(writer_, accesses_, kernel, phase) {}

  void emit() {
    emit_position();
    if (phase_.serial.empty()) {
      emit_row(active_);
    } else {
      emit_serial_rows();
    }
  }

 private:
  using Body = std::function<void(const Visit&)>;

  bool shares_rows() const { return schedule_.threads_per_row > 1; }
  /// If so, threads that have no row must stay, to take part in the shuffles.
  bool rows_share_warps() const {
    return shares_rows() && schedule_.threads_per_row < schedule_.block_threads;
  }
  std::string size(const Dim& dim) const { return writer_.size(dim); }
  bool is_shifted() const { return schedule_.anchor && !schedule_.sizes_are_round; }
  static std::string as_int(const std::string& count, bool is_wanted) {
    return is_wanted ? fmt::format("capped({})", count) : count;
  }
  std::string in_elements(const std::string& packs) const {
    return phase_.lanes == 1 ? packs : fmt::format("{} * {}", packs, phase_.lanes);
  }

  std::string declare(std::string_view type, const std::string& wanted_name,
                      const std::string& text) {
    std::string name = writer_.names().take(wanted_name);
    writer_.offer(type, name, text);
    return name;
  }

  /// The slot along each of the axes from `first` up to `last`, for a row-major position.
  std::vector<std::string> unravel(std::string position, int first, int last) {
    std::vector<std::string> slots(last - first);
    for (int axis = last - 1; axis > first; --axis) {
      const std::string count = writer_.slots(axis);
      if (writer_.reciprocal(axis).empty()) {
        slots[axis - first] = position + " % " + count;
        position += " / " + count;
        continue;
      }
      const std::string rest =
          declare(index_type_, "rest",
                  fmt::format("divided({}, {}, {})", position, count, writer_.reciprocal(axis)));
      slots[axis - first] = fmt::format("({} - {} * {})", position, rest, count);
      position = rest;
    }
    if (last > first) slots.front() = position;
    return slots;
  }

  /// The lanes of the first pack that lie before the vector axis. They are counted in a worker's
  /// first turn, which holds for the others if the workers are a multiple of the lanes.
  std::string lead_in(Access anchor) const {
    anchor.strides[phase_.vector_axis] = 0;
    if (phase_.serial.size() == 1)
      anchor.strides[phase_.worker_axis] = anchor.strides[phase_.first_serial()];
    const int last = phase_.runs_along_rows() ? phase_.first_inner() : phase_.axis_count();
    std::fill(anchor.strides.begin() + phase_.first_serial(), anchor.strides.begin() + last, 0);
    return fmt::format("int(({}) & {})", accesses_.offset({anchor}), phase_.lanes - 1);
  }

  /// Returns the mask of the lanes that exist, if the vector axis is among these and needs one.
  /// With `is_near`, the position along that fits an int, whatever the axis's length.
  std::string declare_axes(int first, std::vector<std::string> slots, bool is_near = false) {
    const std::string_view type = is_near ? "int" : index_type_;
    const int vector_axis = phase_.vector_axis;
    const bool has_lanes = vector_axis + 1 == first + std::ssize(slots) && vector_axis >= first;
    if (has_lanes) slots.back() = in_elements(slots.back());
    if (has_lanes && schedule_.anchor && is_shifted())
      slots.back() += " - " + lead_in(*schedule_.anchor);
    for (int i = 0; i < std::ssize(slots); ++i)
      writer_.offer(type, writer_.axis(first + i), slots[i]);
    if (!has_lanes || !has_partial_packs(phase_)) return "";
    return declare(
        "unsigned", "mask",
        fmt::format("lanes_inside<{}, {}>({}, {})", phase_.lanes, type, writer_.axis(vector_axis),
                    as_int(size(phase_.extent(vector_axis)), is_near)));
  }

  /// The last slot of an axis has room for a late start, and so may be empty.
  void leave_if_past_end(std::string_view statement) {
    writer_.line("if ({} >= {}) {};", writer_.axis(phase_.vector_axis),
                 size(phase_.extent(phase_.vector_axis)), statement);
  }

  void emit_position() {
    const int threads = schedule_.threads_per_row;
    std::string row = "blockIdx.x";
    if (shares_rows())
      member_ =
          declare("int", "member",
                  rows_share_warps() ? fmt::format("threadIdx.x % {}", threads) : "threadIdx.x");
    if (threads < schedule_.block_threads) {
      row =
          declare(index_type_, shares_rows() ? "row" : "thread",
                  fmt::format("blockIdx.x * {}{} + threadIdx.x{}",
                              schedule_.block_threads / threads, schedule_.wide_indices ? "ll" : "",
                              shares_rows() ? fmt::format(" / {}", threads) : ""));
    }
    if (rows_share_warps()) {
      writer_.line("// Threads past the last row stay, to take part in the shuffles.");
      active_ = declare("bool", "active", row + " < " + writer_.row_count());
      row = fmt::format("({} ? {} : 0)", active_, row);
    } else if (!shares_rows()) {
      writer_.line("if ({} >= {}) return;", row, writer_.row_count());
    }
    if (schedule_.warps_are_tiles) return place_in_tile(row);
    mask_ = declare_axes(0, unravel(row, 0, phase_.first_serial()));
    if (schedule_.anchor && !phase_.runs_along_rows()) leave_if_past_end("return");
  }

  void place_in_tile(const std::string& thread) {
    const int across = phase_.vector_axis;
    const int down = across - 1;
    std::vector<std::string> slots = unravel(thread + " / 32", 0, phase_.first_serial());
    slots[down] += fmt::format(" * {} + {} % 32 / {}", GpuSchedule::warp_rows, thread,
                               GpuSchedule::warp_columns);
    slots[across] =
        fmt::format("({0} * {1} + {2} % {1})", slots[across], GpuSchedule::warp_columns, thread);
    declare_axes(0, slots);
    writer_.line("if ({} >= {} || {} >= {}) return;", writer_.axis(down), size(phase_.outer[down]),
                 writer_.axis(across), size(phase_.outer[across]));
  }

  Visit row_visit(const std::string& active) const {
    return {.is_own = both(active, shares_rows() ? member_ + " == 0" : ""), .mask = mask_};
  }

  /// Workers take turns, so that together they read one stretch of memory at a time.
  void emit_serial_rows() {
    const auto for_accumulators = [&](auto sweep_part) {
      for (const Sweep& sweep : phase_.sweeps) {
        if (std::ranges::any_of(sweep.body.stores, &Store::is_accumulator))
          (this->*sweep_part)(active_, false, [&](const Visit& visit) {
            blocks_.store_accumulators(sweep.body, visit);
          });
      }
    };
    blocks_.declare_accumulators();
    for_accumulators(&PhaseEmitter::loop_beyond_steps);
    blocks_.begin_turns(row_visit(active_));
    const std::string& worker = writer_.axis(phase_.worker_axis);
    const std::string total = size(element_count(phase_.serial));
    std::string turn = writer_.names().take("turn");
    const std::string first = rows_share_warps() ? "0" : worker;
    if (schedule_.takes_one_turn) {
      writer_.open(
          fmt::format("if (const {0} {1} = {2}; {1} < {3})", index_type_, turn, first, total));
    } else {
      if (phase_.inner.empty()) writer_.pragma("unroll 2");
      writer_.open(fmt::format("for ({0} {1} = {2}; {1} < {3}; {1} += {4})", index_type_, turn,
                               first, total, size(phase_.workers())));
    }
    std::string busy;
    if (rows_share_warps()) {
      busy =
          declare("bool", "busy", fmt::format("{} && {} + {} < {}", active_, turn, worker, total));
      turn = fmt::format("({} ? {} + {} : 0)", busy, turn, worker);
    }
    declare_axes(phase_.first_serial(), unravel(turn, phase_.first_serial(), phase_.first_inner()));
    blocks_.values().scoped([&] { emit_row(busy); });
    writer_.close();
    for_accumulators(&PhaseEmitter::unroll_steps);
    blocks_.store_accumulators(phase_.row, row_visit(active_));
  }

  void emit_row(const std::string& active) {
    for (const Sweep& sweep : phase_.sweeps) {
      const bool in_step = shares_rows() && std::ranges::any_of(sweep.body.values, [&](int value) {
                             return phase_.instructions[value].is_scan();
                           });
      const Body step = [&](const Visit& visit) { blocks_.emit_step(sweep, visit); };
      blocks_.begin(sweep, row_visit(active));
      if (phase_.is_run(phase_.first_inner())) {
        walk_run(phase_.instructions[sweep.reductions.front()], step);
      } else {
        unroll_steps(active, in_step, step);
        if (!results_of(phase_, sweep).empty()) loop_beyond_steps(active, in_step, step);
      }
      blocks_.end(sweep);
    }
    emit_repeats(writer_, blocks_, kernel_, phase_);
    blocks_.emit_row(row_visit(active));
  }

  /// Its length is found first, so that the loads of several terms can be in flight.
  void walk_run(const Instruction& run, const Body& body) {
    const std::string& index = writer_.axis(phase_.first_inner());
    const std::string goes_on = writer_.names().take("goes_on");
    ValueEmitter& values = blocks_.values();
    writer_.open(fmt::format("const auto {} = [&](long long {})", goes_on, index));
    values.scoped([&] {
      values.emit({run.operands[1]}, {}, false,
                  [&] { writer_.line("return {};", values[run.operands[1]]); });
    });
    writer_.close(";");
    const std::string length = declare("long long", "length", "run_length(" + goes_on + ")");
    writer_.pragma("unroll 4");
    writer_.open(fmt::format("for (long long {0} = 0; {0} < {1}; ++{0})", index, length));
    body({.mask = mask_});
    writer_.close();
  }

  // The threads of a row share one sweep over all the inner axes. With `in_step`, they all take
  // every step.

  std::string row_packs() const {
    if (!schedule_.anchor || phase_.inner.size() > 1 || !phase_.runs_along_rows())
      return writer_.slots(phase_.first_inner(), phase_.axis_count());
    // Most rows need fewer than the slots, which have room for the worst start.
    if (!is_shifted()) return fmt::format("{} / {}", size(phase_.inner.front()), phase_.lanes);
    return fmt::format("({} + {}) / {}", size(phase_.inner.front() + (phase_.lanes - 1)),
                       lead_in(*schedule_.anchor), phase_.lanes);
  }

  void unroll_steps(const std::string& active, bool in_step, const Body& body) {
    if (schedule_.steps == 0) return;
    if (step_.empty()) step_ = writer_.names().take("step");
    writer_.open_unrolled(step_, schedule_.steps);
    const std::string first = first_of_step(step_);
    const bool is_near =
        schedule_.wide_indices && !phase_.splits_rows() && phase_.inner.size() == 1;
    const std::string position =
        declare(is_near ? "int" : index_type_, "position", of_member(first));
    const bool is_whole = !phase_.splits_rows() &&
                          phase_.packs_in_row() >= schedule_.steps * schedule_.threads_per_row;
    if (!is_whole)
      writer_.line("if ({} >= {}) break;", in_step ? first : position,
                   as_int(row_packs(), is_near));
    visit_at(position, {.is_own = active, .step = step_}, in_step && !is_whole, is_near, body);
  }

  void loop_beyond_steps(const std::string& active, bool in_step, const Body& body) {
    const int threads = schedule_.threads_per_row;
    const Dim span = (phase_.splits_rows() ? phase_.workers() : 1) * threads;
    const std::optional<std::int64_t> packs = phase_.packs_in_row();
    if (packs && span.is_constant() && *packs <= schedule_.steps * span.value()) return;
    const std::string counter = writer_.names().take(in_step ? "first" : "position");
    const std::string first = first_of_step(std::to_string(schedule_.steps));
    writer_.open(fmt::format("for ({0} {1} = {2}; {1} < {3}; {1} += {4})", index_type_, counter,
                             in_step ? first : of_member(first), row_packs(), size(span)));
    visit_at(in_step ? declare(index_type_, "position", of_member(counter)) : counter,
             {.is_own = active}, in_step && (!packs || *packs % threads != 0), false, body);
  }

  /// The first pack that the threads of a row take in a step.
  std::string first_of_step(std::string step) const {
    if (phase_.splits_rows()) {
      const std::string& worker = writer_.axis(phase_.worker_axis);
      step = step == "0" ? worker
                         : fmt::format("({} * {} + {})", step, size(phase_.workers()), worker);
    }
    return step == "0" || !shares_rows() ? step
                                         : fmt::format("{} * {}", step, schedule_.threads_per_row);
  }

  std::string of_member(const std::string& first) const {
    if (!shares_rows()) return first;
    return first == "0" ? member_ : first + " + " + member_;
  }

  /// Closes the loop too. With `clamps`, a thread past the end works on the first pack.
  void visit_at(std::string position, Visit visit, bool clamps, bool is_near, const Body& body) {
    if (clamps) {
      visit.is_inside = declare("bool", "inside", position + " < " + row_packs());
      visit.is_own = both(visit.is_own, visit.is_inside);
      position = fmt::format("({} ? {} : 0)", visit.is_inside, position);
    }
    const int first = phase_.first_inner();
    const std::string mask =
        declare_axes(first, unravel(position, first, phase_.axis_count()), is_near);
    if (schedule_.anchor && schedule_.sizes_are_round && phase_.runs_along_rows() &&
        phase_.inner.size() > 1)
      leave_if_past_end("continue");
    visit.mask = phase_.runs_along_rows() ? mask : mask_;
    body(visit);
    writer_.close();
  }

  const Kernel& kernel_;
  const Phase& phase_;
  const GpuSchedule& schedule_;
  std::string_view index_type_;
  Writer& writer_;
  Accesses accesses_;
  BlockEmitter blocks_;
  /// The names of variables, or empty where the schedule needs none.
  std::string member_;
  std::string active_;
  std::string mask_;
  std::string step_;
};

std::string emit_phase(const Kernel& kernel, std::size_t number) {
  const Phase& phase = kernel.phases[number];
  Writer writer(kernel, phase);
  writer.open_function(function_name(kernel, number));
  // Most sizes are round, and in a loop the checks for the others would cost much.
  const Shape doubts =
      phase.axis_count() > phase.first_serial() ? named_steps(kernel, phase) : Shape();
  if (!doubts.empty()) {
    std::vector<std::string> tests = mapped(doubts, [&](const Dim& step) {
      return fmt::format("{} % {} == 0", writer.size(step), phase.lanes);
    });
    writer.open(fmt::format("if ({})", fmt::join(tests, " && ")));
    Phase round = phase;
    round.gpu().sizes_are_round = true;
    PhaseEmitter(writer, kernel, round).emit();
    writer.line("return;");
    writer.close();
  }
  PhaseEmitter(writer, kernel, phase).emit();
  writer.close();
  return writer.text();
}

}  // namespace

std::string function_name(const Kernel& kernel, std::size_t phase) {
  // Two operations can spell a keyword, such as `not_eq`.
  return kernel.phases.size() <= 1 ? safe_identifier(kernel.name)
                                   : fmt::format("{}_phase{}", kernel.name, phase);
}

std::vector<std::string> function_names(const Step& step) {
  const auto* kernel = std::get_if<Kernel>(&step);
  const std::string first = safe_identifier(interface_of(step).name);
  if (kernel == nullptr) return {first, first + std::string(merge_suffix)};
  std::vector<std::string> names(kernel->phases.size());
  for (std::size_t i = 0; i < names.size(); ++i) names[i] = function_name(*kernel, i);
  return names;
}

std::string emit_source(std::span<const Step> steps) {
  std::vector<std::string> functions;
  for (const Step& step : steps) {
    const std::vector<Buffer>& buffers = interface_of(step).buffers;
    if (const auto* call = std::get_if<LibraryCall>(&step)) {
      const std::size_t result = call->arrays.size() - 1;
      functions.push_back(
          fmt::format("// cuBLAS computes {} from {}. {}\n", buffers[result].name,
                      fmt::join(mapped(std::span(buffers).first(result), &Buffer::name), " and "),
                      call->str()));
    }
    if (const auto* call = std::get_if<RegionCall>(&step))
      functions.push_back(fmt::format(
          "// What is named after {} runs on one block of rows at a time.\n", call->name));
    if (const auto* call = std::get_if<LoopCall>(&step))
      functions.push_back(
          fmt::format("// What is named after {} runs for each step of a loop.\n", call->name));
    if (const auto* sort = std::get_if<Sort>(&step))
      functions.push_back(emit_sort(function_names(step)[0], buffers[0].dtype, sort->descending));
    const auto* kernel = std::get_if<Kernel>(&step);
    for (std::size_t i = 0; kernel != nullptr && i < kernel->phases.size(); ++i)
      functions.push_back(emit_phase(*kernel, i));
  }
  const std::string code = fmt::format("{}", fmt::join(functions, "\n"));
  return helpers_used_by(code) + code;
}

}  // namespace fusewright::detail::cuda
