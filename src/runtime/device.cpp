#include <fusewright/device.h>

#include <charconv>
#include <ostream>

#include "graph/fail.h"
#include "runtime/backend.h"

namespace fusewright {

std::string detail::why_no_cuda() {
  return "this version generates and compiles CUDA kernels, but does not launch them";
}

const detail::Backend& detail::backend_of(Device device) {
  if (device != Device::cpu()) internal_error("no backend for " + device.str());
  return cpu_backend();
}

Device Device::cuda(int index) {
  detail::fail("cuda:{} is unavailable: {}", index, detail::why_no_cuda());
}

Device Device::best() { return cpu(); }

Device Device::named(std::string_view name) {
  if (name == "auto") return best();
  if (name == "cpu") return cpu();
  if (name == "cuda") return cuda();
  constexpr std::string_view prefix = "cuda:";
  int index = -1;
  if (name.starts_with(prefix) &&
      std::from_chars(name.begin() + prefix.size(), name.end(), index).ptr == name.end() &&
      index >= 0) {
    return cuda(index);
  }
  detail::fail("unknown device '{}'; use auto, cpu, cuda or cuda:N", name);
}

std::string Device::str() const {
  return kind_ == Kind::cpu ? "cpu" : fmt::format("cuda:{}", index_);
}

std::ostream& operator<<(std::ostream& stream, Device device) { return stream << device.str(); }

}  // namespace fusewright
