#pragma once

// How the stand-in for cuBLAS reaches the simulated device.

#include <cuda.h>

#include <functional>

#include "memory.h"

namespace simulator {
using LibraryWork = std::function<void(Memory&)>;
}

/// Needs a current context, as a launch does.
extern "C" CUresult fusewright_simulator_queue(CUstream stream, const simulator::LibraryWork& work);
