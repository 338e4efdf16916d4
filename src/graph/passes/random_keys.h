#pragma once

#include "graph/graph.h"

namespace fusewright::detail {

/// Derives each `random_key` of a trace from one number, which becomes its last input. A trace that
/// has no such keys stays as it is.
Trace with_key_input(const Trace& trace);

/// Notes the keys that this thread draws while it lives. It hands out `repeated` first, so that a
/// function which is traced twice can draw the same numbers.
class KeyScope {
 public:
  explicit KeyScope(std::vector<Value> repeated = {});
  KeyScope(const KeyScope&) = delete;
  KeyScope& operator=(const KeyScope&) = delete;
  ~KeyScope();

  static Value draw();
  const std::vector<Value>& drawn() const { return drawn_; }

 private:
  std::vector<Value> repeated_;
  std::vector<Value> drawn_;
  KeyScope* outer_;
};

}  // namespace fusewright::detail
