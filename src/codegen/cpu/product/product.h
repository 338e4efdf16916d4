#pragma once

#include "codegen/cpu/blocks.h"

namespace fusewright::detail::cpu {

/// Emits the work on some columns of one finished row, which is numbered across the whole batch.
/// `elements` is where column 0 would lie.
using Epilogue = std::function<void(const Vec& row, const Range& columns, const Place& elements)>;

/// A task is one tile's rows of one block of columns. `epilogue` may be empty.
void emit_product(Builder& builder, const Product& product, const BlockEmitter& arguments,
                  const Range& tasks, const Epilogue& epilogue);

}  // namespace fusewright::detail::cpu
