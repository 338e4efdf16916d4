#include "runtime/cpu/eigen/matrices.h"

// Results must not depend on the number of threads.
#define EIGEN_DONT_PARALLELIZE
#include <Eigen/Cholesky>
#include <Eigen/LU>
#include <atomic>

#include "process/float_mode.h"
#include "process/threads.h"

namespace fusewright::detail {
namespace {

/// Eigen is column-major, so each of its matrices is the transpose of ours.
template <typename T>
class EigenCall final : public LoadedKernel {
 public:
  explicit EigenCall(LibraryCall call) : call_(std::move(call)), side_(call_.side().value()) {}

  void launch(const BoundLaunch& launch, void* const* buffers) const override {
    const std::int64_t count = call_.matrix_count().value();
    std::atomic<std::int64_t> next = 0;
    run_on_threads(count > 1 ? launch.threads : 1, [&](int /*thread*/) {
      const DefaultFloatMode mode;
      for (std::int64_t position = next++; position < count; position = next++)
        compute(buffers, position);
    });
  }

 private:
  using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>;
  using View = Eigen::Ref<Matrix>;

  View view(void* const* buffers, std::size_t array, std::int64_t position) const {
    const Strided& stack = call_.arrays[array];
    const std::int64_t rows = stack.shape.end()[-2].value();
    const std::int64_t columns = stack.shape.back().value();
    Eigen::Map<Matrix> mapped(
        static_cast<T*>(buffers[array]) + stack.offset.value() + position * rows * columns, columns,
        rows);
    return mapped;
  }

  void compute(void* const* buffers, std::int64_t position) const {
    const std::size_t last = call_.arrays.size() - 1;
    View result = view(buffers, last, position);
    View given = result.leftCols(side_);
    given = view(buffers, last - 1, position);
    if (call_.op == Op::lu) {
      const Eigen::PartialPivLU<View> factors(given);
      const auto& order = factors.permutationP();
      for (std::int64_t i = 0; i < side_; ++i)
        result(order.indices()[i], side_) = static_cast<T>(i);
      result.col(side_ + 1).setOnes();
      result(0, side_ + 1) = static_cast<T>(order.determinant());
    } else if (call_.op == Op::cholesky) {
      const bool is_definite = Eigen::LLT<View, Eigen::Lower>(given).info() == Eigen::Success;
      for (std::int64_t k = 0; k < side_; ++k) {
        const T root = is_definite ? given(k, k) : 0;
        for (std::int64_t i = k; i < side_; ++i) given(k, i) = given(i, k) * root;
      }
    } else if (const View triangle = view(buffers, 0, position); call_.is_upper) {
      triangle.template triangularView<Eigen::Lower>().template solveInPlace<Eigen::OnTheRight>(
          given);
    } else {
      triangle.template triangularView<Eigen::Upper>().template solveInPlace<Eigen::OnTheRight>(
          given);
    }
  }

  LibraryCall call_;
  std::int64_t side_;
};

}  // namespace

std::shared_ptr<const LoadedKernel> prepare_with_eigen(const LibraryCall& call) {
  if (call.dtype == f64) return std::make_shared<EigenCall<double>>(call);
  return std::make_shared<EigenCall<float>>(call);
}

}  // namespace fusewright::detail
