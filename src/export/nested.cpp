// Writes regions and loops, as region.cpp and loop.cpp in runtime/execute run them.

#include "export/launcher.h"
#include "fuser/plan_sizes.h"

namespace fusewright::detail {
namespace {

/// The address of the part of a buffer that lies at these positions.
host::Word part_at(const host::Word& buffer, DType dtype, const Access& access,
                   const host::Words& positions, const ScriptSizes& sizes) {
  host::Word elements = number_for(sizes, access.offset);
  for (std::size_t i = 0; i < positions.size(); ++i)
    elements = elements + positions[i] * number_for(sizes, access.strides[i]);
  return buffer + elements * size_of(dtype);
}

}  // namespace

Launcher::RegionWriter::RegionWriter(Launcher& launcher, const RegionCall& call,
                                     const RegionPlan& region, Words buffers, const Frame& outer)
    : launcher_(launcher),
      script_(launcher.script_),
      call_(call),
      region_(region),
      buffers_(std::move(buffers)),
      outer_(outer),
      largest_(with_largest_block(region, outer.sizes)),
      corner_(region.blocking.batch.size() + 3, 0) {}

void Launcher::RegionWriter::write() {
  const Blocking& blocking = region_.blocking;
  const Word tasks = tasks_of(blocking, outer_.sizes);
  const Word bytes = arena_bytes(region_.body, largest_);
  const Word parts =
      script_.keep("parts", picked(is_worth_sharing(blocking, outer_.sizes),
                                   blocks_at_once(region_, outer_.sizes, outer_.workers), 1));
  const auto write_part = [&](const Word& part) {
    Frame frame{.sizes = outer_.sizes,
                .fault = outer_.fault,
                .workers = blocking.is_parallel ? 1 : outer_.workers,
                .stops_at_fault = false};
    Word next = buffers_[region_.accesses.size()] + part * bytes;
    frame.slots = launcher_.place_slots(region_.body, largest_, next);
    script_.count(part, tasks, parts, [&](const Word& task) { write_task(task, frame); });
  };
  blocking.is_parallel && !outer_.workers.is(1) ? launcher_.in_parallel(parts, write_part)
                                                : write_part(0);
}

void Launcher::RegionWriter::write_task(const Word& task, Frame& frame) {
  const Blocking& blocking = region_.blocking;
  const auto size = [&](const Dim& dim) { return number_for(outer_.sizes, dim); };
  const auto blocks_of = [&](const std::vector<int>& buffers) {
    return mapped(buffers, [&](int buffer) { return block_of(buffer); });
  };
  const Word workers = workers_of(blocking, outer_.sizes);
  const Word worker = corner_.back() = script_.keep("worker", task % workers);
  Word rest = task / workers;
  for (auto axis = std::ssize(blocking.batch) - 1; axis >= 0; --axis) {
    corner_[axis] = script_.keep("position", rest % size(blocking.batch[axis]));
    rest = rest / size(blocking.batch[axis]);
  }
  frame.outputs = blocks_of(region_.accumulators);
  launcher_.run(region_.start, frame);

  const Word height = largest_[block_rows_name];
  script_.count(worker * height, size(blocking.rows), workers * height, [&](const Word& row) {
    corner_.end()[-3] = row;
    const Word rows = script_.keep("rows", smaller(height, size(blocking.rows) - row));
    const bool skips = blocking.columns && launcher_.shares_memory();
    const Word columns = skips ? choose_columns(rows) : size(blocking.columns.value_or(0));
    frame.sizes = with_block(blocking, largest_, rows, columns);
    const int first = region_.first_result;
    frame.inputs = blocks_of(sequence(first));
    frame.outputs = blocks_of(sequence(static_cast<int>(region_.accesses.size()) - first, first));
    launcher_.run(region_.body, frame);
  });
}

host::Word Launcher::RegionWriter::choose_columns(const Word& rows) {
  const Word columns = number_for(outer_.sizes, region_.blocking.columns.value_or(0));
  const Word begin = script_.variable("begin", columns);
  const Word end = script_.variable("end", 0);
  const Word first_row = corner_.end()[-3];
  script_.count(first_row, first_row + rows, 1, [&](const Word& row) {
    corner_.end()[-3] = row;
    script_.set(begin, smaller(begin, load64(block_of(region_.first_result - 2))));
    script_.set(end, larger(end, load64(block_of(region_.first_result - 1))));
  });
  corner_.end()[-3] = first_row;
  const Word step = script_.keep("step", larger(range_step(columns), 1));
  corner_.end()[-2] = script_.keep("column", begin / step * step);
  return script_.keep("columns", smaller(round_up(end, step), columns) - corner_.end()[-2]);
}

host::Word Launcher::RegionWriter::block_of(int buffer) const {
  return part_at(buffers_[buffer], call_.buffers[buffer].dtype, region_.accesses[buffer], corner_,
                 outer_.sizes);
}

Launcher::LoopWriter::LoopWriter(Launcher& launcher, const LoopCall& call, const LoopPlan& loop,
                                 Words buffers, const Frame& outer)
    : launcher_(launcher),
      script_(launcher.script_),
      call_(call),
      loop_(loop),
      buffers_(std::move(buffers)),
      outer_(outer),
      spare_(buffers_[loop.accesses.size()]),
      test_(frame_for(loop.test)),
      body_(frame_for(loop.body)),
      skipped_(frame_for(loop.skipped)) {}

Frame Launcher::LoopWriter::frame_for(const Plan& plan) {
  Frame frame = outer_;
  frame.sizes = with_derived_sizes(plan, outer_.sizes, outer_.workers);
  frame.slots = launcher_.place_slots(plan, frame.sizes, spare_);
  // A slot may change places with the state.
  spare_ = script_.keep("spare", spare_);
  return frame;
}

void Launcher::LoopWriter::write() {
  const Stepping& stepping = loop_.stepping;
  for (int i = 0; i < call_.state_count; ++i)
    copy_state(i, state_.emplace_back(script_.variable("state", array(call_.first_result + i))),
               array(i));
  const Word count = number_for(outer_.sizes, stepping.count);
  const Word done = script_.variable("done", 0);
  const Word has_stopped = script_.variable("stopped", 0);
  const bool ends_at_stop = stepping.has_test() && loop_.skipped.steps.empty();
  script_.repeat(done < count && (ends_at_stop ? has_stopped == 0 : 1), [&] {
    step_ = script_.keep("step", stepping.is_reversed ? count - 1 - done : done);
    write_step(has_stopped);
    script_.set(done, done + 1);
  });
  step_ = 0;
  for (int i = 0; i < call_.state_count; ++i)
    copy_state(i, array(call_.first_result + i), state_[i]);
}

void Launcher::LoopWriter::write_step(const Word& has_stopped) {
  Words& inputs = body_.inputs = {script_.array("number", 1)};
  script_.store(inputs.front(), step_);
  for (int operand = 0; operand < call_.first_result; ++operand)
    inputs.push_back(operand < call_.state_count ? state_[operand] : array(operand));
  skipped_.outputs.clear();
  for (int stack = call_.first_result + call_.state_count; stack < std::ssize(loop_.accesses);
       ++stack)
    skipped_.outputs.push_back(array(stack));
  body_.outputs = state_;
  body_.outputs.insert(body_.outputs.end(), skipped_.outputs.begin(), skipped_.outputs.end());

  const auto take_step = [&] {
    launcher_.run(loop_.body, body_);
    for (const auto& [output, slot] : loop_.body.deferred) {
      const Word old = script_.keep("old", state_[output]);
      script_.set(state_[output], body_.slots[slot]);
      script_.set(body_.slots[slot], old);
    }
  };
  if (!loop_.stepping.has_test()) return take_step();
  const Word goes_on = script_.variable("goes_on", 0);
  script_.when(has_stopped == 0, [&] {
    test_.inputs = inputs;
    test_.outputs = {spare_};
    launcher_.run(loop_.test, test_);
    script_.set(goes_on, launcher_.is_set(spare_, 1));
  });
  script_.when(goes_on, take_step);
  script_.when(goes_on == 0, [&] {
    script_.set(has_stopped, loop_.stepping.test == Stepping::Test::stops);
    launcher_.run(loop_.skipped, skipped_);
  });
}

host::Word Launcher::LoopWriter::array(int buffer) const {
  return part_at(buffers_[buffer], call_.buffers[buffer].dtype, loop_.accesses[buffer], {step_},
                 outer_.sizes);
}

void Launcher::LoopWriter::copy_state(int position, const Word& target, const Word& source) {
  const Buffer& result = call_.buffers[call_.first_result + position];
  const Word bytes = number_for(outer_.sizes, element_count(result.shape) * size_of(result.dtype));
  script_.when(target != source && bytes > 0, [&] { launcher_.copy(target, source, bytes); });
}

}  // namespace fusewright::detail
