#pragma once

// Only these names, of all a model's text, reach an exported file.

#include <string>

#include "graph/names.h"

namespace fusewright::detail {

/// Throws unless a C function can have this name.
void check_library_name(const std::string& name);

/// Hands out names for the parameters of one library, or for the members of one struct.
class CNames {
 public:
  explicit CNames(std::string library);

  /// For any text.
  std::string take(std::string wanted);

 private:
  std::string library_;
  UniqueNames taken_;
};

}  // namespace fusewright::detail
