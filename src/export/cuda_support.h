#pragma once

// The fixed parts of a CUDA launcher, in C. `$` stands for the library's name.

namespace fusewright::detail {

inline constexpr const char* cuda_declarations = R"(struct CUmod_st;
struct CUfunc_st;
struct CUstream_st;
struct cublasContext;

/* Whether a call needs a cuBLAS handle. */
enum {{ $_uses_cublas = {} }};

/* A status may also be one of these plus a CUresult, or plus a cublasStatus_t. */
enum {{ $_driver_errors = 1000, $_cublas_errors = 3000 }};

/* The kernels and the weights, in one context. Any number of threads may share it. */
typedef struct $_module {{
  struct CUmod_st* code;
  struct CUfunc_st* functions[{}];
  unsigned long long constants;
}} $_module;

/* Loads them into the current context, and returns a status. `image` is what nvcc made of $.cu:
   a fatbin, a cubin, or PTX that ends with a zero byte. */
int $_load($_module* module, const void* image);
void $_unload($_module* module);
)";

/// After a failure, these do nothing more.
inline constexpr const char* cuda_support = R"(typedef struct {
  const $_module* module;
  CUstream stream;
  struct cublasContext* blas;
  int status;
} $_call;

static int $_status_of(CUresult result) { return result == CUDA_SUCCESS ? $_ok : $_driver_errors + (int)result; }

/* Each of the `count` arguments is one word. */
static void $_launch(int64_t context, int function, int64_t blocks, int threads, int count, int64_t* arguments) {
  $_call* call = ($_call*)context;
  void* addresses[count + 1];
  for (int i = 0; i < count; ++i) addresses[i] = &arguments[i];
  if (!call->status && blocks > INT32_MAX) call->status = $_bad_size;
  if (call->status) return;
  call->status = $_status_of(cuLaunchKernel(call->module->functions[function], (unsigned)blocks, 1, 1,
                                            (unsigned)threads, 1, 1, 0, call->stream, addresses, NULL));
}

static int64_t $_reciprocal(int64_t divisor) { return (int64_t)(UINT64_MAX / (uint64_t)(divisor > 1 ? divisor : 1)); }

static void $_copy(int64_t context, int64_t target, int64_t source, int64_t bytes) {
  $_call* call = ($_call*)context;
  if (!call->status && bytes > 0)
    call->status = $_status_of(cuMemcpyDtoDAsync((CUdeviceptr)target, (CUdeviceptr)source, (size_t)bytes, call->stream));
}

static void $_clear(int64_t context, int64_t target, int64_t bytes) {
  $_call* call = ($_call*)context;
  if (!call->status) call->status = $_status_of(cuMemsetD8Async((CUdeviceptr)target, 0, (size_t)bytes, call->stream));
}

static int64_t $_is_set(int64_t context, int64_t address, int64_t bytes) {
  $_call* call = ($_call*)context;
  int64_t value = 0;
  if (!call->status) call->status = $_status_of(cuMemcpyDtoHAsync(&value, (CUdeviceptr)address, (size_t)bytes, call->stream));
  if (!call->status) call->status = $_status_of(cuStreamSynchronize(call->stream));
  return !call->status && value != 0;
}

/* Sorts tiles, and then merges them in pairs. */
static void $_sort(int64_t context, int function, int tile, int64_t* buffers, int64_t rows, int64_t length, int64_t count) {
  int64_t tiles = (length + tile - 1) / tile, span = 1, from = buffers[2], to = buffers[3];
  while (span < length && span < tile) span *= 2;
  int64_t blocks = (rows * tiles * span + tile - 1) / tile;
  $_launch(context, function, blocks, tile, 7,
           (int64_t[]){buffers[0], tiles == 1 ? buffers[1] : from, rows, length, tiles == 1 ? count : length, tiles, span});
  for (int64_t run = tile; run < length; run *= 2) {
    int64_t is_last = 2 * run >= length, merged = to;
    $_launch(context, function + 1, blocks, tile, 7,
             (int64_t[]){buffers[0], from, is_last ? buffers[1] : to, length, is_last ? count : length, tiles, run});
    to = from;
    from = merged;
  }
}

)";

inline constexpr const char* cublas_support =
    R"(/* A matrix is its address, whether it is transposed, the step between its lines, the step between
   matrices, and its cudaDataType. cuBLAS is column-major, so it is asked for the transposed product. */
static void $_multiply(int64_t context, int64_t* a, int64_t* b, int64_t* c, int64_t rows, int64_t columns,
                       int64_t depth, int64_t count, int accumulates, int compute_type) {
  $_call* call = ($_call*)context;
  const float narrow[] = {1, (float)accumulates};
  const double wide[] = {1, (double)accumulates};
  const int is_wide = compute_type == CUBLAS_COMPUTE_64F;
  if (!call->status && (rows | columns | depth | count | a[2] | b[2] | c[2]) > INT32_MAX) call->status = $_bad_size;
  if (!call->status && !call->blas) call->status = $_bad_pointer;
  if (call->status) return;
  cublasStatus_t status = cublasSetStream(call->blas, call->stream);
  if (!status) status = cublasSetMathMode(call->blas, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
  if (!status)
    status = cublasGemmStridedBatchedEx(
        call->blas, (cublasOperation_t)b[1], (cublasOperation_t)a[1], (int)columns, (int)rows, (int)depth,
        is_wide ? (const void*)wide : narrow, (const void*)b[0], (cudaDataType)b[4], (int)b[2], b[3],
        (const void*)a[0], (cudaDataType)a[4], (int)a[2], a[3], is_wide ? (const void*)(wide + 1) : narrow + 1,
        (void*)c[0], (cudaDataType)c[4], (int)c[2], c[3], (int)count, (cublasComputeType_t)compute_type,
        CUBLAS_GEMM_DEFAULT);
  if (status) call->status = $_cublas_errors + (int)status;
}

)";

inline constexpr const char* cuda_entries = R"(const char* $_error(int status) {
  const char* message = "a call of cuBLAS failed";
  if (status < $_driver_errors) return (const char*)$_message(status);
  if (status < $_cublas_errors && cuGetErrorString((CUresult)(status - $_driver_errors), &message))
    return "a call of the CUDA driver failed";
  return message;
}

void $_unload($_module* module) {
  if (module->constants) cuMemFree(module->constants);
  if (module->code) cuModuleUnload(module->code);
  module->constants = 0;
  module->code = NULL;
}

int $_load($_module* module, const void* image) {
  if (!module || !image) return $_bad_pointer;
  module->constants = 0;
  module->code = NULL;
  CUresult result = cuModuleLoadData(&module->code, image);
  for (int i = 0; !result && $_function_names[i]; ++i)
    result = cuModuleGetFunction(&module->functions[i], module->code, $_function_names[i]);
  if (!result) result = cuMemAlloc(&module->constants, sizeof $_constants);
  if (!result) result = cuMemcpyHtoDAsync(module->constants, $_constants, sizeof $_constants, NULL);
  if (!result) result = cuStreamSynchronize(NULL);
  if (result) $_unload(module);
  return $_status_of(result);
}

)";

inline constexpr const char* cuda_state_entry = R"(
int $_init_state($_state* state, const $_module* module, CUstream stream) {
  if (!state || !module) return $_bad_pointer;
  return $_status_of(cuMemcpyDtoDAsync((CUdeviceptr)state, module->constants, sizeof($_state), stream));
}
)";

}  // namespace fusewright::detail
