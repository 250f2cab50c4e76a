// `rillet-hdf5`. HDF5's library can crash or loop for ever on a damaged file, keeps global state,
// and is often in the host already, in another version. So it runs in a process of its own.
#include <cstdio>
#include <cstdlib>

#include "module.h"

namespace rillet::hdf5 {
namespace {

void take(void* data, size_t bytes) {
  if (std::fread(data, 1, bytes, stdin) != bytes) std::_Exit(EXIT_FAILURE);
}

hid_t half_type() {
  const hid_t type = H5Tcopy(H5T_IEEE_F32LE);
  H5Tset_fields(type, 15, 10, 5, 0, 10);
  H5Tset_size(type, 2);
  H5Tset_ebias(type, 15);
  return type;
}

}  // namespace

Message receive() {
  Message message;
  take(&message.record, sizeof(Record));
  message.name.resize(message.record.name_bytes);
  take(message.name.data(), message.name.size());
  message.data.resize(message.record.data_bytes);
  take(message.data.data(), message.data.size());
  return message;
}

void send(Record record, std::string_view name, std::string_view data) {
  record.name_bytes = name.size();
  record.data_bytes = data.size();
  std::fwrite(&record, sizeof(record), 1, stdout);
  for (const std::string_view part : {name, data}) {
    if (!part.empty()) std::fwrite(part.data(), 1, part.size(), stdout);
  }
}

void fail_in_library() {
  std::string cause = "HDF5's library cannot use it";
  const auto innermost = [](unsigned depth, const H5E_error2_t* error, void* text) {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(text) = error->desc;
    return herr_t{0};
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, innermost, &cause);
  throw std::runtime_error(cause);
}

hid_t memory_type(DType dtype) {
  // clang-format off
  switch (dtype) {
    case DType::float16: return half_type();
    case DType::float32: return H5Tcopy(H5T_NATIVE_FLOAT);
    case DType::float64: return H5Tcopy(H5T_NATIVE_DOUBLE);
    case DType::int8: return H5Tcopy(H5T_NATIVE_INT8);
    case DType::int16: return H5Tcopy(H5T_NATIVE_INT16);
    case DType::int32: return H5Tcopy(H5T_NATIVE_INT32);
    case DType::int64: return H5Tcopy(H5T_NATIVE_INT64);
    case DType::uint8: return H5Tcopy(H5T_NATIVE_UINT8);
    case DType::uint16: return H5Tcopy(H5T_NATIVE_UINT16);
    case DType::uint32: return H5Tcopy(H5T_NATIVE_UINT32);
    case DType::uint64: return H5Tcopy(H5T_NATIVE_UINT64);
    default: return H5Tcreate(H5T_OPAQUE, 2);
  }
  // clang-format on
}

}  // namespace rillet::hdf5

int main(int count, char** arguments) {
  namespace hdf5 = rillet::hdf5;
  const std::string_view task = count == 2 ? arguments[1] : "";
  if (task != "read" && task != "write") {
    std::fputs("This is a part of Rillet, which starts it to open Keras files.\n", stderr);
    return 2;
  }
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  H5PLset_loading_state(0);  // A file must not choose a plug-in to load.
  try {
    task == "read" ? hdf5::read_file() : hdf5::write_file();
  } catch (const std::exception& error) {
    hdf5::send({.kind = hdf5::Record::Kind::error}, error.what());
  }
  std::fflush(stdout);
  std::_Exit(EXIT_SUCCESS);  // The library's clean-up is of no use, and may hang on a damaged file.
}
