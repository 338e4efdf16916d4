
#include "codegen/cpu/compiler.h"
#include "codegen/cuda/emit.h"
#include "codegen/cuda/nvrtc.h"
#include "graph/print.h"
#include "process/fail.h"
#include "process/float_mode.h"
#include "runtime/inspect/inspect.h"

namespace fusewright::detail {
namespace {

/// A node that several kernels repeat is drawn in the first. Names start with `prefix`.
std::string nodes_for_dot(const Plan& plan, const std::string& prefix) {
  const Graph& graph = plan.graph;
  std::string text;
  for (int number = 0; number < graph.size(); ++number) {
    const Node& node = graph[number];
    std::string title(primitive(node.op).name);
    if (node.op == Op::input) title = node.name();
    if (node.op == Op::constant) title = scalar_string(node.constant(), node.dtype);
    if (node.op == Op::size) title = node.size().str();
    text += fmt::format("  {}n{} [label=\"{}\\n{}\"{}];\n", prefix, number, title,
                        is_nested(node) ? "" : type_string(node.dtype, node.shape),
                        node.op == Op::constant ? ", shape=plain" : "");
    for (const int operand : graph.operands(number))
      text += fmt::format("  {0}n{1} -> {0}n{2};\n", prefix, operand, number);
  }
  for (std::size_t i = 0; i < graph.outputs().size(); ++i) {
    text += fmt::format("  {0}out{1} [label=\"{2}\", style=bold];\n  {0}n{3} -> {0}out{1};\n",
                        prefix, i, graph.output_names()[i], graph.outputs()[i]);
  }
  for (const Step& step : plan.steps) {
    const Interface& own = interface_of(step);
    text += fmt::format("  subgraph cluster_{0} {{ label=\"{0}\"; {1}n{2}; }}\n", own.name, prefix,
                        fmt::join(own.nodes, "; " + prefix + "n"));
  }
  return text;
}

std::string plans_for_dot(const Plan& plan, const std::string& prefix) {
  std::string text = nodes_for_dot(plan, prefix);
  for (std::size_t i = 0; i < plan.regions.size(); ++i) {
    text += fmt::format(
        "  subgraph cluster_{0}block{1} {{ label=\"a block of region{1}\";\n{2}  }}\n", prefix, i,
        nodes_for_dot(plan.regions[i].body, fmt::format("{}r{}", prefix, i)));
  }
  for (std::size_t i = 0; i < plan.loops.size(); ++i) {
    text +=
        fmt::format("  subgraph cluster_{0}step{1} {{ label=\"a step of loop{1}\";\n{2}  }}\n",
                    prefix, i, plans_for_dot(plan.loops[i].body, fmt::format("{}l{}", prefix, i)));
  }
  return text;
}

std::string print_dot(const Plan& plan) {
  return "digraph fusewright {\n  node [shape=box, style=rounded];\n" + plans_for_dot(plan, "") +
         "}\n";
}

/// The steps of a region or a loop follow the one that calls it.
std::vector<Step> all_steps(const Plan& plan) {
  std::vector<Step> steps;
  for (const Step& step : plan.steps) {
    steps.push_back(step);
    std::vector<const Plan*> parts;
    if (const auto* call = std::get_if<RegionCall>(&step))
      parts = {&plan.regions[call->region].start, &plan.regions[call->region].body};
    if (const auto* call = std::get_if<LoopCall>(&step)) {
      const LoopPlan& loop = plan.loops[call->loop];
      parts = {&loop.test, &loop.body, &loop.skipped};
    }
    for (const Plan* part : parts) std::ranges::copy(all_steps(*part), std::back_inserter(steps));
  }
  return steps;
}

std::string dump_for_gpu(std::vector<Step> steps, Emit emit, const std::string& arch) {
  // CUDA refuses a launch of no blocks.
  const auto is_empty = [](const Phase& phase) { return element_count(phase.outer) == 0; };
  for (Step& step : steps) {
    if (auto* kernel = std::get_if<Kernel>(&step)) std::erase_if(kernel->phases, is_empty);
  }
  std::string source = cuda::emit_source(steps);
  if (emit == Emit::cuda) return source;
  const cuda::Binary binary = cuda::compile(source, arch.empty() ? "sm_90" : arch);
  return emit == Emit::ptx ? binary.ptx : binary.cubin;
}

}  // namespace

std::string dump(const Compilation& compilation, const DumpOptions& what) {
  const DefaultFloatMode mode;
  // This refuses a value of another trace.
  const Graph checked(compilation.recording.trace);
  if (what.emit == Emit::graph) return print_graph(compilation.recording.trace);
  const bool emits_cuda =
      what.emit == Emit::cuda || what.emit == Emit::ptx || what.emit == Emit::cubin;
  const bool emits_cpu = what.emit == Emit::llvm || what.emit == Emit::assembly;
  const bool names_gpu = what.arch.starts_with("sm_");
  if (emits_cuda && !what.arch.empty() && !names_gpu)
    fail("dump: '{}' is not a GPU architecture such as sm_90", what.arch);
  const bool for_gpu =
      emits_cuda ||
      (!emits_cpu && (what.arch.empty() ? compilation.device != Device::cpu() : names_gpu));
  JitOptions options = compilation.options;
  if (!for_gpu && !what.arch.empty()) options.cpu = what.arch;
  const cpu::Cpu& processor = cpu::cpu_named(options.cpu);
  const Plan plan = compilation.plan(for_gpu ? gpu_target : cpu_backend().target(options));
  if (emits_cuda) return dump_for_gpu(all_steps(plan), what.emit, what.arch);
  if (what.emit == Emit::dot) return print_dot(plan);
  std::vector<std::string> parts;
  for (const Step& step : all_steps(plan)) {
    if (what.emit == Emit::kernel) parts.push_back(print_step(step));
    const auto* kernel = std::get_if<Kernel>(&step);
    if (kernel == nullptr || kernel->phases.empty()) continue;
    if (what.emit == Emit::llvm) parts.push_back(cpu::print_llvm(*kernel, processor));
    if (what.emit == Emit::assembly) parts.push_back(cpu::print_assembly(*kernel, processor));
  }
  return fmt::format("{}", fmt::join(parts, "\n"));
}

std::string Compiled::dump(const DumpOptions& what, const Arguments& arguments) const {
  return detail::dump(compilation_of(state(), arguments), what);
}

}  // namespace fusewright::detail
