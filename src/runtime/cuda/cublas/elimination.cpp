// Factors and substitutes with cuBLAS. It is column-major, so each of its matrices is the transpose
// of ours.

#include <mutex>
#include <utility>

#include "codegen/cuda/nvrtc.h"
#include "process/fail.h"
#include "runtime/cuda/cublas/calls.h"
#include "runtime/cuda/cublas/library.h"
#include "runtime/cuda/module.h"

namespace fusewright::detail::cuda {
namespace {

constexpr int helper_threads = 256;

/// cuBLAS works in place, finds matrices through tables of addresses, and reports swaps.
constexpr std::string_view helper_source = R"(
extern "C" __global__ void set_out(const T* from, T* to, const T* triangles, const T** tables,
    long long count, long long size, long long pitch, long long side) {
  const long long i = 1ll * blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count * size) to[i / size * pitch + i % size] = from[i];
  if (i >= count) return;
  tables[i] = to + i * pitch;
  tables[count + i] = triangles + i * side * side;
}

extern "C" __global__ void write_order(T* factors, const int* swaps, long long count, long long side) {
  const long long i = 1ll * blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  T* const order = factors + (i * (side + 2) + side) * side;
  for (int k = 0; k < side; ++k) order[k] = k;
  for (int k = 0; k < side; ++k) {
    const int listed = swaps[i * side + k] - 1, other = listed > k && listed < side ? listed : k;
    const T own = order[k];
    order[k] = order[other];
    order[other] = own;
    order[side + k] = other == k ? 1 : -1;
  }
}
)";

const Module& helpers_for(const Gpu& gpu, DType dtype, const std::string& architecture) {
  // Never destroyed, as cuBLAS's handles are not.
  static auto* const loaded = new std::map<std::pair<int, DType>, Module>;
  const std::scoped_lock lock(cublas().mutex);
  const std::pair key(gpu.index(), dtype);
  if (!loaded->contains(key)) {
    const std::string source =
        fmt::format("typedef {} T;{}", dtype == f64 ? "double" : "float", helper_source);
    loaded->try_emplace(key, gpu, std::vector<std::string>{"set_out", "write_order"},
                        compile(source, architecture).image_for(architecture));
  }
  return loaded->at(key);
}

class EliminationCall final : public LoadedKernel {
 public:
  EliminationCall(const Gpu& gpu, const LibraryCall& call, const Module& helpers)
      : gpu_(gpu),
        call_(call),
        helpers_(helpers),
        count_(call.matrix_count().value()),
        side_(call.side().value()),
        columns_(call.arrays.back().shape.back().value()) {
    if (!std::in_range<int>(std::max({count_, side_, columns_})))
      fail("{}: a size is too large for cuBLAS", call.str());
  }

  void launch(const BoundLaunch& /*launch*/, void* const* buffers) const override {
    const std::size_t last = call_.arrays.size() - 1;
    const auto start_of = [&](std::size_t array) {
      return on_device(buffers[array]) + call_.arrays[array].offset.value() * size_of(call_.dtype);
    };
    const auto from = start_of(last - 1);
    const auto to = start_of(last);
    const auto triangles = start_of(0);
    auto* const tables = static_cast<std::int64_t*>(buffers[last + 1]);
    std::int64_t* const swaps = tables + 3 * count_;
    const auto first_table = on_device(tables);
    const auto first_swap = on_device(swaps);
    const std::int64_t size = side_ * columns_;
    const std::int64_t pitch = call_.arrays.back().shape.end()[-2].value() * columns_;
    cublas().require(gpu_, primitive(call_.op).name);
    helpers_.launch(0, ceil_div(count_ * size, helper_threads), helper_threads,
                    {&from, &to, &triangles, &first_table, &count_, &size, &pitch, &side_});
    eliminate(tables, call_.op == Op::lu ? swaps : nullptr);
    if (call_.op == Op::lu)
      helpers_.launch(1, ceil_div(count_, helper_threads), helper_threads,
                      {&to, &first_swap, &count_, &side_});
  }

 private:
  void eliminate(std::int64_t* tables, std::int64_t* swaps) const {
    // From cublas_api.h.
    constexpr int from_the_right = 1;
    constexpr int lower = 0;
    constexpr int upper = 1;
    constexpr int as_it_is = 0;
    constexpr int with_diagonal = 0;
    constexpr float narrow_one = 1;
    constexpr double wide_one = 1;
    const int wide = call_.dtype == f64 ? 1 : 0;
    const void* one = wide == 1 ? static_cast<const void*>(&wide_one) : &narrow_one;
    const auto count = static_cast<int>(count_);
    const auto side = static_cast<int>(side_);
    const auto columns = static_cast<int>(columns_);
    Cublas& api = cublas();
    const Gpu::Current current(gpu_);
    const std::scoped_lock lock(api.mutex);
    const Handle handle = api.handle_for(gpu_);
    api.check(gpu_,
              call_.op == Op::substitute
                  ? api.substitute[wide](handle, from_the_right, call_.is_upper ? lower : upper,
                                         as_it_is, with_diagonal, columns, side, one,
                                         tables + count_, side, tables, columns, count)
                  : api.factor[wide](handle, side, tables, side, swaps, tables + 2 * count_, count),
              primitive(call_.op).name);
  }

  const Gpu& gpu_;
  LibraryCall call_;
  const Module& helpers_;
  std::int64_t count_;
  std::int64_t side_;
  std::int64_t columns_;
};

}  // namespace

std::shared_ptr<const LoadedKernel> prepare_elimination(const Gpu& gpu, const LibraryCall& call,
                                                        const std::string& architecture) {
  cublas().require(gpu, primitive(call.op).name);
  return std::make_shared<EliminationCall>(gpu, call, helpers_for(gpu, call.dtype, architecture));
}

}  // namespace fusewright::detail::cuda
