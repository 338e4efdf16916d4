#pragma once

#include <string>

namespace fusewright::detail::cuda {

struct Binary {
  std::string ptx;
  std::string cubin;
  std::string log;
};

/// Empty if NVRTC can be used. It is opened on first use, so the build needs no CUDA Toolkit.
const std::string& why_no_nvrtc();
/// Such as "13.0".
std::string nvrtc_version();
/// `arch` is such as "sm_90". An error carries NVRTC's log.
Binary compile(const std::string& source, const std::string& arch);

}  // namespace fusewright::detail::cuda
