#pragma once

// Queued work does not run until something waits for it, so a missing synchronisation shows.

#include <functional>
#include <map>
#include <memory>
#include <thread>
#include <vector>

namespace simulator {

struct Work {
  std::function<void()> action;
  std::vector<std::shared_ptr<Work>> after;
};

/// Runs `work` and all that it follows, each once, and nothing else.
void complete(const std::shared_ptr<Work>& work);

struct Stream {
  /// True if it takes turns with the default stream.
  bool is_blocking = true;
  std::shared_ptr<Work> last = {};
};

/// One device's streams.
class Streams {
 public:
  Stream* create(bool is_blocking);
  /// Its queued work still completes.
  void destroy(Stream* stream);
  /// The stream for a handle, where null is the default one. Null if it is not of this device.
  Stream* find(void* handle);
  void enqueue(Stream& stream, std::function<void()> action, std::shared_ptr<Work> also_after = {});
  void complete_all();

 private:
  Stream default_;
  std::vector<std::unique_ptr<Stream>> created_;
  std::map<std::thread::id, Stream*> per_thread_;
  std::vector<std::shared_ptr<Work>> orphans_;
};

}  // namespace simulator
