#pragma once

#include <fusewright/fusewright.h>
#include <gmock/gmock.h>

#include <filesystem>
#include <limits>
#include <string>
#include <vector>

namespace fusewright::tests {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

inline constexpr double inf = std::numeric_limits<double>::infinity();
inline constexpr double nan = std::numeric_limits<double>::quiet_NaN();
inline const std::vector<DType> all_dtypes{bool_, u8, i8, i16, i32, i64, f16, bf16, f32, f64};

/// One way to run a graph.
struct Engine {
  std::string name;
  JitOptions options;
};

void PrintTo(const Engine& engine, std::ostream* stream);

/// Fused code at this machine's vector width, and at each narrower one.
std::vector<Engine> vector_widths();
/// Those, unfused code, and the reference interpreter.
std::vector<Engine> all_engines();

Tensor tensor(const std::vector<double>& values, DType dtype = f32);
Tensor tensor(const std::vector<double>& values, const Sizes& shape, DType dtype = f32);
Tensor random_tensor(const Sizes& shape, DType dtype = f32, double low = -2, double high = 2,
                     unsigned seed = 1);
/// The values at which arithmetic goes wrong, as `dtype`.
Tensor edge_values(DType dtype);

/// `expression`, in the syntax of graph files, as a program with the output `result`.
Program program_for(const std::string& expression, const NamedTensors& inputs);

class EngineTest : public ::testing::TestWithParam<Engine> {
 protected:
  template <typename F>
  auto jit(F f) const {
    return fusewright::jit(std::move(f), GetParam().options);
  }

  Tensor evaluate(const std::string& expression, const NamedTensors& inputs = {}) const {
    return program_for(expression, inputs)
        .with_options(GetParam().options)
        .run_named(inputs)
        .at("result");
  }
};

#define ON_EVERY_ENGINE(Suite)                                            \
  using Suite = EngineTest; /* NOLINT(bugprone-macro-parentheses) */      \
  INSTANTIATE_TEST_SUITE_P(On, Suite, ::testing::ValuesIn(all_engines()), \
                           ::testing::PrintToStringParamName())

/// Exact, down to the sign of zero, once `expected` is rounded to the tensor's dtype. Any NaN
/// matches NaN.
::testing::Matcher<Tensor> has_values(const std::vector<double>& expected);
/// The same dtype, shape and bits, NaN payloads aside.
::testing::Matcher<Tensor> is_identical_to(const Tensor& expected);
/// Each finite element is within `relative * |expected| + absolute`, and the others are equal.
::testing::Matcher<Tensor> is_near(const std::vector<double>& expected, double relative = 1e-6,
                                   double absolute = 0);
::testing::Matcher<Tensor> is_near(const Tensor& expected, double relative, double absolute = 0);

/// The message of the `Error` that `action` throws.
std::string error_of(const std::function<void()>& action);

/// A folder that is removed with this object.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }
  std::filesystem::path write(const std::string& name, const std::string& contents) const;

 private:
  std::filesystem::path path_;
};

std::string contents_of(const std::filesystem::path& path);

}  // namespace fusewright::tests
