#include "runtime/environment.h"

#include <omp.h>

#include <charconv>
#include <cstdlib>

#include "graph/fail.h"

namespace fusewright::detail {
namespace {

constexpr int max_threads = 4096;

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace

int thread_count(int requested) {
  if (requested < 0 || requested > max_threads)
    fail("threads must be from 0 to {}, not {}", max_threads, requested);
  if (requested > 0) return requested;
  const std::string_view text = variable("FUSEWRIGHT_NUM_THREADS");
  if (text.empty()) return omp_get_max_threads();
  int count = 0;
  if (std::from_chars(text.begin(), text.end(), count).ptr != text.end() || count < 1 ||
      count > max_threads) {
    fail("FUSEWRIGHT_NUM_THREADS must be from 1 to {}, not '{}'", max_threads, text);
  }
  return count;
}

bool is_switched_on(const char* name) { return !variable(name).empty() && variable(name) != "0"; }

void log_event(std::string_view message) {
  if (is_switched_on("FUSEWRIGHT_LOG")) fmt::print(stderr, "fusewright: {}\n", message);
}

}  // namespace fusewright::detail
