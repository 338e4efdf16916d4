#pragma once

#include <fusewright/value.h>

#include <string_view>
#include <vector>

namespace fusewright::detail {

/// An array with a label for each axis.
struct Labelled {
  Value array;
  std::vector<int> labels;
};

/// Multiplies the terms along the labels that they share, and sums over those that `result` lacks.
/// All axes with one label have one size.
Value contracted(std::string_view operation, std::vector<Labelled> terms,
                 const std::vector<int>& result);

}  // namespace fusewright::detail
