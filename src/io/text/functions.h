#pragma once

// The functions that a graph file defines, and the loops and branches that take them.

#include "io/text/evaluator.h"

namespace fusewright::detail {

/// `names = expression`.
struct Assignment {
  std::vector<std::string> names;
  Expression expression;
  Label label;
};

/// A function as it is written.
struct FunctionText {
  struct Line {
    Assignment assignment = {};
    /// If set, the line defines this function instead.
    std::shared_ptr<const FunctionText> function = {};
  };

  std::string name;
  std::vector<std::string> parameters = {};
  std::vector<Line> lines = {};
  /// A list, with no names.
  Assignment returned = {};
};

/// Gives the names their values.
void carry_out(Evaluator& evaluator, const Assignment& assignment);

/// The function keeps what the names that it uses stand for now.
void define(Evaluator& evaluator, const std::shared_ptr<const FunctionText>& source);

bool is_control_flow(std::string_view name);

/// Of a function that has been defined, or one that `is_control_flow`.
std::vector<Value> call_function(Evaluator& evaluator, const Expression& call);

}  // namespace fusewright::detail
