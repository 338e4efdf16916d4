#include "graph/shape.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "graph/size_watch.h"
#include "process/fail.h"

namespace fusewright {

std::string type_string(DType dtype, const Shape& shape) {
  return std::string(name_of(dtype)) + detail::shape_string(shape);
}

namespace detail {

bool is_multiple_of(const Dim& dim, std::int64_t divisor) {
  return std::ranges::all_of(DimTerm::split(dim),
                             [&](const DimTerm& term) { return term.coefficient % divisor == 0; });
}

std::optional<Dim> exact_quotient(const Dim& dim, const Dim& divisor) {
  const auto leading_term = [](const Dim& polynomial) {
    return std::ranges::max(DimTerm::split(polynomial), {}, [](const DimTerm& term) {
      return std::pair(term.factors.size(), term.factors);
    });
  };
  if (DimTerm::split(divisor).empty()) return std::nullopt;
  const DimTerm by = leading_term(divisor);
  Dim quotient = 0;
  for (Dim rest = dim; !DimTerm::split(rest).empty(); rest = dim - quotient * divisor) {
    const DimTerm top = leading_term(rest);
    if (top.coefficient % by.coefficient != 0 || !std::ranges::includes(top.factors, by.factors))
      return std::nullopt;
    DimTerm term{{}, top.coefficient / by.coefficient};
    std::ranges::set_difference(top.factors, by.factors, std::back_inserter(term.factors));
    quotient = quotient + DimTerm::join({term});
  }
  return quotient;
}

std::optional<std::string> sole_name(const Dim& dim) {
  const std::vector<DimTerm> terms = DimTerm::split(dim);
  if (terms.size() != 1 || terms[0].coefficient != 1 || terms[0].factors.size() != 1) return {};
  return terms[0].factors[0].name;
}

bool is_never_negative(const Dim& dim) {
  if (dim.is_constant()) return dim.value() >= 0;
  return std::ranges::all_of(DimTerm::split(dim),
                             [](const DimTerm& term) { return term.coefficient > 0; });
}

DType index_dtype_for(const Dim& size) {
  return size.is_constant() && std::in_range<std::int32_t>(size.value()) ? i32 : i64;
}

std::int64_t magnitude(const Dim& size) {
  constexpr std::int64_t least_named = 256;
  const SizeWatch::Pause pause;
  return std::max(std::abs(size.example()), size.is_constant() ? 1 : least_named);
}

bool is_identifier(std::string_view name) {
  const auto is_letter = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
  };
  return !name.empty() && is_letter(name.front()) &&
         std::ranges::all_of(name, [&](char c) { return is_letter(c) || (c >= '0' && c <= '9'); });
}

std::vector<int> sequence(int count, int first) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

Dim element_count(const Shape& shape) {
  Dim count = 1;
  for (const Dim& dim : shape) count = count * dim;
  return count;
}

Shape row_major_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis > 1; --axis)
    strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
  return strides;
}

Shape squeezed(const Shape& shape) {
  Shape result = shape;
  std::erase(result, Dim(1));
  return result;
}

Shape without_axes(const Shape& shape, const std::vector<int>& axes) {
  Shape result;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (std::ranges::find(axes, axis) == axes.end()) result.push_back(shape[axis]);
  }
  return result;
}

Shape with_size(Shape shape, int axis, const Dim& size) {
  shape[axis] = size;
  return shape;
}

Shape substitute(const Shape& shape, const SizeBindings& bindings) {
  return mapped(shape, [&](const Dim& dim) { return dim.substitute(bindings); });
}

std::vector<std::int64_t> values_of(const Shape& shape) { return mapped(shape, &Dim::value); }

std::string shape_string(const Shape& shape) {
  std::string text = "[";
  for (const Dim& dim : shape) text += (text.size() > 1 ? ", " : "") + dim.str();
  return text + "]";
}

void check_shape(std::string_view context, const Shape& shape) {
  if (shape.size() > max_rank)
    fail("{}: {} axes are more than the limit of {}", context, shape.size(), max_rank);
  double elements = 1;
  for (const Dim& dim : shape) {
    SizeWatch::require({dim}, [&] {
      return fmt::format("{}: the shape {} has a negative size", context, shape_string(shape));
    });
    if (!dim.is_constant()) continue;

    elements *= static_cast<double>(std::max<std::int64_t>(dim.value(), 1));
  }
  if (elements > 0x1p48)
    fail("{}: the shape {} has more than 2^48 elements", context, shape_string(shape));
}

}  // namespace detail
}  // namespace fusewright
