#include <fusewright/detail/interop.h>
#include <nanobind/stl/map.h>

#include <chrono>

#include "bindings.h"

namespace fusewright::python {
namespace {

void bind_errors(nb::module_& module) {
  const nb::exception<Error> error(module, "Error", PyExc_RuntimeError);
  const nb::tuple bases = nb::make_tuple(error, nb::handle(PyExc_IndexError));
  const nb::exception<IndexError> index_error(module, "OutOfRange", bases);
}

unsigned long main_thread = 0;

/// Python runs signal handlers on its main thread alone, and only when it is asked to.
void run_signal_handlers() {
  // Taking the GIL may mean waiting for another thread.
  constexpr std::chrono::milliseconds interval(100);
  static std::chrono::steady_clock::time_point next;
  if (PyThread_get_thread_ident() != main_thread) return;
  const auto now = std::chrono::steady_clock::now();
  if (now < next || !nb::is_alive()) return;
  next = now + interval;
  const nb::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

void bind_process(nb::module_& module) {
  nb::class_<Info>(module, "Info", "The devices and the libraries that were found.")
      .def_ro("version", &Info::version)
      .def_ro("devices", &Info::devices)
      .def_ro("cpu", &Info::cpu)
      .def_ro("vector_bits", &Info::vector_bits)
      .def_ro("threads", &Info::threads)
      .def_ro("libraries", &Info::libraries)
      .def_ro("disk_cache_folder", &Info::disk_cache_folder)
      .def_ro("why_no_cuda", &Info::why_no_cuda);
  nb::class_<Statistics>(module, "Statistics", "Counts for the whole process.")
      .def_ro("kernels_compiled", &Statistics::kernels_compiled)
      .def_ro("kernels_read", &Statistics::kernels_read)
      .def_ro("compile_seconds", &Statistics::compile_seconds);
  module.def("info", info, WithoutGil());
  module.def("statistics", statistics, WithoutGil());
  module.def("clear_caches", clear_caches, WithoutGil(), "Drops unused kernels and cached memory.");
  module.def("seed", seed, "value"_a,
             "Restarts the sequence that dropout, rand and randn draw from.");
}

}  // namespace
}  // namespace fusewright::python

// NOLINTNEXTLINE(performance-unnecessary-value-param): the macro declares it
NB_MODULE(_core, module) {
  using namespace fusewright::python;
  // Functions that live until the interpreter ends would be reported.
  nb::set_leak_warnings(false);
  main_thread = nb::cast<unsigned long>(
      nb::module_::import_("threading").attr("main_thread")().attr("ident"));
  fusewright::detail::set_interrupt_check(run_signal_handlers);
  bind_errors(module);
  bind_tensors(module);
  bind_graphs(module);
  bind_transforms(module);
  bind_loops(module);
  bind_functions(module);
  bind_programs(module);
  bind_process(module);
}
