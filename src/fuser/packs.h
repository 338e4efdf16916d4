#pragma once

// Which accesses a GPU thread can make several elements at a time.

#include "fuser/kernel.h"

namespace fusewright::detail {

inline constexpr int pack_bytes = 16;

/// Whether `lanes` neighbours along the vector axis always lie in one aligned pack.
bool is_packed(const Kernel& kernel, const Phase& phase, const Access& access, int lanes);

/// The access as a field, if each thread can load its whole record as one aligned pack.
std::optional<Field> packed_field(const Kernel& kernel, const Phase& phase, const Access& access);

}  // namespace fusewright::detail
