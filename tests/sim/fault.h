#pragma once

#include <fmt/format.h>

#include <stdexcept>

namespace simulator {

/// Something that a GPU would reject, or that would make its result undefined.
struct Fault : std::runtime_error {
  template <typename... Args>
  explicit Fault(fmt::format_string<Args...> format, Args&&... arguments)
      : std::runtime_error(fmt::format(format, std::forward<Args>(arguments)...)) {}
};

}  // namespace simulator
