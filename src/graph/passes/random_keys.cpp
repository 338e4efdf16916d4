#include "graph/passes/random_keys.h"

#include <fusewright/ops.h>

#include <utility>

#include "graph/passes/instantiate.h"

namespace fusewright::detail {
namespace {

thread_local KeyScope* innermost_key_scope = nullptr;

}  // namespace

KeyScope::KeyScope(std::vector<Value> repeated)
    : repeated_(std::move(repeated)), outer_(std::exchange(innermost_key_scope, this)) {}

KeyScope::~KeyScope() { innermost_key_scope = outer_; }

Value KeyScope::draw() {
  KeyScope* giver = innermost_key_scope;
  while (giver != nullptr && giver->drawn_.size() >= giver->repeated_.size()) giver = giver->outer_;
  Value key = giver != nullptr ? giver->repeated_[giver->drawn_.size()]
                               : Node::make({.op = Op::key, .dtype = i64});
  // A repeated key is not new to the scopes beyond its giver.
  const KeyScope* end = giver != nullptr ? giver->outer_ : nullptr;
  for (KeyScope* scope = innermost_key_scope; scope != end; scope = scope->outer_)
    scope->drawn_.push_back(key);
  return key;
}

Trace with_key_input(const Trace& trace) {
  const Value input = make_input("key", i64, {}, true);
  // `instantiate` replaces whichever nodes are listed as inputs.
  Trace open = trace;
  std::vector<Value> replacements = trace.inputs;
  for (const Value& value : topological_order(trace.outputs, all_operands)) {
    if (Node::of(value).op != Op::key) continue;
    replacements.push_back(random_bits(input, open.inputs.size() - trace.inputs.size()));
    open.inputs.push_back(value);
  }
  if (replacements.size() == trace.inputs.size()) return trace;
  Trace keyed{trace.inputs, instantiate(open, replacements, {}), trace.output_names};
  keyed.inputs.push_back(input);
  return keyed;
}

}  // namespace fusewright::detail
