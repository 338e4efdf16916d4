#pragma once

// The numbers of cublas_api.h and library_types.h.

#include <fusewright/dtype.h>

namespace fusewright::detail::cuda {

inline int data_type_of(DType dtype) {
  if (is_half(dtype)) return dtype == f16 ? 2 : 14;
  return dtype == f32 ? 0 : 1;
}

inline int compute_type_of(DType dtype, bool allows_tf32) {
  constexpr int compute_f32 = 68;
  constexpr int compute_f64 = 70;
  constexpr int compute_tf32 = 77;
  if (dtype == f64) return compute_f64;
  return dtype == f32 && allows_tf32 ? compute_tf32 : compute_f32;
}

}  // namespace fusewright::detail::cuda
