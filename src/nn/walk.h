#pragma once

#include <fusewright/module.h>

namespace fusewright::detail {

/// Every member at any depth, modules too, under its whole path. Throws for a name that is used
/// twice.
Members all_members(const Members& members);
/// Those of them that are variables.
Members all_variables(const Members& members);

}  // namespace fusewright::detail
