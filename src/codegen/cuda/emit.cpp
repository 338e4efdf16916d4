// Gives each thread its place in a phase, and writes its loops.

#include "codegen/cuda/emit.h"

#include <algorithm>

#include "codegen/cuda/blocks.h"
#include "codegen/cuda/helpers.h"
#include "codegen/cuda/sort.h"

namespace fusewright::detail::cuda {
namespace {

class PhaseEmitter {
 public:
  PhaseEmitter(const Kernel& kernel, const Phase& phase)
      : phase_(phase),
        schedule_(phase.schedule),
        index_type_(schedule_.wide_indices ? "long long" : "int"),
        writer_(kernel, phase),
        blocks_(writer_, kernel, phase) {}

  std::string emit(const std::string& name) {
    writer_.open_function(name);
    emit_position();
    if (phase_.serial.empty()) {
      emit_row(active_);
    } else {
      emit_serial_rows();
    }
    writer_.close();
    return writer_.text();
  }

 private:
  bool shares_rows() const { return schedule_.threads_per_row > 1; }
  /// If so, threads that have no row must stay, to take part in the shuffles.
  bool rows_share_warps() const {
    return shares_rows() && schedule_.threads_per_row < schedule_.block_threads;
  }
  std::string size(const Dim& dim) const { return writer_.size(dim); }
  std::string in_elements(const std::string& packs) const {
    return schedule_.lanes == 1 ? packs : fmt::format("{} * {}", packs, schedule_.lanes);
  }

  std::string declare(std::string_view type, const std::string& wanted_name,
                      const std::string& text) {
    std::string name = writer_.names().take(wanted_name);
    writer_.offer(type, name, text);
    return name;
  }

  /// The digits of a row-major position.
  static std::vector<std::string> unravel(std::string position,
                                          const std::vector<std::string>& extents) {
    std::vector<std::string> indices(extents.size());
    for (auto i = std::ssize(extents) - 1; i >= 0; --i) {
      indices[i] = i == 0 ? position : position + " % " + extents[i];
      position += " / " + extents[i];
    }
    return indices;
  }

  void declare_axes(int first, const std::vector<std::string>& indices) {
    for (int i = 0; i < std::ssize(indices); ++i) {
      if (indices[i] != writer_.axis(first + i))
        writer_.offer(index_type_, writer_.axis(first + i), indices[i]);
    }
  }

  void declare_axes(int first, const Shape& shape, const std::string& position) {
    std::vector<std::string> extents(shape.size());
    std::ranges::transform(shape, extents.begin(), [&](const Dim& extent) { return size(extent); });
    declare_axes(first, unravel(position, extents));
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
    std::vector<std::string> indices = unravel(row, writer_.slots());
    if (!phase_.runs_along_rows()) indices.back() = in_elements(indices.back());
    declare_axes(0, indices);
    const Dim& extent = phase_.outer.back();
    if (!phase_.runs_along_rows() && !is_multiple_of(extent, schedule_.lanes))
      count_ = declare("int", "count",
                       fmt::format("{0} - {1} < {2} ? {0} - {1} : {2}", size(extent),
                                   writer_.axis(schedule_.vector_axis), schedule_.lanes));
  }

  void place_in_tile(const std::string& thread) {
    const int across = schedule_.vector_axis;
    const int down = across - 1;
    std::vector<std::string> indices = unravel(thread + " / 32", writer_.slots());
    indices[down] +=
        fmt::format(" * {} + {} % 32 / {}", Schedule::warp_rows, thread, Schedule::warp_columns);
    indices[across] = in_elements(
        fmt::format("({0} * {1} + {2} % {1})", indices[across], Schedule::warp_columns, thread));
    declare_axes(0, indices);
    writer_.line("if ({} >= {} || {} >= {}) return;", writer_.axis(down), size(phase_.outer[down]),
                 writer_.axis(across), size(phase_.outer[across]));
  }

  Visit row_visit(const std::string& active) const {
    return {.is_own = both(active, shares_rows() ? member_ + " == 0" : ""), .count = count_};
  }

  /// Workers take turns, so that together they read one stretch of memory at a time.
  void emit_serial_rows() {
    blocks_.declare_accumulators();
    const std::string& worker = writer_.axis(phase_.worker_axis);
    const std::string total = size(element_count(phase_.serial));
    std::string turn = writer_.names().take("turn");
    writer_.open(fmt::format("for ({0} {1} = {2}; {1} < {3}; {1} += {4})", index_type_, turn,
                             rows_share_warps() ? "0" : worker, total, size(phase_.workers())));
    std::string busy;
    if (rows_share_warps()) {
      busy =
          declare("bool", "busy", fmt::format("{} && {} + {} < {}", active_, turn, worker, total));
      turn = fmt::format("({} ? {} + {} : 0)", busy, turn, worker);
    }
    declare_axes(phase_.first_serial(), phase_.serial, turn);
    blocks_.scoped([&] { emit_row(busy); });
    writer_.close();
    for (const Pass& pass : phase_.passes) {
      if (std::ranges::any_of(pass.body.stores, &Store::is_accumulator))
        sweep(active_, false,
              [&](const Visit& visit) { blocks_.store_accumulators(pass.body, visit); });
    }
    blocks_.store_accumulators(phase_.row, row_visit(active_));
  }

