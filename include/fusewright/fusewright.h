#pragma once

#include <fusewright/apply.h>
#include <fusewright/autodiff.h>
#include <fusewright/device.h>
#include <fusewright/dim.h>
#include <fusewright/dtype.h>
#include <fusewright/error.h>
#include <fusewright/gradcheck.h>
#include <fusewright/info.h>
#include <fusewright/inspect.h>
#include <fusewright/jit.h>
#include <fusewright/npy.h>
#include <fusewright/ops.h>
#include <fusewright/options.h>
#include <fusewright/program.h>
#include <fusewright/tensor.h>
#include <fusewright/value.h>
