// Loops, branches and updates, on plain lists of values.

#include <nanobind/stl/variant.h>

#include "bindings.h"

namespace fusewright::python {
namespace {

using detail::NamedValues;
using Nodes = std::vector<Value>;
using Names = std::vector<std::string>;
using Bound = std::optional<Dim>;

/// A position, computed positions, a slice, or else True for an ellipsis and False for a new axis.
using Item = std::variant<bool, Dim, Value, std::tuple<Bound, Bound, std::int64_t>>;

Subscript to_subscript(const Item& item) {
  if (const auto* position = std::get_if<Dim>(&item)) return *position;
  if (const auto* positions = std::get_if<Value>(&item)) return *positions;
  if (const auto* is_ellipsis = std::get_if<bool>(&item))
    return *is_ellipsis ? Subscript(ellipsis) : Subscript(newaxis);
  return std::make_from_tuple<Slice>(std::get<3>(item));
}

/// The nodes that are made meanwhile, and that have no line of their own, get this one.
template <typename Make>
auto at_line(const std::string& label, const Make& make) {
  decltype(make()) result;
  detail::with_label(label, [&] { result = make(); });
  return result;
}

}  // namespace

void bind_loops(nb::module_& module) {
  using Pair = std::pair<Nodes, Nodes>;
  using Branch = std::function<std::pair<Nodes, Names>()>;
  nb::class_<NamedValues>(module, "NamedNodes").def(nb::init<Nodes, Names>());
  module.def(
      "scan",
      [](const std::function<Pair(const Nodes&, const Nodes&)>& step, const NamedValues& start,
         const NamedValues& arrays, const Bound& length, bool reverse, const std::string& label) {
        const auto flat = [&](const Nodes& state, const Nodes& items) {
          return std::make_from_tuple<detail::StepResults>(step(state, items));
        };
        const auto [state, stacked] =
            at_line(label, [&] { return detail::scan_over(flat, start, arrays, length, reverse); });
        return Pair(state, stacked);
      },
      "step"_a, "start"_a, "arrays"_a, "length"_a.none(), "reverse"_a, "label"_a);
  module.def(
      "fori_loop",
      [](const Value& lower, const Value& upper,
         const std::function<Nodes(const Value&, const Nodes&)>& step, const NamedValues& start,
         const Bound& max_steps, const std::string& label) {
        return at_line(label,
                       [&] { return detail::count_between(lower, upper, step, start, max_steps); });
      },
      "lower"_a, "upper"_a, "step"_a, "start"_a, "max_steps"_a.none(), "label"_a);
  module.def(
      "while_loop",
      [](const std::function<Value(const Nodes&)>& goes_on, const detail::ListFunction& step,
         const NamedValues& start, const Bound& max_steps, const std::string& label) {
        return at_line(label,
                       [&] { return detail::repeat_while(goes_on, step, start, max_steps); });
      },
      "goes_on"_a, "step"_a, "start"_a, "max_steps"_a.none(), "label"_a);
  module.def("cond", [](const Value& condition, const Branch& if_true, const Branch& if_false,
                        const std::string& label) {
    return at_line(label, [&] {
      return detail::choose_branch(
          condition, [&] { return std::make_from_tuple<NamedValues>(if_true()); },
          [&] { return std::make_from_tuple<NamedValues>(if_false()); });
    });
  });
  module.def("checkpoint", [](const std::function<Nodes()>& f, const std::string& label) {
    return at_line(label, [&] { return detail::without_saving(f); });
  });
  module.def("update", [](const Value& array, const std::vector<Item>& items, const Value& update,
                          bool adds, const std::string& label) {
    std::vector<Subscript> subscripts;
    std::ranges::transform(items, std::back_inserter(subscripts), to_subscript);
    const Selection selection(array, std::move(subscripts));
    return at_line(label, [&] { return adds ? selection.add(update) : selection.set(update); });
  });
}

}  // namespace fusewright::python
