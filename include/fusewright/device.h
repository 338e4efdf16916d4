#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>

namespace fusewright {

/// Where a tensor lives. A compiled function runs where its arguments are.
class Device {
 public:
  enum class Kind : std::uint8_t { cpu, cuda };

  static Device cpu() { return {Kind::cpu, 0}; }
  /// Throws, with the reason, if kernels cannot run on that GPU.
  static Device cuda(int index = 0);
  /// The fastest device that works.
  static Device best();
  /// Reads "auto", "cpu", "cuda" or "cuda:1".
  static Device named(std::string_view name);

  Kind kind() const { return kind_; }
  int index() const { return index_; }
  std::string str() const;

  friend bool operator==(Device, Device) = default;

 private:
  Device(Kind kind, int index) : kind_(kind), index_(index) {}

  Kind kind_;
  int index_;
};

std::ostream& operator<<(std::ostream& stream, Device device);

}  // namespace fusewright
