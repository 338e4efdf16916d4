#include <CLI/CLI.hpp>
#include <iostream>

#include "commands.h"

namespace fusewright::tools {
namespace {

constexpr int failure = 1;
constexpr int wrong_usage = 2;

void add_graph_flags(CLI::App& command, Flags& flags) {
  CLI::Option* graph = command.add_option(
      "GRAPH", flags.graph, "A .fw graph file, an .onnx model or a saved .safetensors program");
  command
      .add_option("-e,--expression", flags.expression,
                  "An expression in place of GRAPH; its unknown names are f32 inputs of one shape")
      ->excludes(graph);
  command
      .add_option(
          "--input", flags.inputs,
          "x=x.npy, 'x=[[1, 2], [nan, -inf]]', or an .npz or .safetensors file of named inputs")
      ->allow_extra_args(false);
  command.add_option("--dim", flags.dims, "N=64 binds a named size")
      ->allow_extra_args(false)
      ->delimiter(',');
  command
      .add_option("--grad", flags.gradients,
                  "x,e adds the outputs grad_x and grad_e, of the first output's sum")
      ->allow_extra_args(false)
      ->delimiter(',');
  command.add_option("--device", flags.device, "auto (the default), cpu or cuda");
  command.add_option("--threads", flags.threads, "CPU threads")->check(CLI::Range(1, 4096));
  command.add_flag("--no-fuse", flags.no_fuse, "One kernel for each operation");
  command
      .add_option("--default-float", flags.default_float,
                  "What numbers and integers become where no float dtype is named")
      ->check(CLI::IsMember({"f32", "f64"}));
  command.add_flag("--tf32", flags.tf32, "Let a GPU multiply f32 matrices in TF32");
  command.add_flag("--cuda-graph", flags.cuda_graph, "Replay repeated GPU calls as one CUDA graph");
}

int dispatch(int argc, char** argv) {
  CLI::App app("Fuses tensor maths into few kernels, and compiles and runs them.", "fusewright");
  app.require_subcommand(1);
  app.set_version_flag("--version", FUSEWRIGHT_VERSION);
  Flags flags;
  int status = 0;
  const auto add = [&](const char* name, const char* summary, int (*action)(const Flags&)) {
    CLI::App* command = app.add_subcommand(name, summary);
    if (action != info_command) add_graph_flags(*command, flags);
    command->add_flag("--json", flags.json, "Print JSON");
    command->callback([&, action] { status = action(flags); });
    return command;
  };
  CLI::App* run = add("run", "Run a graph and print its outputs", run_command);
  run->add_flag("--random", flags.random, "Fill missing inputs with random values");
  run->add_flag("--stop-at-nan", flags.stop_at_nan,
                "Fail at a NaN, and name the operation that made it");
  run->add_option("--out", flags.out, "Also write each output to DIR/NAME.npy")->type_name("DIR");
  CLI::App* dump = add("dump", "Print generated code; needs no GPU", dump_command);
  dump->add_option("--emit", flags.emit,
                   "cuda (the default), ptx, cubin, llvm, asm, graph, kernel or dot");
  dump->add_option("--arch", flags.arch,
                   "A GPU such as sm_90 (the default), or a CPU such as x86-64-v3");
  add("explain", "List the kernels, their bytes, and why neighbours were not fused",
      explain_command);
  add("bench", "Time fused beside unfused", bench_command);
  add("check", "List a graph's mistakes, and compare its results and gradients with the reference",
      check_command);
  CLI::App* exporter =
      add("export", "Write a C library that needs no part of fusewright", export_command);
  exporter->add_option("--name", flags.name, "That of the C function, and of the files")
      ->required();
  exporter->add_option("--out", flags.out, "The folder for the files")
      ->type_name("DIR")
      ->required();
  exporter->add_option("--cpu", flags.cpu,
                       "The oldest CPU that must run it, such as x86-64-v3; by default this one");
  exporter->add_option("--target", flags.target, "x86_64-linux-gnu or aarch64-linux-gnu");
  add("info", "Show devices, the vector width, library versions and the caches", info_command);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : wrong_usage;
  }
  if (!std::cout.flush()) throw std::runtime_error("cannot write to standard output");
  return status;
}

}  // namespace
}  // namespace fusewright::tools

int main(int argc, char** argv) {
  using namespace fusewright::tools;
  try {
    return dispatch(argc, argv);
  } catch (const UsageError& error) {
    std::cerr << error.what() << "\nRun with --help for more information.\n";
    return wrong_usage;
  } catch (const std::bad_alloc&) {
    std::cerr << "out of memory\n";
    return failure;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return failure;
  }
}
