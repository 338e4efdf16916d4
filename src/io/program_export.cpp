#include "export/c_names.h"
#include "export/files.h"
#include "fuser/region/block_sizes.h"
#include "io/files.h"
#include "io/program_data.h"
#include "process/fail.h"
#include "process/float_mode.h"

namespace fusewright {

using namespace detail;

namespace {

ExportedFiles exported_files(const ProgramData& program, const std::string& name,
                             const ExportOptions& wanted) {
  const DefaultFloatMode mode;
  const JitOptions& options = program.options;
  const auto frozen_for = [&](const Target& target) {
    const auto first_key = [](const StateDeclaration& entry) { return entry.keys.front(); };
    return freeze(name, program.built().recording, mapped(program.state, first_key), target,
                  options.fuse);
  };
  if (wanted.device == "cuda") {
    if (!wanted.cpu.empty() || !wanted.target.empty())
      fail("export: for CUDA it writes source, so there is no CPU or target to choose");
    return files_for_cuda(frozen_for(gpu_target), options);
  }
  if (wanted.device != "cpu")
    fail("export: the device must be cpu or cuda, not '{}'", wanted.device);
  const bool is_as_here = wanted.cpu.empty() && wanted.target.empty();
  const cpu::Cpu& chosen =
      cpu::standalone_cpu(is_as_here ? cpu::chosen_name(options.cpu) : wanted.cpu, wanted.target);
  const int threads = std::max<int>(options.threads, least_tasks);
  return files_for_cpu(frozen_for(target_for(chosen, threads)), chosen);
}

}  // namespace

std::vector<std::filesystem::path> Program::export_library(const std::string& name,
                                                           const std::filesystem::path& folder,
                                                           const ExportOptions& options) const {
  check_library_name(name);
  return write_together(folder, exported_files(*data_, name, options));
}

}  // namespace fusewright
