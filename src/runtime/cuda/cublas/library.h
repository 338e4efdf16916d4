#pragma once

#include <array>
#include <map>

#include "process/fork.h"
#include "runtime/cuda/gpu.h"

namespace fusewright::detail::cuda {

/// The functions of cuBLAS that are used.
class Cublas {
 public:
  Cublas();

  int (*multiply)(Handle, int, int, int, int, int, const void*, const void*, int, int, long long,
                  const void*, int, int, long long, const void*, void*, int, int, long long, int,
                  int, int) = nullptr;
  /// These two are for f32, and then for f64.
  std::array<int (*)(Handle, int, void*, int, void*, void*, int), 2> factor = {};
  std::array<
      int (*)(Handle, int, int, int, int, int, int, const void*, void*, int, void*, int, int), 2>
      substitute = {};
  /// Held from `handle_for` until the handle's work is queued.
  Mutex mutex;

  /// Throws if cuBLAS or the driver cannot be used.
  void require(const Gpu& gpu, std::string_view doing) const;
  void check(const Gpu& gpu, int status, std::string_view doing) const;
  /// It queues work on this thread's stream.
  Handle handle_for(const Gpu& gpu);

 private:
  int (*create_)(Handle*) = nullptr;
  int (*set_stream_)(Handle, Handle) = nullptr;
  int (*set_math_mode_)(Handle, int) = nullptr;
  const char* (*describe_)(int) = nullptr;
  std::string obstacle_;
  std::map<int, Handle> handles_;
};

/// Opens it on first use.
Cublas& cublas();

}  // namespace fusewright::detail::cuda
