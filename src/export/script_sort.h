#pragma once

#include <fusewright/dtype.h>

#include "codegen/host/script.h"

namespace fusewright::detail {

/// Writes a stable merge sort. It has the parameters of a kernel's phase, and does a `Sort`.
void write_sort(host::Script& script, const host::Words& parameters, DType dtype, bool descending);

}  // namespace fusewright::detail
