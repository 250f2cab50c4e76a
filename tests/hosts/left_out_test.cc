// A build without any optional part.
#include <gmock/gmock.h>

#include "rillet/rillet.h"

namespace rillet {
namespace {

void expect_left_out(const char* option, const std::function<void()>& use) {
  EXPECT_THAT(use, ::testing::ThrowsMessage<Error>(::testing::HasSubstr(option)));
}

void decode(const std::string& bytes) { call("DecodeImage", {Tensor::of({bytes}, {})}); }

TEST(LeftOut, PartsNameTheOptionThatAddsThem) {
  expect_left_out("RILLET_WITH_GIF", [] { decode("GIF89a"); });
  expect_left_out("RILLET_WITH_JPEG", [] { decode("\xff\xd8\xff"); });
  expect_left_out("RILLET_WITH_PNG", [] { decode("\x89PNG\r\n\x1a\n"); });
  expect_left_out("RILLET_WITH_WEBP", [] { decode("RIFF1234WEBP"); });
  expect_left_out("RILLET_WITH_NPZ", [] { load_npz_from_memory("PK"); });
  expect_left_out("RILLET_WITH_REGEX",
                  [] { call("StaticRegexFullMatch", {"a"}, {{"pattern", "a"}}); });
  expect_left_out("RILLET_WITH_FFT", [] { rfft(ones({4}), {4}); });
  expect_left_out("RILLET_WITH_DECOMPOSITIONS", [] { linalg::cholesky(ones({1, 1})); });
}

TEST(LeftOut, TheRestComputes) {
  EXPECT_EQ(sum(matmul(ones({2, 3}), ones({3, 2}))).item<float>(), 12);
}

}  // namespace
}  // namespace rillet
