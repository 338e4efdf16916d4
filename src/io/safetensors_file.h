#pragma once

#include <fusewright/program.h>

namespace fusewright::detail {

struct SafetensorsFile {
  NamedTensors tensors;
  std::map<std::string, std::string> metadata = {};

  /// The tensors are on the CPU. Throws for a file that is damaged, or of a newer format version.
  static SafetensorsFile read(const std::filesystem::path& path);
  /// Adds the format version.
  void write(const std::filesystem::path& path) const;
};

}  // namespace fusewright::detail
