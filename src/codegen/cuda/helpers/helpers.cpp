#include "codegen/cuda/helpers/helpers.h"

#include <algorithm>

#include "graph/primitives.h"
#include "graph/shape.h"

namespace fusewright::detail::cuda {
namespace {

/// Each uses only those before it.
const std::vector<Helper>& helpers() {
  static const auto* const all = [] {
    auto* list = new std::vector<Helper>;
    for (const auto& family : {scalar_helpers(), pack_helpers(), row_helpers(), maths_helpers()})
      list->insert(list->end(), family.begin(), family.end());
    return list;
  }();
  return *all;
}

constexpr std::string_view reserved_words =
    " alignas alignof and and_eq asm assert atomicCAS auto bitand bitor blockDim blockIdx bool"
    " break case catch char char16_t char32_t char8_t class co_await co_return co_yield compl"
    " concept const const_cast consteval constexpr constinit continue decltype default defined"
    " delete do double dynamic_cast else enum explicit export extern fabs fabsf false float float2"
    " fmaf for friend goto gridDim if inline int linux long memcpy mutable namespace new noexcept"
    " not not_eq nullptr offsetof operator or or_eq private protected public register"
    " reinterpret_cast requires restrict return rint rintf short signed sizeof static static_assert"
    " static_cast struct switch template this threadIdx thread_local throw true try typedef typeid"
    " typename typeof uint2 uint4 union unix unsigned using va_arg va_copy va_end va_start virtual"
    " void volatile warpSize wchar_t while xor xor_eq ";

bool is_reserved(const std::string& name) {
  for (int op = 0; op < op_count; ++op) {
    const Primitive& info = primitive(static_cast<Op>(op));
    if (info.kind == Kind::elementwise &&
        (name == info.name || name == std::string(info.name) + "f"))
      return true;
  }
  const bool looks_like_macro =
      name.size() > 3 && std::ranges::none_of(name, [](char c) { return c >= 'a' && c <= 'z'; });
  return looks_like_macro || name.starts_with("cuda") || is_keyword(name) ||
         std::ranges::count(helpers(), name, &Helper::name) > 0;
}

}  // namespace

bool is_keyword(const std::string& name) {
  return reserved_words.find(" " + name + " ") != std::string_view::npos;
}

bool has_word(std::string_view text, std::string_view word) {
  const auto is_inside_word = [&](std::size_t position) {
    return position < text.size() && is_identifier(std::string("a") + text[position]);
  };
  for (std::size_t at = text.find(word); at != std::string_view::npos;
       at = text.find(word, at + 1)) {
    if (!is_inside_word(at - 1) && !is_inside_word(at + word.size())) return true;
  }
  return false;
}

std::string helpers_used_by(std::string_view code) {
  std::string text;
  for (auto helper = helpers().rbegin(); helper != helpers().rend(); ++helper) {
    if (has_word(code, helper->name) || has_word(text, helper->name))
      text.insert(0, helper->source + "\n");
  }
  return text;
}

std::string safe_identifier(const std::string& name) {
  if (name.starts_with('_')) return "arg" + name;
  return is_reserved(name) ? name + "_" : name;
}

}  // namespace fusewright::detail::cuda
