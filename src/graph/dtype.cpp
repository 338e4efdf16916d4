#include <fusewright/dtype.h>

#include <array>
#include <ostream>

namespace fusewright {
namespace {

struct DTypeInfo {
  std::string_view name;
  std::int64_t bytes;
};

constexpr std::array<DTypeInfo, 10> dtypes{{{"bool", 1},
                                            {"u8", 1},
                                            {"i8", 1},
                                            {"i16", 2},
                                            {"i32", 4},
                                            {"i64", 8},
                                            {"f16", 2},
                                            {"bf16", 2},
                                            {"f32", 4},
                                            {"f64", 8}}};

}  // namespace

std::string_view name_of(DType dtype) { return dtypes.at(static_cast<std::size_t>(dtype)).name; }

std::optional<DType> dtype_named(std::string_view name) {
  for (std::size_t i = 0; i < dtypes.size(); ++i) {
    if (dtypes[i].name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

std::int64_t size_of(DType dtype) { return dtypes.at(static_cast<std::size_t>(dtype)).bytes; }

std::ostream& operator<<(std::ostream& stream, DType dtype) { return stream << name_of(dtype); }

}  // namespace fusewright
