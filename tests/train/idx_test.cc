#include "rillet/idx.h"

#include <zlib.h>

#include <filesystem>

#include "api/tensor_checks.h"

namespace rillet::testing {
namespace {

using namespace std::string_literals;

class Idx : public ::testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove(path_); }

  /// The mode "wT" writes without compression.
  const std::string& write(const std::string& bytes, const char* mode = "w") const {
    gzFile file = gzopen(path_.c_str(), mode);
    gzwrite(file, bytes.data(), bytes.size());
    gzclose(file);
    return path_;
  }

  const std::string path_ = ::testing::TempDir() + "rillet_idx_" + std::to_string(getpid());
  const std::string shorts_ = "\0\0\x0B\2\0\0\0\1\0\0\0\2\1\2\xFF\xFE"s;
};

TEST_F(Idx, ReadsBigEndianNumbersWithOrWithoutGzip) {
  EXPECT_TENSOR(load_idx(write(shorts_)), "int16[1,2] [258  -2]");
  EXPECT_TENSOR(load_idx(write("\0\0\x08\1\0\0\0\2\7\5"s, "wT")), "uint8[2] [7 5]");
}

TEST_F(Idx, RefusesDamagedFiles) {
  EXPECT_FAILS(load_idx(path_), "cannot open");
  EXPECT_FAILS(load_idx(write("some text")), "is not an IDX file");
  EXPECT_FAILS(load_idx(write(shorts_.substr(0, 15))), "int16[1,2] takes 4 bytes, but 3 are left");
  EXPECT_FAILS(load_idx(write(shorts_ + "x")), "1 bytes after");
  EXPECT_FAILS(load_idx(write("\0\0\x08\1\xFF\xFF\xFF\xFF"s)), "is truncated");
  std::filesystem::resize_file(write(shorts_), 20);
  EXPECT_FAILS(load_idx(path_), "is truncated or damaged");
}

}  // namespace
}  // namespace rillet::testing
