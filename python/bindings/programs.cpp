#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>

#include <set>

#include "dlpack.h"

namespace fusewright::python {
namespace {

using NamedVariables = std::vector<std::pair<std::string, Variable>>;

NamedVariables variables_of(Program& program, bool only_parameters) {
  NamedVariables found;
  // A tied weight is one cell under several names, and must take each step once.
  std::set<const Tensor*> seen;
  for (const Member& member : program.state()) {
    if (!only_parameters ||
        (member.kind == Member::Kind::parameter && seen.insert(&member.variable.tensor()).second))
      found.emplace_back(member.name, member.variable);
  }
  return found;
}

}  // namespace

void bind_programs(nb::module_& module) {
  nb::class_<TensorSpec>(module, "Spec")
      .def(nb::init<std::string, DType, Shape>())
      .def_ro("name", &TensorSpec::name)
      .def_ro("dtype", &TensorSpec::dtype)
      .def_ro("shape", &TensorSpec::shape);
  nb::class_<Program>(module, "Program")
      .def(
          "inputs", [](const Program& self) { return self.inputs(); }, WithoutGil())
      .def(
          "outputs", [](const Program& self) { return self.outputs(); }, WithoutGil())
      .def("variables", variables_of)
      .def("run", &Program::run, WithoutGil())
      .def("run_named", &Program::run_named, WithoutGil())
      .def("into",
           [](const Program& self, const nb::list& outputs, const std::vector<Tensor>& inputs) {
             std::vector<Borrowed> loans;
             std::vector<Tensor> targets;
             for (const nb::handle output : outputs)
               targets.push_back(loans.emplace_back(borrow_output(output, targets.size())).tensor);
             const GilRelease release;
             self.into(targets, inputs);
           })
      .def("inline", &Program::operator(), WithoutGil())
      .def("compile", &Program::compile, WithoutGil())
      .def(
          "to", [](Program& self, Device device) { self.to(device); }, WithoutGil())
      .def(
          "to", [](Program& self, DType dtype) { self.to(dtype); }, WithoutGil())
      .def("with_options", &Program::with_options)
      .def("with_gradients", &Program::with_gradients, WithoutGil())
      .def("with_sizes", &Program::with_sizes, WithoutGil())
      .def("explain", &Program::explain, WithoutGil())
      .def(
          "dump",
          [](const Program& self, Emit emit, const std::string& arch) {
            return self.dump({emit, arch});
          },
          WithoutGil())
      .def("save", &Program::save, WithoutGil())
      .def(
          "export_library",
          [](const Program& self, const std::string& name, const std::filesystem::path& folder,
             const std::string& device, const std::string& cpu, const std::string& target) {
            return self.export_library(name, folder, {device, cpu, target});
          },
          WithoutGil());
  module.def("trace", [](const std::function<std::vector<Value>(std::vector<Value>)>& f,
                         const std::vector<TensorSpec>& inputs,
                         const std::vector<std::string>& output_names) {
    return detail::trace(f, inputs, output_names);
  });
  module.def("load", nb::overload_cast<const std::filesystem::path&, Device>(load), WithoutGil());
  module.def("parse_graph", parse_graph);
  module.def("parse_onnx", [](const nb::bytes& bytes, const std::string& source_name) {
    const std::string_view view(bytes.c_str(), bytes.size());
    const GilRelease release;
    return parse_onnx(view, source_name);
  });
}

}  // namespace fusewright::python
