// Dtypes, devices and tensors.

#include <fusewright/detail/interop.h>

#include <bit>
#include <sstream>

#include "dlpack.h"

namespace fusewright::python {
namespace {

using Integers = nb::typed<nb::tuple, int, nb::ellipsis>;

nb::object to_numpy(const Tensor& tensor, bool to_write) {
  if (tensor.device() != Device::cpu())
    throw nb::type_error(
        ("the tensor is on " + tensor.device().str() + "; copy it with to(\"cpu\") first").c_str());
  if (tensor.dtype() == bf16)
    throw nb::type_error("NumPy has no bf16; convert the tensor with to(fusewright.f32) first");
  return lend<nb::numpy>(tensor, to_write);
}

/// A copy if NumPy could not share the memory.
nb::object to_readable_numpy(Tensor tensor) {
  {
    const GilRelease release;
    tensor = tensor.to(Device::cpu()).to(tensor.dtype() == bf16 ? f32 : tensor.dtype());
  }
  return to_numpy(tensor, false);
}

nb::object to_number(const Tensor& tensor) { return to_readable_numpy(tensor).attr("item")(); }

template <bool IsEqual>
nb::object compare(nb::handle tensor, nb::handle other) {
  return nb::module_::import_("fusewright._comparison").attr("compare")(tensor, other, IsEqual);
}

nb::object to_array(const Tensor& tensor, nb::handle dtype, std::optional<bool> copy) {
  const nb::object view = to_numpy(tensor, false);
  if (copy != true && (dtype.is_none() || view.attr("dtype").equal(dtype)))
    return to_numpy(tensor, true);
  return view.attr("astype")(dtype.is_none() ? view.attr("dtype") : dtype);
}

nb::object to_capsule(const Tensor& tensor, std::optional<std::intptr_t> stream,
                      nb::handle max_version, nb::handle dl_device, std::optional<bool> copy) {
  Tensor lent = tensor;
  const bool wants_host =
      !dl_device.is_none() && nb::int_(dl_device[0]).equal(nb::int_(nb::device::cpu::value));
  if (wants_host && copy == false && tensor.device() != Device::cpu())
    throw nb::buffer_error("the tensor must be copied to reach the CPU");
  {
    const GilRelease release;
    if (wants_host) lent = lent.to(Device::cpu());
    if (copy == true) lent = lent.clone();
    const auto ours = std::max<std::intptr_t>(Stream::current(lent.device()), 1);
    const std::intptr_t theirs = stream.value_or(1);
    if (lent.device() != Device::cpu() && theirs != -1 && theirs != ours)
      detail::order_streams(lent.device(), std::bit_cast<void*>(ours),
                            std::bit_cast<void*>(theirs));
  }
  nb::object capsule =
      lend<nb::array_api>(lent, true)
          .attr("__dlpack__")("max_version"_a = max_version, "dl_device"_a = dl_device);
  if (copy == true || lent.device() != tensor.device()) mark_as_copy(capsule);
  return capsule;
}

void bind_devices(nb::module_& module) {
  nb::class_<Device>(module, "Device", "Where a tensor lives.")
      .def(
          "__init__",
          [](Device* self, std::string_view name) { new (self) Device(Device::named(name)); },
          "name"_a, R"(Takes "auto", "cpu", "cuda" or "cuda:1".)")
      .def("synchronize", &Device::synchronize, WithoutGil(), "Waits for this thread's stream.")
      .def(
          "__eq__",
          [](Device self, nb::handle other) { return nb::str(other).c_str() == self.str(); },
          "other"_a.none())
      .def("__hash__", [](Device self) { return nb::hash(nb::cast(self.str())); })
      .def("__repr__", &Device::str);

  struct OpenStream {
    std::unique_ptr<Stream> stream;
  };
  nb::class_<OpenStream>(module, "OpenStream")
      .def("__init__",
           [](OpenStream* self, std::uintptr_t handle, Device device, bool is_ordered) {
             new (self) OpenStream{std::make_unique<Stream>(handle, device, is_ordered)};
           })
      .def("close", [](OpenStream& self) { self.stream.reset(); });
}

}  // namespace

void bind_tensors(nb::module_& module) {
  nb::enum_<DType> dtypes(module, "DType");
  for (const DType dtype : {u8, i8, i16, i32, i64, f16, bf16, f32, f64})
    dtypes.value(std::string(name_of(dtype)).c_str(), dtype);
  dtypes.value("bool_", bool_);
  bind_devices(module);

  nb::class_<Tensor>(module, "Tensor",
                     "Strided memory on a device. NumPy and DLPack share it with no copy.")
      .def(
          "__init__", [](Tensor* self, nb::handle array) { new (self) Tensor(share(array)); },
          "array"_a, "Shares an array's memory.")
      .def_prop_ro("dtype", &Tensor::dtype)
      .def_prop_ro("device", &Tensor::device)
      .def_prop_ro("ndim", &Tensor::ndim)
      .def_prop_ro("size", &Tensor::size)
      .def_prop_ro("shape",
                   [](const Tensor& self) { return Integers(nb::tuple(nb::cast(self.shape()))); })
      .def("to", nb::overload_cast<DType>(&Tensor::to, nb::const_), "target"_a, WithoutGil())
      .def("to", nb::overload_cast<Device>(&Tensor::to, nb::const_), "target"_a, WithoutGil())
      .def(
          "to",
          [](const Tensor& self, const std::string& name) {
            const std::optional<DType> dtype = dtype_named(name);
            return dtype ? self.to(*dtype) : self.to(Device::named(name));
          },
          "target"_a, WithoutGil())
      .def(
          "numpy", [](const Tensor& self) { return to_numpy(self, true); },
          nb::sig("def numpy(self) -> typing.Any"))
      .def("item", to_number, nb::sig("def item(self) -> typing.Any"))
      .def(
          "tolist", [](const Tensor& self) { return to_readable_numpy(self).attr("tolist")(); },
          nb::sig("def tolist(self) -> typing.Any"))
      .def("__eq__", compare<true>, "other"_a.none(),
           nb::sig("def __eq__(self, other: object) -> typing.Any"))
      .def("__ne__", compare<false>, "other"_a.none(),
           nb::sig("def __ne__(self, other: object) -> typing.Any"))
      .def("__hash__", [](nb::handle self) { return std::hash<void*>()(self.ptr()); })
      .def("__float__", [](const Tensor& self) { return nb::float_(to_number(self)); })
      .def("__int__", [](const Tensor& self) { return nb::int_(to_number(self)); })
      .def("__bool__", [](const Tensor& self) { return nb::bool_(to_number(self)); })
      .def("__array__", to_array, "dtype"_a = nb::none(), "copy"_a = nb::none(),
           nb::sig("def __array__(self, dtype: typing.Any = None, copy: bool | None = None) -> "
                   "typing.Any"))
      .def("__dlpack__", to_capsule, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack_device__",
           [](const Tensor& self) {
             const bool on_cpu = self.device() == Device::cpu();
             return std::pair(on_cpu ? nb::device::cpu::value : nb::device::cuda::value,
                              self.device().index());
           })
      .def(
          "__repr__",
          [](const Tensor& self) {
            std::ostringstream text;
            text << self;
            return text.str();
          },
          WithoutGil());

  nb::class_<Variable>(module, "Variable",
                       "One of a program's weights. Inside `jit` it is a value.")
      .def_prop_ro("tensor", [](const Variable& self) { return self.tensor(); });
  module.def("contents_of", to_readable_numpy,
             nb::sig("def contents_of(tensor: Tensor, /) -> typing.Any"),
             "A read-only NumPy array, which does not stop work on the tensor from being kept.");
}

}  // namespace fusewright::python
