// Calls whose derivatives users give.

#include <fusewright/detail/transforms.h>
#include <fusewright/ops.h>

#include <algorithm>

#include "graph/node.h"
#include "graph/operations/promotion.h"
#include "graph/passes/random_keys.h"
#include "graph/shape.h"
#include "process/fail.h"

namespace fusewright::detail {
namespace {

/// One traced call. The keys that it drew follow its arguments, so that `vmap` reaches them.
struct RuledCall {
  RuledCall(const ListFunction& f, const Values& given)
      : arguments(mapped(given, copy)), count(std::ssize(given)) {
    const KeyScope keys;
    outputs = f(arguments);
    arguments.insert(arguments.end(), keys.drawn().begin(), keys.drawn().end());
  }

  Values arguments;
  std::ptrdiff_t count;
  Values outputs;
};

/// A marker has one result, so several travel as one vector. Its slices simplify to them again.
class Bundle {
 public:
  explicit Bundle(const Values& outputs) {
    for (const Value& output : outputs) parts_.push_back({"", output.dtype(), output.shape()});
  }

  Value packed(const Values& outputs) const {
    if (parts_.size() == 1) return outputs.front();
    Values pieces;
    for (const Value& output : outputs) {
      if (is_floating(output.dtype()))
        pieces.push_back(flatten(convert_to(output, {output.dtype()})));
    }
    return pieces.empty() ? Value(0) : concat(pieces);
  }

  /// The parts that are not floating-point come from `others`.
  Values unpacked(const Value& bundle, Values others) const {
    if (parts_.size() == 1) return {bundle};
    Dim start = 0;
    for (std::size_t i = 0; i < parts_.size(); ++i) {
      if (!is_floating(parts_[i].dtype)) continue;
      const Dim stop = start + element_count(parts_[i].shape);
      others[i] =
          convert_to(reshape(slice(bundle, 0, start, stop), parts_[i].shape), {parts_[i].dtype});
      start = stop;
    }
    return others;
  }

  Values zeros() const {
    return mapped(parts_, [](const TensorSpec& part) { return full(part.shape, 0, part.dtype); });
  }

 private:
  std::vector<TensorSpec> parts_;
};

}  // namespace

Values call_with_vjp(const ListFunction& f, const Values& arguments, const Recorder& rule,
                     CustomVjpOptions options) {
  RuledCall call(f, arguments);
  if (options.elementwise && call.outputs.size() != 1)
    fail("custom_vjp: an elementwise function must have one result, not {}", call.outputs.size());
  for (const Value& argument : options.elementwise ? call.arguments : Values()) {
    const Value& output = call.outputs.front();
    if (broadcast_shapes(user_rule_name, std::vector{argument, output}) != output.shape())
      fail("custom_vjp: an elementwise function cannot make {} from {}", type_of(output),
           type_of(argument));
  }
  const Bundle bundle(call.outputs);
  const auto first_output = std::ssize(call.arguments);
  // The results that are not floating-point lie outside the bundle, and the rule may read them too.
  for (const Value& output : call.outputs.size() == 1 ? Values() : call.outputs) {
    if (!is_floating(output.dtype())) call.arguments.push_back(output);
  }
  const auto pull_back = [rule, bundle, first_output, count = call.count](
                             const Values& inputs, const Value& output, const Value& g) {
    Values others = bundle.zeros();
    for (auto next = inputs.begin() + first_output; Value & other : others) {
      if (!is_floating(other.dtype()) && next != inputs.end()) other = *next++;
    }
    const ListFunction backward = [&] {
      const KeyScope keys({inputs.begin() + count, inputs.begin() + first_output});
      return rule({inputs.begin(), inputs.begin() + count}, bundle.unpacked(output, others));
    }();
    Values found = backward(bundle.unpacked(g, bundle.zeros()));
    if (std::ssize(found) != count)
      fail("custom_vjp: the rule returned {} gradients for {} inputs", found.size(), count);
    found.resize(inputs.size());
    return found;
  };
  return bundle.unpacked(
      mark({.name = user_rule_name, .rule = pull_back, .elementwise = options.elementwise},
           call.arguments, bundle.packed(call.outputs)),
      call.outputs);
}

Values call_with_jvp(const ListFunction& f, const Values& arguments, const Linearisation& rule) {
  const RuledCall call(f, arguments);
  const Bundle bundle(call.outputs);
  const auto tangent = [rule, bundle, count = call.count](const Values& inputs,
                                                          const Values& tangents) {
    const KeyScope keys({inputs.begin() + count, inputs.end()});
    Values found = rule({inputs.begin(), inputs.begin() + count},
                        {tangents.begin(), tangents.begin() + count});
    const Values models = bundle.zeros();
    if (found.size() != models.size())
      fail("custom_jvp: the rule returned {} tangents for {} results", found.size(), models.size());
    for (std::size_t i = 0; i < found.size(); ++i) {
      if (!found[i].defined() || !is_floating(models[i].dtype())) found[i] = models[i];
      if (found[i].shape() != models[i].shape() && !Node::of(found[i]).weak)
        fail("custom_jvp: the rule returned {} for result {}, which is {}", type_of(found[i]), i,
             type_of(models[i]));
      found[i] = filled_as(models[i], models[i].shape(), found[i]);
    }
    return bundle.packed(found);
  };
  return bundle.unpacked(mark({.name = user_tangent_name, .tangent = tangent}, call.arguments,
                              bundle.packed(call.outputs)),
                         call.outputs);
}

Value call_with_rule(const FlatFunction<Value>& forward, Flat<Value> arguments, const VjpRule& rule,
                     CustomVjpOptions options) {
  if (!rule) fail("custom_vjp: the rule is empty");
  const auto record = [rule](const Values& inputs, const Values& outputs) -> ListFunction {
    return
        [=](const Values& cotangents) { return rule(inputs, outputs.front(), cotangents.front()); };
  };
  const auto flat = [&](const Values& leaves) {
    return forward({leaves, arguments.lengths}).leaves;
  };
  return call_with_vjp(flat, arguments.leaves, record, options).front();
}

}  // namespace fusewright::detail
