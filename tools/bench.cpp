#include <fmt/format.h>
#include <fusewright/info.h>

#include <algorithm>
#include <chrono>
#include <cmath>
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
  int runs_per_round = 0;
  std::vector<double> seconds = {};
};

Engine prepare(const std::string& name, const Job& job, bool fuse,
               const std::vector<Tensor>& inputs) {
  JitOptions options = job.options;
  options.fuse = fuse;
  Engine engine{name, job.program.with_options(options)};
  // Compiling is among the things that are timed.
  setenv("FUSEWRIGHT_CACHE_MIB", "0", 1);
  clear_caches();
  const double before = statistics().compile_seconds;
  engine.program.run(inputs);
  engine.compile_seconds = statistics().compile_seconds - before;
  job.device.synchronize();
  for (const Clock::time_point start = Clock::now();
       engine.runs_per_round == 0 || Clock::now() - start < round_length; ++engine.runs_per_round) {
    engine.program.run(inputs);
    job.device.synchronize();
  }
  return engine;
}

double seconds_per_run(const Engine& engine, const std::vector<Tensor>& inputs, Device device) {
  engine.program.run(inputs);
  const double seconds = device.time([&] {
    for (int run = 0; run < engine.runs_per_round; ++run) engine.program.run(inputs);
  });
  return seconds / engine.runs_per_round;
}

Json summarise(Engine& engine, Device device) {
  std::ranges::sort(engine.seconds);
  const Explanation explanation = engine.program.explain(device);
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
  if (std::isnan(seconds)) return "unknown";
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
      engine.seconds.push_back(seconds_per_run(engine, inputs, job.device));
  }

  Json report{{"device", job.device.str()}};
  constexpr std::string_view row = "{:<9}{:>12}{:>9}{:>14}{:>12}{:>12}\n";
  std::string table =
      fmt::format(row, "", "time", "kernels", "bytes moved", "temporary", "compile");
  for (Engine& engine : engines) {
    const Json result = report[engine.name] = summarise(engine, job.device);
    table += fmt::format(row, engine.name, duration_string(result["seconds"]),
                         result["kernels"].get<int>(), bytes_string(result["bytes"]),
                         bytes_string(result["temporary_bytes"]),
                         duration_string(result["compile_seconds"]));
  }
  if (!flags.no_fuse) {
    const double speedup =
        report["unfused"]["seconds"].get<double>() / report["fused"]["seconds"].get<double>();
    report["speedup"] = speedup;
    const std::string device = fmt::format("{} ({})", job.device.str(), job.device.description());
    table += std::isnan(speedup)
                 ? device + " gave no times\n"
                 : fmt::format("fused is {:.2f} times as fast on {}\n", speedup, device);
  }
  std::cout << (flags.json ? report.dump(2) + "\n" : table);
  return 0;
}

}  // namespace fusewright::tools
