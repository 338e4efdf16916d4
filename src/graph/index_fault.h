#pragma once

// How a kernel reports an index that is out of range.

#include <cstdint>
#include <string>

namespace fusewright::detail {

/// Kernels see this as three i64s. The first fault to set `operation` fills in the rest.
struct IndexFault {
  /// An `operation_code`, or 0 while all is well.
  std::int64_t operation = 0;
  std::int64_t index = 0;
  std::int64_t size = 0;
};

/// A number for the name that is the same in every process, and that `throw_index_error` knows.
std::int64_t operation_code(const std::string& operation);
/// Thread-safe.
void report_fault(IndexFault* fault, std::int64_t operation, std::int64_t index, std::int64_t size);
[[noreturn]] void throw_index_error(const IndexFault& fault);

}  // namespace fusewright::detail
