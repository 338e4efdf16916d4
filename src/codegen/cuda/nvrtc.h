#pragma once

#include <string>
#include <vector>

namespace fusewright::detail::cuda {

struct Binary {
  std::string ptx;
  std::string cubin;
  /// Warnings, and ptxas's count of registers and spills.
  std::string log;

  /// What the driver loads.
  const std::string& image_for(const std::string& arch) const {
    return arch.starts_with("sm_") ? cubin : ptx;
  }
};

/// Empty if NVRTC can be used. It is opened on first use, so the build needs no CUDA Toolkit.
const std::string& why_no_nvrtc();
/// Such as "13.0".
std::string nvrtc_version();
/// Differs between any two builds of NVRTC.
const std::string& nvrtc_id();
int nvrtc_major_version();
/// Compute capabilities such as 90, in rising order.
const std::vector<int>& supported_architectures();
/// `arch` is such as "sm_90", or "compute_90" for PTX alone. An error carries NVRTC's log, and
/// names a file in which the source was kept.
Binary compile(const std::string& source, const std::string& arch);

}  // namespace fusewright::detail::cuda
