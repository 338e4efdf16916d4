// Compiled functions, on flat lists of arrays and numbers.

#include <fusewright/detail/interop.h>
#include <fusewright/detail/watching.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/tuple.h>

#include <bit>

#include "dlpack.h"

namespace fusewright::python {
namespace {

using detail::Flat;
using Objects = nb::typed<nb::tuple, nb::object, nb::ellipsis>;
/// A list, with the number that Python gave to its arrangement.
template <typename Leaf>
using Arranged = std::pair<std::int64_t, std::vector<Leaf>>;
/// It is given the arrangement, the trace's inputs, and the arguments that they stand for.
using Tracer = nb::typed<nb::callable, Arranged<Value>(std::int64_t, std::vector<Value>, Objects)>;

/// An `Error`, so that the library tries again with plain numbers in place of named sizes.
struct TracingFailed : Error {
  explicit TracingFailed(nb::python_error cause)
      : Error("the traced function raised an exception"), cause(std::move(cause)) {}

  nb::python_error cause;
};

/// Each call brings its tracer, since Python could not collect a cycle that ran through C++.
struct Caller {
  nb::handle tracer;
  nb::handle leaves;
};
thread_local Caller current_caller;

Flat<Value> trace_in_python(const Flat<Value>& inputs) {
  const nb::gil_scoped_acquire gil;
  try {
    auto [arrangement, outputs] = nb::cast<Arranged<Value>>(
        current_caller.tracer(inputs.lengths.front(), inputs.leaves, current_caller.leaves));
    return {std::move(outputs), {arrangement}};
  } catch (nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    throw TracingFailed(std::move(error));
  }
}

std::optional<detail::Argument> number_in(nb::handle leaf) {
  if (PyFloat_Check(leaf.ptr()) != 0) return PyFloat_AsDouble(leaf.ptr());
  if (PyLong_CheckExact(leaf.ptr()) == 0) return std::nullopt;
  const std::int64_t integer = PyLong_AsLongLong(leaf.ptr());
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return integer;
}

class Call {
 public:
  Call(nb::handle tracer, std::int64_t arrangement, const Objects& leaves)
      : caller_{tracer, leaves} {
    arguments.lengths.push_back(arrangement);
    arguments.leaves.reserve(leaves.size());
    borrowed_.reserve(leaves.size());
    for (const nb::handle leaf : leaves) {
      if (const std::optional<detail::Argument> number = number_in(leaf)) {
        arguments.leaves.push_back(*number);
        continue;
      }
      std::optional<Borrowed> array = borrow(leaf);
      borrowed_.push_back(array ? std::move(*array) : Borrowed{share(leaf)});
      arguments.leaves.emplace_back(borrowed_.back().tensor);
    }
  }

  template <typename Work>
  auto run(Work work) const {
    const Caller outer = std::exchange(current_caller, caller_);
    const auto restore = [&](const Call* /*self*/) { current_caller = outer; };
    const std::unique_ptr<const Call, decltype(restore)> guard(this, restore);
    try {
      const GilRelease release;
      return work(arguments);
    } catch (TracingFailed& failure) {
      throw std::move(failure.cause);
    }
  }

  detail::Arguments arguments;

