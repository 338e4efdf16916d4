#pragma once

#include <fusewright/program.h>

namespace fusewright::detail::onnx {

Program load(const std::filesystem::path& path);

}  // namespace fusewright::detail::onnx
