#include "export/c_names.h"

#include <dlfcn.h>

#include <algorithm>
#include <regex>

#include "codegen/cuda/helpers/helpers.h"
#include "graph/shape.h"
#include "process/fail.h"

namespace fusewright::detail {
namespace {

constexpr std::size_t longest_c_name = 200;

/// By the language, or by a standard header that the user may have included.
bool is_taken_in_c(const std::string& name) {
  constexpr std::string_view macros =
      " complex errno I imaginary main math_errhandling noreturn NULL std stderr stdin stdout"
      " typeof_unqual ";
  // Such as INT64_MAX, PRId64, L_tmpnam and CUstream.
  static const auto* const families = new std::regex(
      "U?INT[0-9A-Z_]*_(MIN|MAX|WIDTH|C)|(SIZE|PTRDIFF|SIG_ATOMIC|WCHAR|WINT)_(MIN|MAX|WIDTH)|"
      "(PRI|SCN)[a-zX].*|[LP]_[a-z]+|CU[a-z_].*|cu[A-Z].*|cublas.*");
  return cuda::is_keyword(name) || std::regex_match(name, *families) || name.starts_with('_') ||
         name.ends_with("_t") || macros.find(" " + name + " ") != std::string_view::npos;
}

bool is_in_c_library(const std::string& name) {
  // A search of this one goes on to libc.
  void* library = dlopen("libm.so.6", RTLD_LAZY);
  if (library == nullptr) return false;
  const bool is_found = dlsym(library, name.c_str()) != nullptr;
  dlclose(library);
  return is_found;
}

}  // namespace

void check_library_name(const std::string& name) {
  if (!is_identifier(name) || name.size() > longest_c_name)
    fail(
        "export: '{}' is no C identifier; use up to {} letters, digits and _, and start with a "
        "letter",
        name, longest_c_name);
  if (is_taken_in_c(name) || is_in_c_library(name))
    fail("export: the name '{}' is reserved by C, C++ or the C library; choose another", name);
}

CNames::CNames(std::string library) : library_(std::move(library)) {
  for (const char* own :
       {"seed", "state", "workspace", "threads", "workers", "module", "stream", "blas"})
    taken_.reserve(own);
}

std::string CNames::take(std::string wanted) {
  if (wanted.size() > longest_c_name) wanted.erase(0, wanted.size() - longest_c_name);
  std::ranges::replace_if(
      wanted, [](char letter) { return !is_identifier(std::string("a") + letter); }, '_');
  if (!is_identifier(wanted) || wanted.starts_with('_') || wanted.starts_with(library_ + "_"))
    wanted.insert(0, library_ == "arg" ? "the_" : "arg_");
  const auto is_small = [](char letter) { return letter >= 'a' && letter <= 'z'; };
  const bool looks_like_macro = wanted.size() > 2 && std::ranges::none_of(wanted, is_small);
  return taken_.take(looks_like_macro || is_taken_in_c(wanted) ? wanted + "_" : wanted);
}

}  // namespace fusewright::detail
