#include "memory.h"

#include "fault.h"

namespace simulator {

Allocation& Memory::reserve(int device, std::uint64_t size) {
  // The gap keeps a stray access from landing in a neighbour.
  constexpr std::uint64_t gap = 1 << 24;
  const std::uint64_t address = next_;
  next_ += (size / gap + 2) * gap;
  return allocations_[address] = {address, size, device};
}

Allocation* Memory::find(std::uint64_t address) {
  const auto after = allocations_.upper_bound(address);
  if (after == allocations_.begin()) return nullptr;
  Allocation& allocation = std::prev(after)->second;
  return address - allocation.address < allocation.size ? &allocation : nullptr;
}

Allocation& Memory::require(std::uint64_t address, std::uint64_t size) {
  Allocation* allocation = find(address);
  if (allocation == nullptr || address + size > allocation->address + allocation->size) {
    throw Fault("{} bytes at {:#x} are out of bounds, or were freed", size, address);
  }
  if (allocation->bytes.empty())
    throw Fault("{:#x} is used before its stream has allocated it", address);
  return *allocation;
}

std::uint8_t* Memory::bytes(std::uint64_t address, std::uint64_t size) {
  Allocation& allocation = require(address, size);
  return &allocation.bytes[address - allocation.address];
}

}  // namespace simulator
