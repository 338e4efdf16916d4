// Sizes, values, and the table of operations.

#include <nanobind/stl/map.h>
#include <nanobind/stl/variant.h>

#include "bindings.h"

namespace fusewright::python {
namespace {

using detail::Values;

void bind_sizes(nb::module_& module) {
  nb::class_<Dim>(module, "Size")
      .def(nb::init<std::int64_t>())
      .def_static("named", [](const std::string& name) { return Dim::named(name); })
      .def_prop_ro("is_constant", &Dim::is_constant)
      .def("value", &Dim::value)
      .def("add", [](const Dim& a, const Dim& b) { return a + b; })
      .def("multiply", [](const Dim& a, const Dim& b) { return a * b; })
      .def("divide", [](const Dim& a, const Dim& b) { return a / b; })
      .def("equals", [](const Dim& a, const Dim& b) { return a == b; })
      .def("__str__", &Dim::str);
}

void bind_operations(nb::module_& module) {
  nb::class_<Parameter>(module, "Parameter")
      .def_ro("name", &Parameter::name)
      .def_ro("is_value", &Parameter::is_value)
      .def_ro("is_list", &Parameter::is_list)
      .def_ro("default", &Parameter::default_value)
      .def_prop_ro("is_required", [](const Parameter& self) { return !self.default_value; });
  nb::class_<Operation>(module, "Operation")
      .def_ro("name", &Operation::name)
      .def_ro("parameters", &Operation::parameters)
      .def_ro("returns_list", &Operation::returns_list);
  module.def("operations", operations);
  module.def(
      "apply",
      nb::overload_cast<std::string_view, const Values&, const Attributes&, const std::string&>(
          apply_all));
}

}  // namespace

void bind_graphs(nb::module_& module) {
  bind_sizes(module);
  nb::class_<Value>(module, "Node")
      .def(nb::init<>())
      .def(nb::init<bool>())
      .def(nb::init<std::int64_t>(), "number"_a.noconvert())
      .def(nb::init<double>(), "number"_a.noconvert())
      .def(nb::init<const Dim&>())
      .def(nb::init<const Tensor&>())
      .def(nb::init<const Variable&>())
      .def_prop_ro("dtype", &Value::dtype)
      .def_prop_ro("shape", [](const Value& self) { return self.shape(); })
      .def("__str__", [](const Value& self) { return type_string(self.dtype(), self.shape()); });
  bind_operations(module);

  module.def("assign", nb::overload_cast<const Tensor&, const Value&>(assign));
  module.def("assign", nb::overload_cast<const Variable&, const Value&>(assign));
}

}  // namespace fusewright::python
