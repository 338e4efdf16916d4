#pragma once

#include <array>
#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <shared_mutex>

#include "runtime/specialisation.h"
#include "runtime/tensor_data.h"

namespace fusewright::detail {

/// Keeps one `Entry` for each kind of arguments that a function has been called with.
template <typename Entry>
class SignatureCache {
 public:
  /// Calls `make` if these arguments are of a new kind, on one thread at a time.
  template <typename Make>
  Entry& find(const Arguments& arguments, Make make) {
    std::array<std::byte, 1024> stack;
    std::pmr::monotonic_buffer_resource memory(stack.data(), stack.size());
    Signature signature(&memory);
    signature.reserve(stack.size() / sizeof(std::int64_t) - 2);
    describe(arguments, signature);

    Slot* slot = latest_.load(std::memory_order_acquire);
    if (slot != nullptr && slot->first == signature) return *slot->second;
    slot = lookup(signature);
    if (slot == nullptr) {
      const std::scoped_lock making(making_);
      slot = lookup(signature);
      if (slot == nullptr) slot = insert(signature, make());
    }
    latest_.store(slot, std::memory_order_release);
    return *slot->second;
  }

 private:
  using Signature = std::pmr::vector<std::int64_t>;
  using Slot = std::pair<const Signature, std::unique_ptr<Entry>>;

  static void describe(const Arguments& arguments, Signature& signature) {
    signature.assign(arguments.lengths.begin(), arguments.lengths.end());
    for (const Argument& argument : arguments.leaves) {
      if (argument.tensor == nullptr) {
        signature.push_back(-1 - static_cast<int>(argument.number.dtype));
        continue;
      }
      const TensorData& tensor = TensorData::of(*argument.tensor);
      signature.insert(signature.end(),
                       {std::ssize(tensor.shape), static_cast<int>(tensor.dtype),
                        is_aligned(*argument.tensor) ? 1 : 0,
                        tensor.device == Device::cpu() ? -1 : tensor.device.index()});
      signature.insert(signature.end(), tensor.shape.begin(), tensor.shape.end());
      signature.insert(signature.end(), tensor.strides.begin(), tensor.strides.end());
    }
  }

  Slot* lookup(const Signature& signature) {
    const std::shared_lock lock(mutex_);
    const auto found = entries_.find(signature);
    return found == entries_.end() ? nullptr : &*found;
  }

  Slot* insert(const Signature& signature, std::unique_ptr<Entry> entry) {
    const std::scoped_lock lock(mutex_);
    return &*entries_.emplace(signature, std::move(entry)).first;
  }

  /// A repeated call finds its entry here, with no lock.
  std::atomic<Slot*> latest_{nullptr};
  std::shared_mutex mutex_;
  std::mutex making_;
  std::map<Signature, std::unique_ptr<Entry>> entries_;
};

}  // namespace fusewright::detail
