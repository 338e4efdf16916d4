// Prints an `Explanation`, for people and as JSON.

#include <fmt/format.h>
#include <fusewright/inspect.h>

#include <nlohmann/json.hpp>
#include <ostream>

#include "graph/shape.h"

namespace fusewright {
namespace {

using Json = nlohmann::ordered_json;

std::string listed(const std::vector<std::string>& items) {
  constexpr std::size_t most = 40;
  if (items.size() <= most)
    return items.empty() ? "nothing" : fmt::format("{}", fmt::join(items, ", "));
  return fmt::format("{} and {} more", fmt::join(items.begin(), items.begin() + most, ", "),
                     items.size() - most);
}

std::string described(const Explanation::Region& region) {
  std::string text = fmt::format("  blocks  {} of {} rows", region.block_rows, region.rows);
  if (!region.batch.empty())
    text += fmt::format(", for each of [{}]", fmt::join(region.batch, ", "));
  text += region.parallel ? ", in parallel\n" : ", in turn\n";
  text += fmt::format("  runs    kernels {}", fmt::join(region.kernels, ", "));
  if (!region.library_calls.empty())
    text += fmt::format(" and {} of the library calls", region.library_calls.size());
  if (region.skips_columns) text += "\n  skips   the columns that a mask hides from a whole block";
  if (!region.not_skipped.empty()) text += "\n  skips   nothing, since " + region.not_skipped;
  return text + "\n";
}

std::string described(const Explanation::Loop& loop) {
  std::string text = fmt::format("  steps   {}\n", loop.steps.empty() ? "no limit" : loop.steps);
  if (!loop.label.empty()) text += fmt::format("  from    {}\n", loop.label);
  return text + fmt::format("  runs    {} {}, since {}\n",
                            loop.in_kernel ? "inside kernel" : "around kernels",
                            fmt::join(loop.kernels, ", "), loop.reason);
}

}  // namespace

std::string Explanation::str() const {
  std::string text = fmt::format("{} kernel{}, {} bytes of temporary memory\n", kernels.size(),
                                 kernels.size() == 1 ? "" : "s", temporary_bytes);
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    const Kernel& kernel = kernels[i];
    text += fmt::format("\nkernel {}: {}\n  fuses   {}\n", i, kernel.name, listed(kernel.ops));
    if (!kernel.labels.empty()) text += fmt::format("  from    {}\n", listed(kernel.labels));
    text += fmt::format("  reads   {} ({} bytes)\n", listed(kernel.inputs), kernel.bytes_read);
    text += fmt::format("  writes  {} ({} bytes)\n", listed(kernel.outputs), kernel.bytes_written);
    for (const Phase& phase : kernel.phases) {
      text += fmt::format("  phase   [{}] in parallel", fmt::join(phase.outer, ", "));
      text += phase.inner.empty()
                  ? "\n"
                  : fmt::format(", looping over [{}]\n", fmt::join(phase.inner, ", "));
    }
  }
  if (!library_calls.empty())
    text += fmt::format("\nlibrary calls:\n  {}\n", fmt::join(library_calls, "\n  "));
  for (std::size_t i = 0; i < regions.size(); ++i)
    text += fmt::format("\nregion {}:\n{}", i, described(regions[i]));
  for (std::size_t i = 0; i < loops.size(); ++i)
    text += fmt::format("\nloop {}:\n{}", i, described(loops[i]));
  if (!not_blocked.empty())
    text += fmt::format("\nnot blocked:\n  {}\n", fmt::join(not_blocked, "\n  "));
  if (!not_fused.empty()) text += "\nnot fused:\n";
  for (const Refusal& refusal : not_fused)
    text += fmt::format("  kernels {} and {}: {}\n", refusal.first, refusal.second, refusal.reason);
  std::vector<std::string> kept = detail::mapped(saved, [&](const Saved& tensor) {
    return fmt::format("{} ({} bytes)", tensor.name, tensor.bytes);
  });
  return text + fmt::format("\nsaved for backward by vjp: {}\n", listed(kept));
}

std::string Explanation::json() const {
  Json root{{"kernels", Json::array()},
            {"library_calls", library_calls},
            {"temporary_bytes", temporary_bytes},
            {"not_fused", Json::array()},
            {"saved", Json::array()},
            {"regions", Json::array()},
            {"not_blocked", not_blocked},
            {"loops", Json::array()}};
  for (const Kernel& kernel : kernels) {
    Json phases = Json::array();
    for (const Phase& phase : kernel.phases)
      phases.push_back({{"outer", phase.outer}, {"inner", phase.inner}});
    root["kernels"].push_back({{"name", kernel.name},
                               {"ops", kernel.ops},
                               {"bytes_read", kernel.bytes_read},
                               {"bytes_written", kernel.bytes_written},
                               {"inputs", kernel.inputs},
                               {"outputs", kernel.outputs},
                               {"labels", kernel.labels},
                               {"phases", phases}});
  }
  for (const Refusal& refusal : not_fused)
    root["not_fused"].push_back(
        {{"first", refusal.first}, {"second", refusal.second}, {"reason", refusal.reason}});
  for (const Region& region : regions) {
    root["regions"].push_back({{"batch", region.batch},
                               {"rows", region.rows},
                               {"block_rows", region.block_rows},
                               {"parallel", region.parallel},
                               {"skips_columns", region.skips_columns},
                               {"not_skipped", region.not_skipped},
                               {"kernels", region.kernels},
                               {"library_calls", region.library_calls}});
  }
  for (const Loop& loop : loops) {
    root["loops"].push_back({{"steps", loop.steps},
                             {"in_kernel", loop.in_kernel},
                             {"reason", loop.reason},
                             {"kernels", loop.kernels},
                             {"label", loop.label}});
  }
  for (const Saved& tensor : saved)
    root["saved"].push_back({{"name", tensor.name}, {"bytes", tensor.bytes}});
  // A label holds a file's name, which need not be UTF-8.
  return root.dump(2, ' ', false, Json::error_handler_t::replace);
}

std::ostream& operator<<(std::ostream& stream, const Explanation& explanation) {
  return stream << explanation.str();
}

}  // namespace fusewright
