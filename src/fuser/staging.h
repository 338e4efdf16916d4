#pragma once

#include "fuser/nest.h"

namespace fusewright::detail {

/// Makes a tidy nest read from contiguous scratch buffers what it would otherwise pick from strided
/// memory many times over. Returns the nest that fills those.
Nest stage_reused_loads(Nest& nest, std::vector<Buffer>& buffers);

}  // namespace fusewright::detail
