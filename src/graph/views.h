#pragma once

#include <string_view>

#include "graph/node.h"

namespace fusewright::detail {

/// Throws if `count` elements along `stride` are known to leave an axis of length `size`.
void check_stride(std::string_view operation, const Stride& stride, const Dim& count,
                  const Dim& size);
/// The `stop` with which `slice` takes `count` elements along `stride`.
std::optional<Dim> stop_of(const Stride& stride, const Dim& count);

}  // namespace fusewright::detail
