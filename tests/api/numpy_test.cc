#include "rillet/numpy.h"

#include <zip.h>

#include "api/tensor_checks.h"
#include "formats/test_files.h"
#include "graph/handles.h"
#include "rillet/math.h"

namespace rillet::testing {
namespace {

using namespace std::string_literals;

std::string npy(const std::string& descr, const std::string& shape, const std::string& data,
                const std::string& fortran = "False") {
  const std::string header =
      "{'descr': '" + descr + "', 'fortran_order': " + fortran + ", 'shape': " + shape + ", }\n";
  return "\x93NUMPY\2\0"s + static_cast<char>(header.size()) + "\0\0\0"s + header + data;
}

TEST(Numpy, RoundTripsEveryDtype) {
  const TemporaryFolder folder;
  NamedTensors tensors = {{"a/b:0", Tensor::of({"one"s, ""s, "t\0o"s})},
                          {"empty", counting({0, 3})},
                          {"scalar", Tensor::scalar(2.5)}};
  for (const char* name :
       {"bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float16",
        "bfloat16", "float32", "float64", "complex64", "complex128"}) {
    tensors[name] = cast(counting({2, 3}), dtype_from_name(name));
  }
  save_npz(folder.path("all.npz"), tensors);
  const NamedTensors from_disk = load_npz(folder.path("all.npz"));
  const NamedTensors from_memory = load_npz_from_memory(folder.read("all.npz"));
  for (const auto& [key, tensor] : tensors) {
    save_npy(folder.path("one.npy"), tensor);
    for (const Tensor& loaded :
         {from_disk.at(key), from_memory.at(key), load_npy(folder.path("one.npy"))}) {
      EXPECT_TRUE(identical(to_array(loaded), to_array(tensor))) << key;
    }
  }
  EXPECT_FAILS(from_disk.at("b"), "the valid names are: a/b:0, bfloat16");
  save_npz(folder.path("all.npz"), {});
  EXPECT_TRUE(load_npz(folder.path("all.npz")).empty());
}

TEST(Numpy, ReadsOtherLayouts) {
  EXPECT_TENSOR(load_npy_from_memory(npy("|u1", "(2L, 3L)", "\0\3\1\4\2\5"s, "True")),
                "uint8[2,3] [0 1 2 3 4 5]");
  EXPECT_EQ(load_npy_from_memory(npy(">i2", "()", "\1\2")).item<int16_t>(), 258);
  EXPECT_EQ(
      load_npy_from_memory(npy(">c8", "()", "\x3f\x80\0\0\x40\0\0\0"s)).item<std::complex<float>>(),
      std::complex<float>(1, 2));
  const std::string points = "a\0\0\0\xe9\0\0\0\xac\x20\0\0\0\xf6\1\0\0\0\0\0"s;
  EXPECT_EQ(load_npy_from_memory(npy("<U5", "(1,)", points)).item<std::string>(),
            "a\u00e9\u20ac\U0001f600");
}

TEST(Numpy, ReadsACompressedArchive) {
  const TemporaryFolder folder;
  const std::string member = npy("|u1", "(1000,)", std::string(1000, '\7'));
  zip_t* archive = zip_open(folder.path("a.npz").c_str(), ZIP_CREATE, nullptr);
  zip_file_add(archive, "x.npy", zip_source_buffer(archive, member.data(), member.size(), 0), 0);
  zip_close(archive);
  ASSERT_LT(folder.read("a.npz").size(), 500U);
  EXPECT_EQ(load_npz(folder.path("a.npz")).at("x").to_vector<uint8_t>(),
            std::vector<uint8_t>(1000, 7));
}

TEST(Numpy, RefusesWhatIsNoTensor) {
  EXPECT_FAILS(load_npy_from_memory("some other file"), "not a NumPy .npy file");
  EXPECT_FAILS(load_npy_from_memory(npy("|O", "(1,)", "")), "pickled");
  EXPECT_FAILS(load_npy_from_memory(npy("<M8[s]", "(1,)", "")), "the dtype '<M8[s]'");
  EXPECT_FAILS(load_npy_from_memory(npy("<f4", "(-1,)", "")), "its shape is (-1,)");
  EXPECT_FAILS(load_npy_from_memory(npy("<f4", "(1000000000000,)", "")), "truncated");
}

TEST(Numpy, RefusesDamagedFiles) {
  const TemporaryFolder folder;
  save_npz(folder.path("a.npz"), {{"x", Tensor::of({"payload"s})}});
  std::string archive = folder.read("a.npz");
  const std::string file = npy("|u1", "(2,)", "ab");
  for (size_t size = 0; size < file.size(); ++size) {
    EXPECT_FAILS(load_npy_from_memory(file.substr(0, size)), "truncated");
  }
  EXPECT_FAILS(load_npz_from_memory(archive.substr(0, archive.size() / 2)), "truncated");
  archive[archive.find("payload")] = 'P';
  EXPECT_FAILS(load_npz_from_memory(archive), "CRC");
  EXPECT_FAILS(load_npz(folder.path("none.npz")), "cannot open");
}

TEST(Numpy, LeavesTheOldFileIfAWriteFails) {
  const TemporaryFolder folder;
  const std::string path = folder.write("a.npz", "old");
  EXPECT_FAILS(save_npz(path, {{"a", counting({2})}, {"b", Variable(1).handle()}}),
               "cannot be saved");
  EXPECT_EQ(folder.read("a.npz"), "old");
  EXPECT_FAILS(save_npy(folder.path("none/a.npy"), counting({2})), "cannot write");
}

}  // namespace
}  // namespace rillet::testing
