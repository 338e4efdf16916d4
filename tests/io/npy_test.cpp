#include <sys/stat.h>

#include "support/engines.h"

namespace fusewright::tests {
namespace {

using namespace std::string_literals;

std::string npy(int version, const std::string& dictionary, const std::string& data) {
  std::string length(version == 1 ? 2 : 4, '\0');
  length[0] = static_cast<char>(dictionary.size() + 1);
  return "\x93NUMPY"s + static_cast<char>(version) + '\0' + length + dictionary + '\n' + data;
}

std::string header(const std::string& descr, const std::string& shape,
                   const std::string& fortran = "False") {
  return "{'descr': '" + descr + "', 'fortran_order': " + fortran + ", 'shape': " + shape + ", }";
}

Tensor read(const std::string& bytes) { return load_npy(ScratchFolder().write("x.npy", bytes)); }

TEST(Npy, RoundTripsEveryDtypeAndShape) {
  const ScratchFolder folder;
  for (const DType dtype : all_dtypes) {
    for (const Tensor& x : {edge_values(dtype), random_tensor({}, dtype),
                            random_tensor({2, 0}, dtype), random_tensor({2, 3, 4}, dtype)}) {
      save_npy(folder / "x.npy", x);
      EXPECT_THAT(load_npy(folder / "x.npy"), is_identical_to(dtype == bf16 ? x.to(f32) : x));
    }
  }
}

TEST(Npy, SavingLeavesAPipeInItsPlace) {
  const ScratchFolder folder;
  ASSERT_EQ(mkfifo((folder / "x.npy").c_str(), S_IRWXU), 0);
  EXPECT_THAT(error_of([&] { save_npy(folder / "x.npy", tensor({1})); }),
              HasSubstr("not a regular file"));
  EXPECT_TRUE(std::filesystem::is_fifo(folder / "x.npy"));
}

TEST(Npy, ReadsEveryVersionByteOrderAndAxisOrder) {
  for (const int version : {1, 2, 3}) {
    EXPECT_THAT(read(npy(version, header(">f4", "(1,)"), "\x3f\xc0\0\0"s)),
                is_identical_to(tensor({1.5})));
    EXPECT_THAT(read(npy(version, header(">i2", "(2, 3)", "True"), "\0\1\0\4\0\2\0\5\0\3\1\0"s)),
                is_identical_to(tensor({1, 2, 3, 4, 5, 256}, {2, 3}, i16)));
  }
}

TEST(Npy, TakesTheLastOfTwoEqualKeysAsNumPyDoes) {
  EXPECT_EQ(read(npy(1, "{'descr': '|u1', " + header("|i1", "()").substr(1), "\xff")).item<int>(),
            -1);
}

TEST(Npy, WidensUnsignedIntegers) {
  EXPECT_THAT(read(npy(1, header("<u2", "(1L,)"), "\xff\xff")),
              is_identical_to(tensor({65535}, i32)));
  EXPECT_THAT(error_of([] { read(npy(1, header("<u8", "()"), std::string(8, '\xff'))); }),
              HasSubstr("does not fit i64"));
}

TEST(Npy, RefusesAFileThatIsCutOffAnywhere) {
  const std::string whole = npy(1, header("<f4", "(2,)"), std::string(8, '\0'));
  for (std::size_t length = 0; length < whole.size(); ++length) {
    EXPECT_THAT(error_of([&] { read(whole.substr(0, length)); }),
                HasSubstr("x.npy: the file is cut off"))
        << length;
  }
}

TEST(Npy, NamesWhatIsWrongWithAHeader) {
  const auto error = [](const std::string& bytes) { return error_of([&] { read(bytes); }); };
  EXPECT_THAT(error("1,2,3\n4,5,6"), HasSubstr("not an npy file"));
  EXPECT_THAT(error(npy(4, "", "")), HasSubstr("format 4"));
  EXPECT_THAT(error(npy(1, header("<c8", "()"), "")), HasSubstr("'<c8' is not supported"));
  EXPECT_THAT(error(npy(1, header("<f4", "(1000000000000,)"), "")),
              HasSubstr("needs 4000000000000 bytes"));
  EXPECT_THAT(error(npy(1, header("<f4", "(-1,)"), "")), HasSubstr("negative size"));
  EXPECT_THAT(error(npy(1, "{'descr': [('a', '<f4')]}", "")), HasSubstr("structured"));
  EXPECT_THAT(error(npy(1, "{'descr' 1", "")), HasSubstr("malformed"));
  EXPECT_THAT(error_of([] { save_npy("/no/such/x.npy", tensor({1})); }), HasSubstr("cannot write"));
}

}  // namespace
}  // namespace fusewright::tests
