#pragma once

// `fusewright._core`, which is private to the package. Its Python modules give users the API.

#include <fusewright/fusewright.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

namespace fusewright::python {

namespace nb = nanobind;
using nb::literals::operator""_a;

/// Releases the GIL while it lives.
class GilRelease {
 public:
  GilRelease() = default;
  GilRelease(const GilRelease&) = delete;
  GilRelease& operator=(const GilRelease&) = delete;
  ~GilRelease() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      // The interpreter has ended, and is unwinding this daemon thread. Through a destructor that
      // would abort the process.
      while (true) pause();
    }
  }

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};

/// For whatever may compute, compile or wait. A thread that holds one of the library's locks may
/// need the GIL in order to trace, so no thread may wait for such a lock with the GIL.
using WithoutGil = nb::call_guard<GilRelease>;

void bind_tensors(nb::module_& module);
void bind_graphs(nb::module_& module);
void bind_transforms(nb::module_& module);
void bind_loops(nb::module_& module);
void bind_functions(nb::module_& module);
void bind_programs(nb::module_& module);

}  // namespace fusewright::python