 private:
  Caller caller_;
  std::vector<Borrowed> borrowed_;
};

struct Compiled {
  detail::Compiled function;
  /// For each output of `into`, the order of axes in which the traced function returns it. An empty
  /// one is the output's own.
  std::vector<std::vector<int>> output_orders;
};

Tensor transposed(const Tensor& tensor, const std::vector<int>& order) {
  Sizes shape;
  Sizes strides;
  for (const int axis : order) {
    shape.push_back(tensor.shape().at(axis));
    strides.push_back(tensor.strides().at(axis));
  }
  return detail::borrow_described(tensor.mutable_data(), true, tensor.dtype(), shape, strides,
                                  tensor.device());
}

void call_into(const Compiled& self, const Tracer& tracer, std::int64_t arrangement,
               const Objects& leaves, const nb::list& outputs) {
  std::vector<Borrowed> loans;
  std::vector<Tensor> targets;
  targets.reserve(outputs.size());
  for (const nb::handle output : outputs) {
    const std::size_t i = targets.size();
    Borrowed target = borrow_output(output, i);
    if (target.loan.is_valid() || target.hand_back.use_count() > 0) loans.push_back(target);
    const bool is_plain = i >= self.output_orders.size() || self.output_orders[i].empty();
    targets.push_back(is_plain ? std::move(target.tensor)
                               : transposed(target.tensor, self.output_orders[i]));
  }
  Call(tracer, arrangement, leaves).run([&](const auto& arguments) {
    self.function.call_into(targets, arguments);
  });
}

/// Runs on another library's stream, and with its memory. `allocate` returns an address.
void call_as_guest(const Compiled& self, const Tracer& tracer, std::int64_t arrangement,
                   const Objects& leaves, const nb::list& outputs, int gpu, std::uintptr_t stream,
                   const nb::typed<nb::callable, std::uintptr_t(std::int64_t)>& allocate) {
  const Stream scope(stream, Device::cuda(gpu), false);
  const detail::TemporaryMemory temporaries([&](std::int64_t bytes) {
    const nb::gil_scoped_acquire gil;
    return std::bit_cast<void*>(nb::cast<std::uintptr_t>(allocate(bytes)));
  });
  call_into(self, tracer, arrangement, leaves, outputs);
}

void watch_steps(const nb::typed<nb::callable, void(std::string)>& begin,
                 const nb::typed<nb::callable, void()>& work) {
  const detail::StepWatcher watcher([&](const std::string& name) {
    const nb::gil_scoped_acquire gil;
    begin(name);
  });
  work();
}

void bind_options(nb::module_& module) {
  nb::class_<JitOptions>(module, "Options")
      .def(nb::init<bool, int, std::string, bool, bool, bool, bool, DType>())
      .def("__reduce__",
           [](const JitOptions& self) {
             return nb::make_tuple(
                 nb::type<JitOptions>(),
                 nb::make_tuple(self.fuse, self.threads, self.cpu, self.reference, self.stop_at_nan,
                                self.tf32, self.cuda_graph, self.default_float));
           })
      .def(
          "apply_to",
          [](const JitOptions& self, const nb::callable& inlined) {
            nb::object result;
            const auto call = [&](Flat<Value> none) {
              result = inlined();
              return none;
            };
            detail::Compiled(call, self).inline_call({});
            return result;
          },
          "Calls a function inside a trace, under the options that change what it means.");
  nb::enum_<Emit>(module, "Emit")
      .value("graph", Emit::graph)
      .value("dot", Emit::dot)
      .value("kernel", Emit::kernel)
      .value("cuda", Emit::cuda)
      .value("ptx", Emit::ptx)
      .value("llvm", Emit::llvm)
      .value("asm", Emit::assembly);

  using Kernel = Explanation::Kernel;
  nb::class_<Kernel>(module, "Kernel", "One fused kernel.")
      .def_ro("name", &Kernel::name)
      .def_ro("ops", &Kernel::ops)
      .def_ro("labels", &Kernel::labels)
      .def_ro("bytes_read", &Kernel::bytes_read)
      .def_ro("bytes_written", &Kernel::bytes_written)
      .def("__repr__", [](const Kernel& self) { return "<Kernel " + self.name + ">"; });
  using Region = Explanation::Region;
  nb::class_<Region>(module, "Region", "Work that runs on one block of rows at a time.")
      .def_ro("block_rows", &Region::block_rows)
      .def_ro("parallel", &Region::parallel)
      .def_ro("skips_columns", &Region::skips_columns)
      .def_ro("kernels", &Region::kernels);
  using Loop = Explanation::Loop;
  nb::class_<Loop>(module, "Loop", "A loop or a branch, and the form that it takes.")
      .def_ro("steps", &Loop::steps)
      .def_ro("in_kernel", &Loop::in_kernel)
      .def_ro("reason", &Loop::reason)
      .def_ro("kernels", &Loop::kernels);
  nb::class_<Explanation>(module, "Explanation",
                          "What a function compiles to. Print it to read it all.")
      .def_prop_ro("kernels", [](const Explanation& self) { return self.kernels; })
      .def_prop_ro("regions", [](const Explanation& self) { return self.regions; })
      .def_prop_ro("loops", [](const Explanation& self) { return self.loops; })
      .def_ro("library_calls", &Explanation::library_calls)
      .def_ro("temporary_bytes", &Explanation::temporary_bytes)
      .def("json", &Explanation::json)
      .def("__repr__", &Explanation::str);
}

}  // namespace

void bind_functions(nb::module_& module) {
  bind_options(module);
  module.def("watch_steps", watch_steps);
  using Backward = fusewright::Backward<std::vector<Tensor>>;
  nb::class_<Backward>(module, "Backward").def("__call__", &Backward::operator(), WithoutGil());

  nb::class_<Compiled>(module, "Compiled")
      .def("__init__",
           [](Compiled* self, const JitOptions& options, std::vector<Shape> shapes,
              std::vector<std::vector<int>> output_orders) {
             new (self)
                 Compiled{{trace_in_python, options, std::move(shapes)}, std::move(output_orders)};
           })
      .def("call",
           [](const Compiled& self, const Tracer& tracer, std::int64_t arrangement,
              const Objects& leaves) {
             auto [tensors, lengths] =
                 Call(tracer, arrangement, leaves).run([&](const auto& arguments) {
                   return self.function.call(arguments);
                 });
             return Arranged<Tensor>(lengths.front(), std::move(tensors));
           })
      .def("call_into", call_into)
      .def("call_as_guest", call_as_guest)
      .def("vjp",
           [](const Compiled& self, const Tracer& tracer, std::int64_t arrangement,
              const Objects& leaves) {
             auto [results, backward] =
                 Call(tracer, arrangement, leaves).run([&](const auto& arguments) {
                   return self.function.vjp(arguments);
                 });
             return std::tuple(results.lengths.front(), results.leaves,
                               Backward(std::move(backward)));
           })
      .def("explain",
           [](const Compiled& self, const Tracer& tracer, std::int64_t arrangement,
              const Objects& leaves) {
             return Call(tracer, arrangement, leaves).run([&](const auto& arguments) {
               return self.function.explain(arguments);
             });
           })
      .def("dump", [](const Compiled& self, const Tracer& tracer, std::int64_t arrangement,
                      const Objects& leaves, Emit emit, const std::string& arch) {
        return Call(tracer, arrangement, leaves).run([&](const auto& arguments) {
          return self.function.dump({emit, arch}, arguments);
        });
      });
}

}  // namespace fusewright::python
