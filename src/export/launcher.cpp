#include "export/launcher.h"

#include "fuser/plan_sizes.h"
#include "process/fail.h"

namespace fusewright::detail {
namespace {

using host::Word;
using host::Words;

/// For aligning the workspace, and for the record of a fault.
constexpr std::int64_t workspace_overhead = 2 * arena_alignment;

/// For each product of named sizes in an array's count of elements, its largest factor.
using Products = std::map<std::vector<NamedSize>, std::int64_t>;

void note_products(const Plan& plan, Products& products) {
  for (int node = 0; node < plan.graph.size(); ++node) {
    for (const DimTerm& term : DimTerm::split(element_count(plan.graph[node].shape)))
      products[term.factors] = std::max(products[term.factors], std::abs(term.coefficient));
  }
  for (const Plan* part : plan.nested()) note_products(*part, products);
}

}  // namespace

Word number_for(const ScriptSizes& sizes, const Dim& size) {
  Word total = 0;
  for (const DimTerm& term : DimTerm::split(size)) {
    Word product = term.coefficient;
    for (const NamedSize& factor : term.factors) {
      if (!sizes.known.contains(factor.name))
        fail("export: the size {} is in no input's shape; give it a value", factor.name);
      product = product * sizes.known.at(factor.name);
    }
    total = total + product;
  }
  return total;
}

ScriptSizes Launcher::checked_sizes(std::span<const Word> given, const Word& result) {
  constexpr std::int64_t most_elements = std::int64_t{1} << 48;
  ScriptSizes sizes{&script_};
  for (auto size = given.begin(); const auto& [name, in_c] : program_.sizes) {
    script_.leave_if(*size < 0 || *size > most_elements, result);
    sizes[name] = *size++;
  }
  // After this, no count of bytes can overflow.
  Products products;
  note_products(program_.plan, products);
  for (const auto& [factors, coefficient] : products) {
    Word room = most_elements / coefficient;
    for (const NamedSize& factor : factors) {
      if (sizes.known.contains(factor.name)) room = room / larger(sizes[factor.name], 1);
    }
    script_.leave_if(room == 0, result);
  }
  for (const SizeCondition& condition : program_.requirements) {
    const Word margin = number_for(sizes, condition.margin);
    script_.leave_if((condition.differs ? margin == 0 : margin < 0) &&
                         number_for(sizes, condition.unless_zero) != 0,
                     result);
  }
  return sizes;
}

void Launcher::write_workspace_bytes(std::span<const Word> sizes, const Word& workers) {
  const ScriptSizes all = with_derived_sizes(program_.plan, checked_sizes(sizes, 0), workers);
  script_.leave_if(1, arena_bytes(program_.plan, all) + workspace_overhead);
}

void Launcher::write_error(const Word& status) {
  for (int number = 0; const auto& [name, message] : export_statuses)
    script_.leave_if(status == number++, {Word::Form::text, message});
  script_.leave_if(1, {Word::Form::text, "unknown status"});
}

void Launcher::write_call(std::span<const Word> arguments, const Word& constants,
                          const Word& workers) {
  const Plan& plan = program_.plan;
  const std::size_t array_count = program_.inputs.size() + program_.outputs.size();
  const Word& workspace = arguments.back();
  const Word state = program_.state.empty() ? Word(1) : arguments.end()[-2];
  Frame frame{
      with_derived_sizes(plan, checked_sizes(arguments.subspan(array_count), +bad_size), workers)};
  frame.workers = workers;
  script_.leave_if(workspace == 0 || state == 0, +bad_pointer);
  for (std::size_t i = 0; i < array_count; ++i) {
    const TensorSpec& spec = i < program_.inputs.size()
                                 ? program_.inputs[i]
                                 : program_.outputs[i - program_.inputs.size()];
    const Word is_misaligned = shares_memory() ? Word(0) : (arguments[i] & 15) != 0;
    script_.leave_if((arguments[i] == 0 || is_misaligned) &&
                         number_for(frame.sizes, element_count(spec.shape)) > 0,
                     +bad_pointer);
  }

  using Area = FrozenProgram::Source::Area;
  for (const auto& [area, offset] : program_.sources) {
    if (area == Area::seed) {
      script_.store(frame.inputs.emplace_back(script_.array("seed", 1)),
                    arguments[array_count + program_.sizes.size()]);
    } else {
      frame.inputs.push_back(area == Area::argument
                                 ? arguments[offset]
                                 : (area == Area::state ? state : constants) + offset);
    }
  }
  const std::span results = arguments.subspan(program_.inputs.size(), program_.outputs.size());
  frame.outputs.assign(results.begin(), results.end());
  for (const std::int64_t offset : program_.state_offsets) frame.outputs.push_back(state + offset);
  frame.fault = script_.keep("fault", (workspace + (arena_alignment - 1)) & -arena_alignment);
  Word next = frame.fault + arena_alignment;
  frame.slots = place_slots(plan, frame.sizes, next);
  frame.stops_at_fault = shares_memory();

  if (plan.checks_indices()) clear_fault(frame.fault);
  run(plan, frame);
  for (const auto& [output, slot] : plan.deferred) {
    const Node& node = plan.graph[plan.graph.outputs()[output]];
    copy(frame.outputs[output], frame.slots[slot],
         number_for(frame.sizes, element_count(node.shape) * size_of(node.dtype)));
  }
  if (plan.checks_indices() && !frame.stops_at_fault)
    script_.leave_if(is_set(frame.fault, 8), +bad_index);
}

Words Launcher::place_slots(const Plan& plan, const ScriptSizes& sizes, Word& next) {
  return mapped(plan.slot_bytes, [&](const Dim& bytes) {
    const Word slot = script_.variable("slot", next);
    next = slot + round_up(number_for(sizes, bytes), arena_alignment);
    return slot;
  });
}

void Launcher::run(const Plan& plan, const Frame& frame) {
  const auto address_of = [&](const Buffer& buffer) {
    const auto& [area, index] = buffer.location;
    if (area == Location::Area::fault) return frame.fault;
    if (area == Location::Area::arena) return frame.slots[index];
    return (area == Location::Area::input ? frame.inputs : frame.outputs)[index];
  };
  for (const Launch& launch : plan.launches) {
    const Step& step = plan.steps[launch.step];
    const Words buffers = mapped(interface_of(step).buffers, address_of);
    if (const auto* region = std::get_if<RegionCall>(&step)) {
      RegionWriter(*this, *region, plan.regions[region->region], buffers, frame).write();
    } else if (const auto* loop = std::get_if<LoopCall>(&step)) {
      LoopWriter(*this, *loop, plan.loops[loop->loop], buffers, frame).write();
    } else {
      Word count = launch.tasks.factor;
      for (const auto& [reach, width] : launch.tasks.axes)
        count = count * ceil_div(number_for(frame.sizes, reach), width);
      const Word tasks = script_.keep("tasks", count);
      script_.when(tasks > 0, [&] { start(step, launch, buffers, tasks, frame); });
    }
    if (frame.stops_at_fault && interface_of(step).fault_buffer() >= 0)
      script_.leave_if(is_set(frame.fault, 8), +bad_index);
  }
}

}  // namespace fusewright::detail