  void emit_row(const std::string& active) {
    for (const Pass& pass : phase_.passes) {
      const bool scans = std::ranges::any_of(
          pass.body.values, [&](int value) { return phase_.instructions[value].is_scan(); });
      blocks_.begin(pass);
      sweep(active, scans && shares_rows(),
            [&](const Visit& visit) { blocks_.emit_step(pass, visit); });
      blocks_.end(pass);
    }
    blocks_.emit_row(row_visit(active));
  }

  /// One loop over all the inner axes, which the threads of a row share. With `in_step`, they all
  /// take every step.
  void sweep(const std::string& active, bool in_step,
             const std::function<void(const Visit&)>& body) {
    const Dim length = element_count(phase_.inner);
    const int span = schedule_.threads_per_row * schedule_.lanes;
    const bool is_whole = is_multiple_of(length, span);
    const std::string own = shares_rows() ? in_elements(member_) : "0";
    const bool clamps = in_step && !is_whole;
    std::string position = phase_.inner.size() == 1 && !clamps ? writer_.axis(phase_.first_inner())
                                                               : writer_.names().take("position");
    Visit visit{.is_own = active};
    if (schedule_.steps > 0 || clamps) {
      if (step_.empty()) step_ = writer_.names().take("step");
      if (schedule_.steps > 0) {
        writer_.open_unrolled(visit.step = step_, schedule_.steps);
      } else {
        writer_.open(fmt::format("for ({0} {1} = 0; {1} < {2}; ++{1})", index_type_, step_,
                                 writer_.ceil_quotient(length, span)));
      }
      writer_.offer(index_type_, position, fmt::format("{} * {} + {}", step_, span, own));
      if (!clamps && !is_whole) writer_.line("if ({} >= {}) break;", position, size(length));
    } else {
      const bool is_split = phase_.splits_rows();
      const std::string first =
          is_split ? fmt::format("{} * {} + {}", writer_.axis(phase_.worker_axis), span, own) : own;
      writer_.open(fmt::format("for ({0} {1} = {2}; {1} < {3}; {1} += {4})", index_type_, position,
                               first, size(length),
                               size((is_split ? phase_.workers() : 1) * span)));
    }
    if (clamps) {
      visit.is_inside = declare("bool", "inside", position + " < " + size(length));
      visit.is_own = both(active, visit.is_inside);
      position = fmt::format("({} ? {} : 0)", visit.is_inside, position);
    }
    declare_axes(phase_.first_inner(), phase_.inner, position);
    body(visit);
    writer_.close();
  }

  const Phase& phase_;
  const Schedule& schedule_;
  std::string_view index_type_;
  Writer writer_;
  BlockEmitter blocks_;
  /// The names of variables, or empty where the schedule needs none.
  std::string member_;
  std::string active_;
  std::string count_;
  std::string step_;
};

}  // namespace

std::string function_name(const Kernel& kernel, std::size_t phase) {
  // Two operations can spell a keyword, such as `not_eq`.
  return kernel.phases.size() <= 1 ? safe_identifier(kernel.name)
                                   : fmt::format("{}_phase{}", kernel.name, phase);
}

std::string emit_source(std::span<const Kernel> kernels) {
  std::vector<std::string> functions;
  for (const Kernel& kernel : kernels) {
    if (kernel.call)
      functions.push_back(fmt::format("// cuBLAS computes {} from {} and {}. {}\n",
                                      kernel.buffers[2].name, kernel.buffers[0].name,
                                      kernel.buffers[1].name, kernel.call->str()));
    if (kernel.sort)
      functions.push_back(emit_sort(function_name(kernel, 0), kernel.buffers.front().dtype,
                                    kernel.sort->descending));
    for (std::size_t i = 0; i < kernel.phases.size(); ++i)
      functions.push_back(PhaseEmitter(kernel, kernel.phases[i]).emit(function_name(kernel, i)));
  }
  const std::string code = fmt::format("{}", fmt::join(functions, "\n"));
  return helpers_used_by(code) + code;
}

}  // namespace fusewright::detail::cuda
