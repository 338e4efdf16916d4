#include <algorithm>
#include <utility>

#include "process/fail.h"
#include "runtime/cuda/cublas/calls.h"
#include "runtime/cuda/cublas/library.h"
#include "runtime/cuda/cublas/types.h"

namespace fusewright::detail::cuda {
namespace {

// From cublas_api.h.
constexpr int default_algorithm = -1;

class MatmulCall final : public LoadedKernel {
 public:
  MatmulCall(const Gpu& gpu, const LibraryCall& call, bool allows_tf32)
      : gpu_(gpu),
        dtype_(call.dtype),
        operand_dtype_(call.operand_dtype),
        compute_type_(compute_type_of(call.operand_dtype, allows_tf32)),
        accumulates_(call.accumulates),
        gemm_(call) {
    for (const Dim& size : {gemm_.rows, gemm_.columns, gemm_.depth, gemm_.operands[0].leading,
                            gemm_.operands[1].leading, gemm_.leading, gemm_.batch.back().count}) {
      if (!std::in_range<int>(size.value()))
        fail("{}: a size of {} is too large for cuBLAS", call.str(), size.str());
    }
  }

  void launch(const BoundLaunch& /*launch*/, void* const* buffers) const override {
    constexpr std::array<float, 2> narrow_scales{1, 0};
    constexpr std::array<double, 2> wide_scales{1, 0};
    const auto scale = [&](int i) {
      return dtype_ == f64 ? static_cast<const void*>(&wide_scales[i]) : &narrow_scales[i];
    };
    const auto as_int = [](const Dim& size) { return static_cast<int>(size.value()); };
    const auto& [a, b] = gemm_.operands;
    const auto& [count, strides] = gemm_.batch.back();
    const int type = data_type_of(operand_dtype_);
    Cublas& api = cublas();
    const Gpu::Current current(gpu_);
    api.require(gpu_, "matmul");
    if (gemm_.depth == 0) {
      // The operands are then null pointers, which cuBLAS does not promise to take.
      return accumulates_ ? void() : clear(static_cast<std::byte*>(buffers[2]));
    }
    const std::scoped_lock lock(api.mutex);
    const Handle handle = api.handle_for(gpu_);
    for (std::int64_t first = 0; first < gemm_.batch_size(); first += count.value()) {
      const std::array offsets = gemm_.offsets_of(first);
      const auto matrix = [&](int array) {
        return static_cast<std::byte*>(buffers[array]) +
               offsets[array] * size_of(array == 2 ? dtype_ : operand_dtype_);
      };
      // cuBLAS is column-major, so it is asked for the transposed product.
      api.check(
          gpu_,
          api.multiply(handle, b.is_transposed ? 1 : 0, a.is_transposed ? 1 : 0,
                       as_int(gemm_.columns), as_int(gemm_.rows), as_int(gemm_.depth), scale(0),
                       matrix(1), type, as_int(b.leading), strides[1].value(), matrix(0), type,
                       as_int(a.leading), strides[0].value(), scale(accumulates_ ? 0 : 1),
                       matrix(2), data_type_of(dtype_), as_int(gemm_.leading), strides[2].value(),
                       as_int(count), compute_type_, default_algorithm),
          "matmul");
    }
  }

 private:
  void clear(std::byte* result) const {
    // Only a block of a region has gaps between its rows.
    const bool is_dense =
        gemm_.leading == gemm_.columns && gemm_.batch.size() == 1 &&
        (gemm_.batch_size() == 1 || gemm_.batch[0].strides[2] == gemm_.rows * gemm_.columns);
    const std::int64_t rows = gemm_.batch_size() * gemm_.rows.value();
    const std::int64_t together = is_dense ? rows : 1;
    for (std::int64_t row = 0; row < rows; row += together) {
      const std::int64_t offset = gemm_.offsets_of(row / gemm_.rows.value())[2] +
                                  row % gemm_.rows.value() * gemm_.leading.value();
      gpu_.check(driver().fill(on_device(result + offset * size_of(dtype_)), 0,
                               together * gemm_.columns.value() * size_of(dtype_), gpu_.stream()),
                 "matmul");
    }
  }

  const Gpu& gpu_;
  DType dtype_;
  DType operand_dtype_;
  int compute_type_;
  bool accumulates_;
  Gemm gemm_;
};

}  // namespace

std::shared_ptr<const LoadedKernel> prepare_matmul(const Gpu& gpu, const LibraryCall& call,
                                                   bool allows_tf32) {
  cublas().require(gpu, "matmul");
  return std::make_shared<MatmulCall>(gpu, call, allows_tf32);
}

}  // namespace fusewright::detail::cuda
