#include "runtime/variants.h"

#include <algorithm>

#include "graph/fail.h"
#include "graph/float_mode.h"
#include "graph/random_keys.h"
#include "runtime/environment.h"

namespace fusewright::detail {
namespace {

/// After this many layouts of the same sizes, strides get names too.
constexpr std::size_t concrete_layouts = 4;

/// Names each size that some earlier pattern has otherwise. Equal sizes share a name, and 0 and 1
/// get none, since they change what a trace means.
std::vector<Shape> with_changes_named(const Pattern& now,
                                      const std::vector<const Pattern*>& earlier,
                                      const std::set<std::int64_t>& pinned, SizeBindings& sizes) {
  std::map<std::int64_t, Dim> names;
  std::vector<Shape> shapes;
  for (std::size_t leaf = 0; leaf < now.leaves.size(); ++leaf) {
    Shape& shape = shapes.emplace_back(now.leaves[leaf].shape);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const std::int64_t size = shape[axis].value();
      const auto differs = [&](const Pattern* other) {
        return other->leaves[leaf].shape[axis] != size;
      };
      if (size < 2 || pinned.contains(size) || std::ranges::none_of(earlier, differs)) continue;
      shape[axis] =
          names.emplace(size, Dim::named(fmt::format("_size{}", names.size()), size)).first->second;
      sizes[shape[axis].str()] = size;
    }
  }
  return shapes;
}

}  // namespace

Recording Variants::trace(const Pattern& pattern, const std::vector<std::string>& names) const {
  Flat<Value> inputs{{}, pattern.lengths};
  for (const Pattern::Leaf& leaf : pattern.leaves) {
    const std::size_t position = inputs.leaves.size();
    const bool is_named = position < names.size() && !names[position].empty();
    inputs.leaves.push_back(make_input(is_named ? names[position] : fmt::format("in{}", position),
                                       leaf.dtype, leaf.shape, leaf.is_number));
  }
  log_event(fmt::format("tracing a function of {} arguments", inputs.leaves.size()));
  const DefaultFloatMode mode;
  return record(traced_, inputs);
}

Variant Variants::make_variant(Recording recording, Pattern pattern) const {
  recording.trace = with_key_input(recording.trace);
  return {std::make_shared<Specialisation>(std::move(recording), std::move(pattern), options_)};
}

Variant Variants::specialise(const Arguments& arguments) const {
  const Pattern exact = Pattern::of(arguments);
  std::vector<const Pattern*> earlier;
  for (const Variant& variant : variants_) {
    if (variant.forward->pattern().is_kin(arguments))
      earlier.push_back(&variant.forward->pattern());
  }
  std::set<std::int64_t> pinned;
  while (true) {
    SizeBindings sizes;
    const std::vector<Shape> shapes = with_changes_named(exact, earlier, pinned, sizes);
    Pattern pattern = sizes.empty() && earlier.size() < concrete_layouts
                          ? exact
                          : exact.generalised(arguments, shapes);
    if (sizes.empty()) return make_variant(trace(pattern), pattern);
    std::optional<Recording> recording;
    std::set<std::string> used;
    try {
      const SizeWatch watch(sizes, true);
      recording = trace(pattern);
      pattern.conditions = watch.conditions();
      used = watch.pinned();
    } catch (const Error&) {
      // If the plain numbers fail too, their error is the one that helps.
      for (const auto& [name, size] : sizes) used.insert(name);
    }
    if (recording && used.empty()) return make_variant(std::move(*recording), std::move(pattern));
    for (const std::string& name : used) pinned.insert(sizes.at(name).value());
  }
}

std::pair<Variant, SizeBindings> Variants::find_or_add(const Arguments& arguments) {
  const std::scoped_lock lock(mutex_);
  for (const Variant& variant : variants_) {
    if (std::optional<SizeBindings> sizes = variant.forward->pattern().match(arguments))
      return {variant, std::move(*sizes)};
  }
  const Variant variant = specialise(arguments);
  std::optional<SizeBindings> sizes = variant.forward->pattern().match(arguments);
  if (!sizes) internal_error("arguments do not fit the trace that was made for them");
  const auto oldest = std::ranges::find(variants_, false, &Variant::is_declared);
  if (variants_.size() >= capacity && oldest != variants_.end()) variants_.erase(oldest);
  variants_.push_back(variant);
  return {variant, std::move(*sizes)};
}

void Variants::declare(const std::vector<ArgumentSpec>& specs, const Lengths& lengths,
                       Device device) {
  Pattern pattern{lengths, {}, device};
  std::vector<std::string> names;
  SizeBindings sizes;
  for (const auto& [spec, is_number] : specs) {
    check_shape("compile: " + spec.name, spec.shape);
    pattern.leaves.push_back({spec.dtype, is_number, spec.shape, {row_major_strides(spec.shape)}});
    names.push_back(spec.name);
    for (const Dim& size : spec.shape) {
      if (is_identifier(size.str())) sizes[size.str()] = size.example();
    }
  }
  for (const auto& [spec, is_number] : specs) {
    for (const Dim& size : substitute(spec.shape, sizes)) {
      if (!size.is_constant())
        fail("compile: no axis has just the size {}, so a call could not tell its value",
             size.names().front());
    }
  }
  Recording recording;
  {
    const SizeWatch watch(sizes, false);
    recording = trace(pattern, names);
    pattern.conditions = watch.conditions();
  }
  for (const Pattern& layout : {pattern, pattern.with_any_layout()}) {
    Variant variant = make_variant(recording, layout);
    variant.is_declared = true;
    variant.forward->compiled();
    const std::scoped_lock lock(mutex_);
    variants_.push_back(std::move(variant));
  }
}

Inspection Variants::inspect(const Arguments& arguments) const {
  const Pattern pattern = Pattern::of(arguments);
  return Specialisation(trace(pattern), pattern, options_).inspection();
}

}  // namespace fusewright::detail
