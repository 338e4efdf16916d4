#pragma once

#include <string>

namespace fusewright::detail {

/// Tells one build from every other, of the library or the program in which `address` lies. It is
/// the linker's build ID, or failing that the file's path, size and time.
std::string build_id_of(const void* address);

}  // namespace fusewright::detail
