#pragma once

#include <stdexcept>

namespace fusewright {

/// Every failure that the library reports. The message gives the place and the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace fusewright
