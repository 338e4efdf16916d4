// Derivatives and batching, on plain lists of values.

#include <nanobind/stl/function.h>

#include "bindings.h"

namespace fusewright::python {
namespace {

using detail::ListFunction;
using detail::MappedAxis;
using detail::Values;
using NamedAxes = std::vector<std::pair<std::optional<int>, std::string>>;

/// The library's own errors pass through Python as `Error`s again, so that it can handle them.
template <typename Result, typename... Args>
std::function<Result(Args...)> keeping_errors(std::function<Result(Args...)> rule) {
  return [rule = std::move(rule)](Args... arguments) {
    try {
      return rule(arguments...);
    } catch (const nb::python_error& error) {
      const nb::gil_scoped_acquire gil;
      if (!error.type().is(nb::module_::import_("fusewright._core").attr("Error"))) throw;
      throw Error(nb::str(error.value()).c_str());
    }
  };
}

std::vector<MappedAxis> mapped_axes(const NamedAxes& axes) {
  std::vector<MappedAxis> list;
  list.reserve(axes.size());
  for (const auto& [axis, name] : axes) list.push_back({axis, name});
  return list;
}

}  // namespace

void bind_transforms(nb::module_& module) {
  module.def("gradients",
             nb::overload_cast<const Values&, const Values&, const Values&>(gradients));
  module.def("distinguish", detail::distinguish);
  module.def("push_forward", detail::push_forward);
  module.def("jacobians", detail::jacobians);
  module.def(
      "map_over",
      [](const ListFunction& f, const Values& arguments, const NamedAxes& in_axes,
         const std::function<NamedAxes()>& out_axes, const std::optional<Dim>& count) {
        return detail::map_over(
            f, arguments, mapped_axes(in_axes),
            [&](std::size_t /*count*/) { return mapped_axes(out_axes()); }, count);
      },
      "f"_a, "arguments"_a, "in_axes"_a, "out_axes"_a, "count"_a.none());
  module.def("call_with_vjp", [](const ListFunction& f, const Values& arguments,
                                 const detail::Recorder& rule, bool elementwise) {
    const auto record = [checked = keeping_errors(rule)](const Values& inputs,
                                                         const Values& outputs) {
      return keeping_errors(checked(inputs, outputs));
    };
    return detail::call_with_vjp(f, arguments, record, {.elementwise = elementwise});
  });
  module.def("call_with_jvp",
             [](const ListFunction& f, const Values& arguments, const detail::Linearisation& rule) {
               return detail::call_with_jvp(f, arguments, keeping_errors(rule));
             });
  module.def(
      "gradcheck",
      [](const std::function<Values(Values)>& f, const std::vector<Tensor>& arguments, double step,
         double absolute_tolerance, double relative_tolerance) {
        return gradcheck(f, arguments, {step, absolute_tolerance, relative_tolerance}).message;
      },
      WithoutGil());
}

}  // namespace fusewright::python
