#include "runtime/execute/bound_plan.h"

#include <cmath>

namespace fusewright::detail {
namespace {

double work_of(const Launch& launch, const Step& step, const SizeBindings& sizes) {
  const auto count_of = [&](const Shape& shape) {
    double count = 1;
    for (const Dim& size : shape) count *= static_cast<double>(size.substitute(sizes).value());
    return count;
  };
  double work = launch.cost * count_of(launch.elements);
  // This counts a matmul's multiplications, and is a fair guide for other calls.
  if (const auto* call = std::get_if<LibraryCall>(&step)) {
    for (const Strided& array : call->arrays) work *= std::sqrt(count_of(array.shape));
    if (call->arrays.size() == 2) work *= count_of({call->side()});
  }
  return work;
}

}  // namespace

BoundPlan::BoundPlan(const Plan& plan, const PlanCode& code, const Machine& machine,
                     const SizeBindings& sizes) {
  for (const Launch& launch : plan.launches) {
    const std::int64_t tasks = launch.tasks.count(sizes);
    if (tasks == 0) continue;
    const Step& step = plan.steps[launch.step];
    Binding& binding = bindings_.emplace_back(
        Binding{&interface_of(step), code.kernels[launch.step], launch.phase, tasks,
                values_of(substitute(launch.sizes, sizes)), launch.overwrites_input});
    for (const Slots& divisor : launch.divisors)
      binding.sizes.push_back(~std::uint64_t{0} / std::max<std::uint64_t>(divisor.count(sizes), 1));
    most_buffers_ = std::max(most_buffers_, binding.step->buffers.size());
    checks_indices_ = checks_indices_ || binding.step->fault_buffer() >= 0;
    // All threads or one, since libgomp ends and starts threads whenever the team's size changes.
    if (tasks > 1 && machine.threads > 1 && work_of(launch, step, sizes) >= least_shared_work)
      binding.threads = machine.threads;
    if (const auto* call = std::get_if<LibraryCall>(&step)) {
      binding.code = backend_of(machine.device)
                         .prepare(call->with_sizes(sizes), binding.threads, machine.options);
      const Location& second = call->buffers[1].location;
      if (second.area == Location::Area::input) binding.weights = second.index;
    }
    if (const auto* call = std::get_if<RegionCall>(&step)) {
      const std::size_t region = call->region;
      binding.code = bind_region(*call, plan.regions[region],
                                 std::span(code.nested).subspan(2 * region, 2), machine, sizes);
    }
    if (const auto* call = std::get_if<LoopCall>(&step)) {
      const std::size_t first = 2 * plan.regions.size() + 3 * static_cast<std::size_t>(call->loop);
      binding.code = bind_loop(*call, plan.loops[call->loop],
                               std::span(code.nested).subspan(first, 3), machine, sizes);
    }
  }
}

}  // namespace fusewright::detail
