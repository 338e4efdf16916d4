// The commands that run nothing: dump, explain, export and info.

#include <fmt/format.h>
#include <fusewright/info.h>

#include <iostream>
#include <nlohmann/json.hpp>

#include "job.h"

namespace fusewright::tools {

using Json = nlohmann::ordered_json;

int dump_command(const Flags& flags) {
  const std::map<std::string, Emit> forms{{"cuda", Emit::cuda},     {"ptx", Emit::ptx},
                                          {"cubin", Emit::cubin},   {"llvm", Emit::llvm},
                                          {"asm", Emit::assembly},  {"graph", Emit::graph},
                                          {"kernel", Emit::kernel}, {"dot", Emit::dot}};
  if (!forms.contains(flags.emit))
    throw UsageError(fmt::format(
        "--emit must be cuda, ptx, cubin, llvm, asm, graph, kernel or dot, not '{}'", flags.emit));
  if (flags.json && flags.emit == "cubin")
    throw UsageError("--emit cubin is binary, and has no JSON form");
  const std::string text = load_job(flags).program.dump({forms.at(flags.emit), flags.arch});
  std::cout << (flags.json ? Json{{"emit", flags.emit}, {"text", text}}.dump(2) + "\n" : text);
  return 0;
}

int explain_command(const Flags& flags) {
  Job job = load_job(flags);
  fix_sizes(job, flags);
  const Explanation explanation = job.program.explain(job.device);
  std::cout << (flags.json ? explanation.json() + "\n" : explanation.str());
  return 0;
}

int export_command(const Flags& flags) {
  if (flags.device != "auto" && flags.device != "cpu" && flags.device != "cuda")
    throw UsageError(fmt::format("--device must be cpu or cuda, not '{}'", flags.device));
  Flags loading = flags;
  loading.device = "cpu";
  std::vector<std::string> files;
  for (const std::filesystem::path& path : load_job(loading).program.export_library(
           flags.name, flags.out,
           {flags.device == "cuda" ? "cuda" : "cpu", flags.cpu, flags.target}))
    files.push_back(path.string());
  std::cout << (flags.json
                    ? Json{{"files", files}}.dump(2, ' ', false, Json::error_handler_t::replace)
                    : fmt::format("{}", fmt::join(files, "\n")))
            << '\n';
  return 0;
}

int info_command(const Flags& flags) {
  const Info found = info();
  std::vector<std::string> devices;
  devices.reserve(found.devices.size());
  for (const Device device : found.devices) devices.push_back(device.str());
  if (flags.json) {
    const Json cache{{"max_kernels", found.max_cached_kernels},
                     {"max_bytes", found.max_cached_bytes},
                     {"folder", found.disk_cache_folder},
                     {"max_disk_bytes", found.max_disk_cache_bytes}};
    std::cout << Json{{"version", found.version},
                      {"devices", devices},
                      {"cpu", found.cpu},
                      {"vector_bits", found.vector_bits},
                      {"threads", found.threads},
                      {"libraries", found.libraries},
                      {"cache", cache},
                      {"why_no_cuda", found.why_no_cuda},
                      {"why_no_nvrtc", found.why_no_nvrtc}}
                     .dump(2, ' ', false, Json::error_handler_t::replace)
              << '\n';
    return 0;
  }
  const auto row = [](std::string_view name, const std::string& value) {
    std::cout << fmt::format("{:<12}{}\n", name, value);
  };
  row("fusewright", found.version);
  row("devices", fmt::format("{}", fmt::join(devices, ", ")));
  row("cpu", found.vector_bits == 0 ? found.cpu
                                    : fmt::format("{}, {}-bit vectors, {} threads", found.cpu,
                                                  found.vector_bits, found.threads));
  for (const Device gpu : std::span(found.devices).subspan(1)) row(gpu.str(), gpu.description());
  if (!found.why_no_cuda.empty()) row("cuda", "unavailable: " + found.why_no_cuda);
  for (const auto& [name, version] : found.libraries) row(name, version);
  if (!found.why_no_nvrtc.empty()) row("NVRTC", "unavailable: " + found.why_no_nvrtc);
  row("cache", fmt::format("in memory: up to {} kernels, and {} MiB of freed tensors",
                           found.max_cached_kernels, found.max_cached_bytes >> 20));
  row("disk cache", found.disk_cache_folder.empty()
                        ? "off"
                        : fmt::format("up to {} MiB in {}", found.max_disk_cache_bytes >> 20,
                                      found.disk_cache_folder));
  return 0;
}

}  // namespace fusewright::tools
