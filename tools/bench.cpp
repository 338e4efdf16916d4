#include <fmt/format.h>
#include <fusewright/info.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <nlohmann/json.hpp>

#include "job.h"

namespace fusewright::tools {
namespace {

using Json = nlohmann::ordered_json;
using Clock = std::chrono::steady_clock;

constexpr int rounds = 15;
constexpr std::chrono::milliseconds round_length{20};

struct Engine {
  std::string name;
  Program program;
  double compile_seconds = 0;
  std::vector<double> seconds = {};
};

Engine prepare(const std::string& name, const Job& job, bool fuse,
               const std::vector<Tensor>& inputs) {
  JitOptions options = job.options;
  options.fuse = fuse;
  Engine engine{name, job.program.with_options(options)};
  clear_caches();
  const double before = statistics().compile_seconds;
  engine.program.run(inputs);
  engine.compile_seconds = statistics().compile_seconds - before;
  return engine;
}

double seconds_per_run(const Program& program, const std::vector<Tensor>& inputs) {
  program.run(inputs);
  const Clock::time_point start = Clock::now();
  int runs = 0;
  for (; Clock::now() - start < round_length; ++runs) program.run(inputs);
  return std::chrono::duration<double>(Clock::now() - start).count() / std::max(runs, 1);
}

Json summarise(Engine& engine) {
  std::ranges::sort(engine.seconds);
  const Explanation explanation = engine.program.explain();
  std::int64_t bytes = 0;
  for (const Explanation::Kernel& kernel : explanation.kernels)
    bytes += kernel.bytes_read + kernel.bytes_written;
  return {{"seconds", engine.seconds[rounds / 2]},
          {"kernels", explanation.kernels.size()},
          {"bytes", bytes},
          {"temporary_bytes", explanation.temporary_bytes},
          {"compile_seconds", engine.compile_seconds}};
}

std::string duration_string(double seconds) {
  return seconds < 1e-3 ? fmt::format("{:.2f} us", seconds * 1e6)
                        : fmt::format("{:.2f} ms", seconds * 1e3);
}

std::string bytes_string(double bytes) {
  return bytes < 1e5 ? fmt::format("{} B", bytes) : fmt::format("{:.1f} MB", bytes / 1e6);
}

}  // namespace

int bench_command(const Flags& flags) {
  Job job = load_job(flags);
  fix_sizes(job, flags);
  announce_device(job, flags);
  const std::vector<Tensor> inputs = complete_inputs(job);
  std::vector<Engine> engines;
  if (!flags.no_fuse) engines.push_back(prepare("fused", job, true, inputs));
  engines.push_back(prepare("unfused", job, false, inputs));
  // Interleaved, so that a noisy moment falls on both.
  for (int round = 0; round < rounds; ++round) {
    for (Engine& engine : engines)
      engine.seconds.push_back(seconds_per_run(engine.program, inputs));
  }

  Json report{{"device", job.device.str()}};
  constexpr std::string_view row = "{:<9}{:>12}{:>9}{:>14}{:>12}{:>12}\n";
  std::string table =
      fmt::format(row, "", "time", "kernels", "bytes moved", "temporary", "compile");
  for (Engine& engine : engines) {
    const Json result = report[engine.name] = summarise(engine);
    table += fmt::format(row, engine.name, duration_string(result["seconds"]),
                         result["kernels"].get<int>(), bytes_string(result["bytes"]),
                         bytes_string(result["temporary_bytes"]),
                         duration_string(result["compile_seconds"]));
  }
  if (!flags.no_fuse) {
    const double speedup =
        report["unfused"]["seconds"].get<double>() / report["fused"]["seconds"].get<double>();
    report["speedup"] = speedup;
    table += fmt::format("fused is {:.2f} times as fast on {}\n", speedup, job.device.str());
  }
  std::cout << (flags.json ? report.dump(2) + "\n" : table);
  return 0;
}

}  // namespace fusewright::tools
