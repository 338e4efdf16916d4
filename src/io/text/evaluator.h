#pragma once

#include <fusewright/apply.h>

#include <map>
#include <optional>
#include <set>

#include "graph/graph.h"
#include "io/retyping.h"
#include "io/text/syntax.h"

namespace fusewright::detail {

/// Thrown for a name whose own definition failed, and so has been reported already.
struct AlreadyReported {};

/// A number as Python reads it: an int64 or a double. Throws `Mistake`.
Attribute parse_number(const Expression& number);

struct Definition;

/// Turns the expressions of a graph file into values. Its functions throw `Mistake`.
class Evaluator {
 public:
  /// An undefined value stands for a name whose definition failed.
  std::map<std::string, Value, std::less<>> values;
  std::set<std::string, std::less<>> sizes;
  /// A null one stands for a definition that failed.
  std::map<std::string, std::shared_ptr<const Definition>, std::less<>> functions;
  /// Makes a value for a name that has none, if set.
  std::function<Value(const std::string&)> on_unknown_name;

  /// Applied to each dtype that the text names.
  Retyping retype;

  Value value(const Expression& expression);
  /// A list in brackets, or a call that returns several values.
  std::vector<Value> list(const Expression& expression);
  /// An integer, or a polynomial in named sizes. Nothing if it is anything else.
  std::optional<Dim> size(const Expression& expression) const;
  /// A `Mistake` for each call in `expression` to an operation that does not exist, and is not
  /// among `more_functions`.
  void find_unknown_operations(const Expression& expression,
                               const std::set<std::string, std::less<>>& more_functions,
                               std::vector<Mistake>& mistakes) const;

  /// The values of a list, of a call that returns several, or of anything else, all in one list.
  std::vector<Value> flat_values(const Expression& expression);
  /// For each parameter, the argument that a call gives it, or null.
  static std::vector<const Expression*> bound_arguments(const Expression& call,
                                                        const std::vector<std::string>& parameters);
  Attribute attribute(const Expression& expression) const;
  Dim required_size(const Expression& expression) const;
  std::optional<Dim> optional_size(const Expression& expression) const;

 private:
  /// Whether it calls a function of the file's own, a loop or a branch.
  bool calls_function(const Expression& call) const;
  bool is_list(const Expression& expression) const;
  bool has_rule(const Expression& call) const;
  Value call_with_rule(const Expression& expression);
  Value evaluate(const Expression& expression);
  Value name(const Expression& expression);
  Value prefix(const Expression& expression);
  Value chain(const Expression& expression);
  std::vector<Value> call(const Expression& expression);
  Value item_of_list(const std::vector<Value>& items, const Expression& expression) const;
  Value gradient(const Expression& expression);
  std::vector<Subscript> subscripts(std::span<const Expression> written);
  Value subscript(const Expression& expression);
  Value update(const Expression& expression);
};

}  // namespace fusewright::detail
