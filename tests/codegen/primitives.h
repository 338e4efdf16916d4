#pragma once

#include "graph/primitives.h"
#include "support/engines.h"

namespace fusewright::tests {

struct Named {
  std::string name;
  Value value;
};

/// Every elementwise primitive that `a`'s dtype has, and a cast to every dtype.
inline std::vector<Named> every_primitive(const Value& a, const Value& b, bool exact) {
  std::vector<Named> results;
  for (int op = 0; op < detail::op_count; ++op) {
    const detail::Primitive& info = detail::primitive(static_cast<detail::Op>(op));
    const bool is_exact = info.exact || (info.op == detail::Op::pow && is_integer(a.dtype()));
    if (info.kind != detail::Kind::elementwise || info.op == detail::Op::cast ||
        info.op == detail::Op::wrap_index || is_exact != exact)
      continue;
    const bool is_defined =
        (info.op != detail::Op::random_bits || is_integer(a.dtype())) &&
        (info.domain != detail::Domain::numeric || a.dtype() != bool_) &&
        (info.domain != detail::Domain::integer_or_bool || !is_floating(a.dtype()));
    std::vector<Value> operands{a, b, a};
    operands.resize(info.arity);
    if (is_defined)
      results.push_back({std::string(info.name), fusewright::apply(info.operation, operands)});
  }
  for (const DType dtype : all_dtypes) {
    if (exact) results.push_back({"cast to " + std::string(name_of(dtype)), cast(a, dtype)});
  }
  return results;
}

}  // namespace fusewright::tests
