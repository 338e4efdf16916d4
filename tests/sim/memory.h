#pragma once

#include <cstdint>
#include <map>
#include <vector>

namespace simulator {

inline constexpr std::uint8_t poison = 0xff;

/// Who touched a byte, and between which two barriers of their block.
struct Touch {
  /// The thread's number in the grid, plus 1. 0 is nobody.
  std::uint32_t thread = 0;
  std::uint32_t epoch = 0;
};

struct Allocation {
  std::uint64_t address = 0;
  std::uint64_t size = 0;
  int device = 0;
  bool is_being_freed = false;
  /// Empty until its stream reaches the allocation.
  std::vector<std::uint8_t> bytes = {};

  /// Within the current launch.
  std::vector<Touch> writers = {};
  std::vector<Touch> readers = {};
};

/// Device memory. Its addresses are never reused, and the host cannot read through them.
class Memory {
 public:
  Allocation& reserve(int device, std::uint64_t size);
  void release(std::uint64_t address) { allocations_.erase(address); }
  /// Null if no allocation holds the address.
  Allocation* find(std::uint64_t address);
  /// Throws `Fault` unless all the bytes lie in one allocation that exists by now.
  Allocation& require(std::uint64_t address, std::uint64_t size);
  std::uint8_t* bytes(std::uint64_t address, std::uint64_t size);

 private:
  std::map<std::uint64_t, Allocation> allocations_;
  /// Not a canonical address on x86-64 or Arm.
  std::uint64_t next_ = std::uint64_t{1} << 55 | std::uint64_t{1} << 62;
};

}  // namespace simulator
