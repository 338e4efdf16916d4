#pragma once

#include <fusewright/program.h>

namespace fusewright::detail {

/// Gives each variable the tensor of its name. Changes nothing unless they all fit.
void fill_from(const std::filesystem::path& path, const NamedTensors& tensors,
               const Members& variables);
NamedTensors tensors_of(const Members& variables);

}  // namespace fusewright::detail
