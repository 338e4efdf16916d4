// A stand-in for cuBLAS, built against its real header. It refuses the arguments that cuBLAS does.

#include <cublas_v2.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "arithmetic.h"
#include "library.h"

// NOLINTBEGIN(readability-identifier-naming)
struct cublasContext {
  CUcontext context;
  CUstream stream = nullptr;
};

namespace {

CUcontext current_context() {
  CUcontext context = nullptr;
  cuCtxGetCurrent(&context);
  return context;
}

std::int64_t size_of(cudaDataType type) {
  if (type == CUDA_R_64F) return 8;
  return type == CUDA_R_32F ? 4 : 2;
}

/// A batch of column-major matrices.
struct Matrices {
  const void* first;
  cudaDataType type;
  bool is_transposed;
  int leading;
  long long stride;

  std::uint8_t* at(simulator::Memory& memory, int batch, std::int64_t row,
                   std::int64_t column) const {
    const std::int64_t element =
        batch * stride + (is_transposed ? column + row * leading : row + column * leading);
    return memory.bytes(reinterpret_cast<std::uint64_t>(first) + element * size_of(type),
                        size_of(type));
  }
  bool fits(int rows, int columns) const {
    return leading >= std::max(1, is_transposed ? columns : rows);
  }
  bool is_aligned() const { return reinterpret_cast<std::uint64_t>(first) % size_of(type) == 0; }
};

double read(const std::uint8_t* bytes, cudaDataType type) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, bytes, size_of(type));
  if (type == CUDA_R_16F) return simulator::from_half(bits);
  if (type == CUDA_R_64F) return std::bit_cast<double>(bits);
  return std::bit_cast<float>(static_cast<std::uint32_t>(type == CUDA_R_16BF ? bits << 16 : bits));
}

/// Keeps 10 bits of the fraction.
double as_tf32(double value) {
  const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(value));
  return std::isfinite(value) ? std::bit_cast<float>((bits + 0x1000) & ~0x1fffU) : value;
}

