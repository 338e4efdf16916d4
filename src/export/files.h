#pragma once

#include <fusewright/options.h>

#include "codegen/cpu/target.h"
#include "export/frozen.h"

namespace fusewright::detail {

/// Each file's name and contents.
using ExportedFiles = std::vector<std::pair<std::string, std::string>>;

/// `NAME.h` and `libNAME.a`.
ExportedFiles files_for_cpu(const FrozenProgram& program, const cpu::Cpu& cpu);
/// `NAME.h`, `NAME.cu` and `NAME.c`.
ExportedFiles files_for_cuda(const FrozenProgram& program, const JitOptions& options);

/// What differs between the headers for the two devices. `$` stands for the library's name.
struct HeaderParts {
  std::string introduction;
  std::string declarations;
  /// The last parameters of `$_workspace_bytes`, of `$_init_state` and of `$`.
  std::vector<std::string> for_workspace;
  std::vector<std::string> for_state;
  std::vector<std::string> for_call;
  std::string about_call;
};

std::string c_header(const FrozenProgram& program, const HeaderParts& parts);
/// The type and the name of each argument before the workspace.
std::vector<std::pair<std::string, std::string>> c_parameters(const FrozenProgram& program);
/// With the library's name in place of each `$`.
std::string with_name(std::string_view text, const std::string& name);

}  // namespace fusewright::detail
