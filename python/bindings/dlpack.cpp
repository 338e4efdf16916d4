#include "dlpack.h"

#include <fusewright/detail/interop.h>

#include <array>
#include <bit>

namespace fusewright::python {
namespace {

using Code = nb::dlpack::dtype_code;

nb::dlpack::dtype described(DType dtype) {
  Code code = is_floating(dtype) ? Code::Float : Code::Int;
  if (dtype == bool_) code = Code::Bool;
  if (dtype == u8) code = Code::UInt;
  if (dtype == bf16) code = Code::Bfloat;
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

[[noreturn]] void refuse(nb::handle array, const char* attribute, const char* choices) {
  const nb::str found(nb::getattr(array, attribute, nb::str("unknown")));
  throw nb::type_error(
      nb::str("an array's {} is {}; it must be {}").format(attribute, found, choices).c_str());
}

DType dtype_of(nb::dlpack::dtype given, nb::handle array) {
  for (const DType dtype : {f32, f64, i64, bool_, bf16, f16, i32, u8, i8, i16}) {
    if (described(dtype) == given) return dtype;
  }
  refuse(array, "dtype", "bool, uint8, a signed integer, or a float of 16, 32 or 64 bits");
}

Device device_of(nb::dlpack::device given, nb::handle array) {
  if (given.device_type == nb::device::cpu::value ||
      given.device_type == nb::device::cuda_host::value)
    return Device::cpu();
  if (given.device_type == nb::device::cuda::value ||
      given.device_type == nb::device::cuda_managed::value)
    return Device::cuda(given.device_id);
  refuse(array, "device", "the CPU or a CUDA GPU");
}

Tensor tensor_of(const nb::dlpack::dltensor& view, bool is_writable, nb::handle array) {
  void* data = static_cast<std::byte*>(view.data) + view.byte_offset;
  const DType dtype = dtype_of(view.dtype, array);
  const Device device = device_of(view.device, array);
  const Sizes shape(view.shape, view.shape + view.ndim);
  const Sizes strides =
      view.strides == nullptr ? Sizes() : Sizes(view.strides, view.strides + view.ndim);
  return detail::borrow_described(data, is_writable, dtype, shape, strides, device);
}

/// The table of C functions that DLPack 1.3 lets an array's type offer. With PyTorch it takes a
/// fiftieth of the time of `__dlpack__`.
struct Exchange {
  std::uint32_t major;
  std::uint32_t minor;
  std::array<void*, 4> unused;
  int (*describe)(void* array, nb::dlpack::dltensor* view);
  int (*current_stream)(std::int32_t device_type, std::int32_t device_id, void** stream);
};

const Exchange* exchange_of(nb::handle array) {
  // Interned, so that the type's cache finds it. A miss raises nothing.
  static PyObject* const name = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
  const nb::object found = nb::type_lookup(array.type(), nb::handle(name));
  PyObject* capsule = found.ptr();
  constexpr const char* label = "dlpack_exchange_api";
  if (capsule == nullptr || PyCapsule_IsValid(capsule, label) == 0) return nullptr;
  const auto* exchange = static_cast<const Exchange*>(PyCapsule_GetPointer(capsule, label));
  return exchange->major == 1 && exchange->describe != nullptr ? exchange : nullptr;
}

/// PyTorch exports such a tensor's memory without its sign.
void refuse_lazy_negation(nb::handle array) {
  static PyObject* const name = PyUnicode_InternFromString("is_neg");
  const nb::object method = nb::type_lookup(array.type(), nb::handle(name));
  if (method.is_valid() && method(array).is(Py_True))
    throw nb::type_error("a tensor is lazily negated; call resolve_neg() on it first");
}

/// NumPy exports such an array's memory without its mask.
void refuse_masked_elements(nb::handle array) {
  static PyObject* const name = PyUnicode_InternFromString("recordmask");
  if (nb::type_lookup(array.type(), nb::handle(name)).is_valid() &&
      nb::cast<bool>(nb::module_::import_("numpy.ma").attr("is_masked")(array)))
    throw nb::type_error(
        "an array has masked elements; pass array.filled(value), or pass its mask too and use "
        "where");
}

/// While it lives, our stream works between another's earlier and later work.
class Visit {
 public:
  /// The arrays of one call share one.
  static std::shared_ptr<Visit> to(void* theirs, Device device) {
    thread_local std::weak_ptr<Visit> latest;
    std::shared_ptr<Visit> visit = latest.lock();
    if (!visit || visit->theirs_ != theirs || visit->device_ != device)
      latest = visit = std::make_shared<Visit>(theirs, device);
    return visit;
  }

  Visit(void* theirs, Device device)
      : ours_(std::bit_cast<void*>(Stream::current(device))), theirs_(theirs), device_(device) {
    detail::order_streams(device_, theirs_, ours_);
  }
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  ~Visit() {
    try {
      detail::order_streams(device_, ours_, theirs_);
    } catch (const Error&) {
      // The context is lost, which the next call reports.
      return;
    }
  }

 private:
  void* ours_;
  void* theirs_;
  Device device_;
};

Borrowed exchanged(const Exchange& exchange, nb::handle array) {
  nb::dlpack::dltensor view;
  if (exchange.describe(array.ptr(), &view) != 0) throw nb::python_error();
  Borrowed result{tensor_of(view, true, array)};
  const Device device = result.tensor.device();
  if (device == Device::cpu()) return result;
  void* stream = nullptr;
  if (exchange.current_stream(view.device.device_type, view.device.device_id, &stream) != 0)
    throw nb::python_error();
  if (std::bit_cast<std::uintptr_t>(stream) != Stream::current(device))
    result.hand_back = Visit::to(stream, device);
  return result;
}

std::optional<DType> dtype_of(const Py_buffer& view) {
  const std::string_view format = view.format;
  if (format.size() != 1 || view.suboffsets != nullptr) return std::nullopt;
  constexpr std::string_view codes = "?Bbhilqefd";
  constexpr std::array dtypes{bool_, u8, i8, i16, i32, i64, i64, f16, f32, f64};
  const std::size_t found = codes.find(format.front());
  if (found == std::string_view::npos || size_of(dtypes[found]) != view.itemsize)
    return std::nullopt;
  return dtypes[found];
}

/// For a NumPy array, the buffer protocol is several times as quick as DLPack.
std::optional<Borrowed> buffered(nb::handle array) {
  Py_buffer view;
  if (PyObject_CheckBuffer(array.ptr()) == 0) return std::nullopt;
  if (PyObject_GetBuffer(array.ptr(), &view, PyBUF_RECORDS_RO) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  const std::unique_ptr<Py_buffer, void (*)(Py_buffer*)> release(&view, PyBuffer_Release);
  const std::optional<DType> dtype = dtype_of(view);
  if (!dtype) return std::nullopt;
  // They keep their memory from call to call.
  thread_local Sizes shape;
  thread_local Sizes strides;
  shape.assign(view.shape, view.shape + view.ndim);
  strides.assign(view.strides, view.strides + view.ndim);
  for (std::int64_t& stride : strides) {
    if (stride % view.itemsize != 0) return std::nullopt;
    stride /= view.itemsize;
  }
  if (view.readonly == 0) return Borrowed{Tensor::borrow(view.buf, *dtype, shape, strides)};
  return Borrowed{Tensor::borrow(static_cast<const void*>(view.buf), *dtype, shape, strides)};
}

/// A GPU array's capsule, for which its library makes our stream wait for its own. If it is told no
/// stream, JAX makes the host wait instead. Any other array is returned as it is.
nb::object exported_to_our_stream(nb::handle array) {
  if (!nb::hasattr(array, "__dlpack_device__")) return nb::borrow(array);
  const auto [kind, index] =
      nb::cast<std::pair<nb::object, nb::object>>(array.attr("__dlpack_device__")());
  const auto type = static_cast<std::int32_t>(nb::int_(kind));
  if (type != nb::device::cuda::value && type != nb::device::cuda_managed::value)
    return nb::borrow(array);
  // DLPack calls the default stream 1.
  const auto stream =
      std::max<std::uintptr_t>(Stream::current(Device::cuda(nb::cast<int>(index))), 1);
  try {
    return array.attr("__dlpack__")("stream"_a = stream, "max_version"_a = nb::make_tuple(1, 0));
  } catch (const nb::python_error& error) {
    // The protocol's way to meet a library that knows no versions.
    if (!error.matches(PyExc_TypeError)) throw;
    return array.attr("__dlpack__")("stream"_a = stream);
  }
}

template <typename Array>
std::optional<Borrowed> loaned(nb::handle array) {
  Array loan;
  if (!nb::try_cast(exported_to_our_stream(array), loan, false) || !loan.is_valid())
    return std::nullopt;
  const nb::dlpack::dltensor view{const_cast<void*>(static_cast<const void*>(loan.data())),
                                  {loan.device_type(), loan.device_id()},
                                  static_cast<std::int32_t>(loan.ndim()),
                                  loan.dtype(),
                                  const_cast<std::int64_t*>(loan.shape_ptr()),
                                  const_cast<std::int64_t*>(loan.stride_ptr())};
  Borrowed result{tensor_of(view, !Array::ReadOnly, array), nb::ndarray<nb::ro>(loan)};
  if (result.tensor.device() == Device::cpu()) return result;
  // Nothing makes the producer wait for us, so the loan must last until our work has run.
  result.tensor = result.tensor.keeping_alive(std::make_shared<nb::ndarray<nb::ro>>(result.loan));
  return result;
}

}  // namespace

std::optional<Borrowed> borrow(nb::handle array, bool to_write) {
  refuse_masked_elements(array);
  if (std::optional<Borrowed> found = buffered(array)) return found;
  if (nb::isinstance<Tensor>(array)) return Borrowed{nb::cast<Tensor>(array)};
  refuse_lazy_negation(array);
  if (const Exchange* exchange = exchange_of(array)) return exchanged(*exchange, array);
  return to_write ? loaned<nb::ndarray<>>(array) : loaned<nb::ndarray<nb::ro>>(array);
}

Tensor share(nb::handle array) {
  if (nb::isinstance<Tensor>(array)) return nb::cast<Tensor>(array);
  refuse_lazy_negation(array);
  refuse_masked_elements(array);
  std::optional<Borrowed> found = loaned<nb::ndarray<>>(array);
  if (!found) found = loaned<nb::ndarray<nb::ro>>(array);
  if (found) return found->tensor.keeping_alive(std::make_shared<nb::ndarray<nb::ro>>(found->loan));
  if (nb::hasattr(array, "__dlpack__")) array.attr("__dlpack__")();  // Its own refusal says why.
  throw nb::type_error(nb::str("expected an array that supports DLPack, not {}")
                           .format(nb::inst_name(array))
                           .c_str());
}

template <typename Framework>
nb::object lend(const Tensor& tensor, bool to_write) {
  const nb::capsule owner(new Tensor(tensor),
                          [](void* kept) noexcept { delete static_cast<Tensor*>(kept); });
  const std::vector<std::size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const int device_type =
      tensor.device() == Device::cpu() ? nb::device::cpu::value : nb::device::cuda::value;
  const auto as = [&]<typename Array>(std::type_identity<Array>) {
    return nb::cast(Array(const_cast<void*>(tensor.data()), shape.size(), shape.data(), owner,
                          tensor.strides().data(), described(tensor.dtype()), device_type,
                          tensor.device().index()),
                    nb::rv_policy::reference);
  };
  if (!to_write || !tensor.is_writable())
    return as(std::type_identity<nb::ndarray<Framework, nb::ro>>());
  detail::expose(tensor);
  return as(std::type_identity<nb::ndarray<Framework>>());
}

template nb::object lend<nb::numpy>(const Tensor&, bool);
template nb::object lend<nb::array_api>(const Tensor&, bool);

void mark_as_copy(nb::handle capsule) {
  struct Versioned {
    std::array<std::uint32_t, 2> version;
    std::array<void*, 2> context_and_deleter;
    std::uint64_t flags;
  };
  constexpr const char* label = "dltensor_versioned";
  constexpr std::uint64_t is_copied = 2;
  if (PyCapsule_IsValid(capsule.ptr(), label) != 0)
    static_cast<Versioned*>(PyCapsule_GetPointer(capsule.ptr(), label))->flags |= is_copied;
}

Stream::Stream(std::uintptr_t handle, Device device, bool is_ordered)
    : handle_(handle),
      device_(device),
      scope_(std::bit_cast<void*>(handle), device,
             is_ordered ? StreamScope::Ordering::with_enclosing : StreamScope::Ordering::none),
      outer_(std::exchange(innermost, this)) {}

std::uintptr_t Stream::current(Device device) {
  const Stream* stream = innermost;
  while (stream != nullptr && stream->device_ != device) stream = stream->outer_;
  return stream == nullptr ? 0 : stream->handle_;
}

}  // namespace fusewright::python