void write(std::uint8_t* bytes, cudaDataType type, double value) {
  std::uint64_t bits = std::bit_cast<std::uint32_t>(static_cast<float>(value));
  if (type == CUDA_R_16BF) bits = (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
  if (type == CUDA_R_16F) bits = simulator::to_half(static_cast<float>(value));
  if (type == CUDA_R_64F) bits = std::bit_cast<std::uint64_t>(value);
  std::memcpy(bytes, &bits, size_of(type));
}

/// One of the column-major matrices whose addresses a table on the device lists.
template <typename T>
class Listed {
 public:
  Listed(simulator::Memory& memory, const T* const* table, int batch, int leading)
      : memory_(memory), leading_(leading) {
    std::memcpy(&first_, memory.bytes(reinterpret_cast<std::uint64_t>(table + batch), 8), 8);
  }
  T& operator()(std::int64_t row, std::int64_t column) const {
    return *reinterpret_cast<T*>(
        memory_.bytes(first_ + (row + column * leading_) * sizeof(T), sizeof(T)));
  }

 private:
  simulator::Memory& memory_;
  std::uint64_t first_ = 0;
  int leading_;
};

cublasStatus_t queue(cublasHandle_t handle, const simulator::LibraryWork& work) {
  if (handle == nullptr) return CUBLAS_STATUS_NOT_INITIALIZED;
  return handle->context == current_context() &&
                 fusewright_simulator_queue(handle->stream, work) == CUDA_SUCCESS
             ? CUBLAS_STATUS_SUCCESS
             : CUBLAS_STATUS_EXECUTION_FAILED;
}

void write_int(simulator::Memory& memory, const int* address, int value) {
  std::memcpy(memory.bytes(reinterpret_cast<std::uint64_t>(address), sizeof(int)), &value,
              sizeof(int));
}

template <typename T>
cublasStatus_t factor(cublasHandle_t handle, int n, T* const* table, int leading, const int* pivots,
                      const int* info, int count) {
  if (n < 0 || count < 0 || leading < std::max(1, n) || info == nullptr)
    return CUBLAS_STATUS_INVALID_VALUE;
  return queue(handle, [=](simulator::Memory& memory) {
    for (std::int64_t batch = 0; batch < count; ++batch) {
      const Listed<T> a(memory, table, static_cast<int>(batch), leading);
      int first_zero = 0;
      for (int k = 0; k < n; ++k) {
        int pivot = k;
        for (int i = k; pivots != nullptr && i < n; ++i) {
          if (std::abs(a(i, k)) > std::abs(a(pivot, k))) pivot = i;
        }
        if (pivots != nullptr) write_int(memory, pivots + batch * n + k, pivot + 1);
        for (int j = 0; j < n; ++j) std::swap(a(k, j), a(pivot, j));
        if (a(k, k) == 0 && first_zero == 0) first_zero = k + 1;
        for (int i = k + 1; i < n; ++i) {
          if (a(k, k) != 0) a(i, k) /= a(k, k);
          for (int j = k + 1; j < n; ++j) a(i, j) -= a(i, k) * a(k, j);
        }
      }
      write_int(memory, info + batch, first_zero);
    }
  });
}

template <typename T>
cublasStatus_t substitute(cublasHandle_t handle, cublasSideMode_t side, cublasFillMode_t fill,
                          cublasOperation_t operation, cublasDiagType_t diagonal, int m, int n,
                          const T* alpha, const T* const* triangles, int triangle_leading,
                          T* const* table, int leading, int count) {
  if (side != CUBLAS_SIDE_RIGHT || operation != CUBLAS_OP_N || diagonal != CUBLAS_DIAG_NON_UNIT)
    return CUBLAS_STATUS_NOT_SUPPORTED;
  if (std::min({m, n, count}) < 0 || triangle_leading < std::max(1, n) || leading < std::max(1, m))
    return CUBLAS_STATUS_INVALID_VALUE;
  return queue(handle, [=, scale = *alpha](simulator::Memory& memory) {
    const auto column = [&](int step) {
      return fill == CUBLAS_FILL_MODE_UPPER ? step : n - 1 - step;
    };
    for (int batch = 0; batch < count; ++batch) {
      const Listed<T> a(memory, triangles, batch, triangle_leading);
      const Listed<T> b(memory, table, batch, leading);
      for (int step = 0; step < n; ++step) {
        const int j = column(step);
        for (int i = 0; i < m; ++i) {
          T rest = scale * b(i, j);
          for (int known = 0; known < step; ++known)
            rest -= b(i, column(known)) * a(column(known), j);
          b(i, j) = rest / a(j, j);
        }
      }
    }
  });
}

}  // namespace

extern "C" {

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  if (fusewright_simulator_queue(nullptr, [](simulator::Memory& /*memory*/) {}) != CUDA_SUCCESS)
    return CUBLAS_STATUS_NOT_INITIALIZED;
  *handle = new cublasContext{current_context()};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId) {
  if (handle == nullptr) return CUBLAS_STATUS_NOT_INITIALIZED;
  handle->stream = streamId;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  if (handle == nullptr) return CUBLAS_STATUS_NOT_INITIALIZED;
  return (mode & ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) == CUBLAS_DEFAULT_MATH
             ? CUBLAS_STATUS_SUCCESS
             : CUBLAS_STATUS_INVALID_VALUE;
}

