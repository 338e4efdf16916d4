#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

namespace fusewright::detail {

/// Hands out identifiers, none of them twice.
class UniqueNames {
 public:
  /// Returns false if the name was already taken.
  bool reserve(std::string_view name) { return taken_.emplace(name).second; }

  /// `wanted`, or else `wanted_2`, `wanted_3`...
  std::string take(const std::string& wanted) {
    std::string name = wanted;
    while (!reserve(name)) name = fmt::format("{}_{}", wanted, ++repeats_[wanted] + 1);
    return name;
  }

  /// `prefix0`, `prefix1`...
  std::string numbered(const std::string& prefix) {
    while (true) {
      std::string name = prefix + std::to_string(counts_[prefix]++);
      if (reserve(name)) return name;
    }
  }

 private:
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, int> repeats_;
  std::unordered_map<std::string, int> counts_;
};

}  // namespace fusewright::detail
