#pragma once

#if __cplusplus < 202002L
#error "fusewright needs C++20; compile with -std=c++20"
#else

#include <fusewright/apply.h>
#include <fusewright/autodiff.h>
#include <fusewright/cancel.h>
#include <fusewright/device.h>
#include <fusewright/dim.h>
#include <fusewright/dtype.h>
#include <fusewright/error.h>
#include <fusewright/gradcheck.h>
#include <fusewright/info.h>
#include <fusewright/inspect.h>
#include <fusewright/jit.h>
#include <fusewright/linalg.h>
#include <fusewright/loops.h>
#include <fusewright/module.h>
#include <fusewright/nn.h>
#include <fusewright/npy.h>
#include <fusewright/ops.h>
#include <fusewright/optim.h>
#include <fusewright/options.h>
#include <fusewright/program.h>
#include <fusewright/random.h>
#include <fusewright/safetensors.h>
#include <fusewright/tensor.h>
#include <fusewright/transforms.h>
#include <fusewright/value.h>
#include <fusewright/variable.h>

#endif