const char* cublasGetStatusName(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_INVALID_VALUE) return "CUBLAS_STATUS_INVALID_VALUE";
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return "CUBLAS_STATUS_NOT_SUPPORTED";
  return status == CUBLAS_STATUS_NOT_INITIALIZED ? "CUBLAS_STATUS_NOT_INITIALIZED"
                                                 : "CUBLAS_STATUS_EXECUTION_FAILED";
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t transa,
                                          cublasOperation_t transb, int m, int n, int k,
                                          const void* alpha, const void* A, cudaDataType Atype,
                                          int lda, long long strideA, const void* B,
                                          cudaDataType Btype, int ldb, long long strideB,
                                          const void* beta, void* C, cudaDataType Ctype, int ldc,
                                          long long strideC, int batchCount,
                                          cublasComputeType_t computeType, cublasGemmAlgo_t algo) {
  const Matrices a{A, Atype, transa != CUBLAS_OP_N, lda, strideA};
  const Matrices b{B, Btype, transb != CUBLAS_OP_N, ldb, strideB};
  const Matrices c{C, Ctype, false, ldc, strideC};
  if (std::min({m, n, k, batchCount}) < 0 || std::max(transa, transb) > CUBLAS_OP_C ||
      !a.fits(m, k) || !b.fits(k, n) || !c.fits(m, n) || alpha == nullptr || beta == nullptr ||
      A == nullptr || B == nullptr || algo != CUBLAS_GEMM_DEFAULT)
    return CUBLAS_STATUS_INVALID_VALUE;
  const bool is_wide = Atype == CUDA_R_64F;
  const bool is_known =
      is_wide || Atype == CUDA_R_32F || Atype == CUDA_R_16F || Atype == CUDA_R_16BF;
  const bool widens = size_of(Atype) == 2 && Ctype == CUDA_R_32F;
  const bool is_tf32 = Atype == CUDA_R_32F && computeType == CUBLAS_COMPUTE_32F_FAST_TF32;
  if (!is_known || Btype != Atype || (Ctype != Atype && !widens) ||
      (!is_tf32 && computeType != (is_wide ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F)) ||
      !a.is_aligned() || !b.is_aligned() || !c.is_aligned())
    return CUBLAS_STATUS_NOT_SUPPORTED;
  const auto scalar = [&](const void* value) {
    return read(static_cast<const std::uint8_t*>(value), is_wide ? CUDA_R_64F : CUDA_R_32F);
  };
  const auto multiply = [=, scale = scalar(alpha), keep = scalar(beta)](simulator::Memory& memory) {
    for (std::int64_t i = 0; i < std::int64_t{batchCount} * m * n; ++i) {
      const int batch = static_cast<int>(i / m / n);
      double total = 0;
      for (int step = 0; step < k; ++step) {
        const double left = read(a.at(memory, batch, i % m, step), Atype);
        const double right = read(b.at(memory, batch, step, i / m % n), Btype);
        total += is_tf32 ? as_tf32(left) * as_tf32(right) : left * right;
        if (!is_wide) total = static_cast<float>(total);
      }
      std::uint8_t* result = c.at(memory, batch, i % m, i / m % n);
      write(result, Ctype, scale * total + (keep == 0 ? 0 : keep * read(result, Ctype)));
    }
  };
  return queue(handle, multiply);
}

cublasStatus_t cublasSgetrfBatched(cublasHandle_t handle, int n, float* const A[], int lda, int* P,
                                   int* info, int batchSize) {
  return factor(handle, n, A, lda, P, info, batchSize);
}

cublasStatus_t cublasStrsmBatched(cublasHandle_t handle, cublasSideMode_t side,
                                  cublasFillMode_t uplo, cublasOperation_t trans,
                                  cublasDiagType_t diag, int m, int n, const float* alpha,
                                  const float* const A[], int lda, float* const B[], int ldb,
                                  int batchCount) {
  return substitute(handle, side, uplo, trans, diag, m, n, alpha, A, lda, B, ldb, batchCount);
}

cublasStatus_t cublasDgetrfBatched(cublasHandle_t handle, int n, double* const A[], int lda, int* P,
                                   int* info, int batchSize) {
  return factor(handle, n, A, lda, P, info, batchSize);
}

cublasStatus_t cublasDtrsmBatched(cublasHandle_t handle, cublasSideMode_t side,
                                  cublasFillMode_t uplo, cublasOperation_t trans,
                                  cublasDiagType_t diag, int m, int n, const double* alpha,
                                  const double* const A[], int lda, double* const B[], int ldb,
                                  int batchCount) {
  return substitute(handle, side, uplo, trans, diag, m, n, alpha, A, lda, B, ldb, batchCount);
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
