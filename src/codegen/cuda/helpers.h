#pragma once

#include <string>
#include <string_view>

namespace fusewright::detail::cuda {

/// The definitions of the device helpers that `code` calls. Generated source includes no headers.
std::string helpers_used_by(std::string_view code);

/// A form of `name` that is no keyword, built-in, helper or likely macro of CUDA C.
std::string safe_identifier(const std::string& name);

}  // namespace fusewright::detail::cuda
