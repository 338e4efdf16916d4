#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace fusewright::detail::cuda {

/// A function or a type that generated code may use.
struct Helper {
  std::string_view name;
  std::string source;
};

std::vector<Helper> scalar_helpers();
std::vector<Helper> pack_helpers();
std::vector<Helper> row_helpers();
std::vector<Helper> maths_helpers();

bool has_word(std::string_view text, std::string_view word);

/// The definitions of the device helpers that `code` calls. Generated source includes no headers.
std::string helpers_used_by(std::string_view code);

/// A form of `name` that is no keyword, built-in, helper or likely macro of CUDA C.
std::string safe_identifier(const std::string& name);

/// Of C, C++ or CUDA, or a name that their compilers predefine.
bool is_keyword(const std::string& name);

}  // namespace fusewright::detail::cuda
