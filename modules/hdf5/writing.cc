#include <cstring>
#include <vector>

#include "module.h"

namespace rillet::hdf5 {
namespace {

void write_dataset(hid_t file, const Message& message) {
  const Record& record = message.record;
  const std::vector<hsize_t> sizes(record.sizes.begin(), record.sizes.begin() + record.rank);
  const Id type(memory_type(record.dtype));
  const Id space(H5Screate_simple(record.rank, sizes.data(), nullptr));
  const Id dataset(
      H5Dcreate2(file, message.name.c_str(), type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
  checked(H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, message.data.data()));
}

void write_texts(hid_t object, const Message& message) {
  std::vector<const char*> items;
  for (size_t start = 0; start < message.data.size(); start += std::strlen(items.back()) + 1)
    items.push_back(&message.data[start]);
  const hsize_t count = items.size();
  const Id type(H5Tcopy(H5T_C_S1));
  checked(H5Tset_size(type, H5T_VARIABLE));
  checked(H5Tset_cset(type, H5T_CSET_UTF8));
  const Id space(H5Screate_simple(message.record.rank, &count, nullptr));
  const Id attribute(
      H5Acreate2(object, message.name.c_str(), type, space, H5P_DEFAULT, H5P_DEFAULT));
  if (count > 0) checked(H5Awrite(attribute, type, items.data()));
}

}  // namespace

void write_file() {
  constexpr size_t kGrowth = size_t{16} << 20U;
  const Id access(H5Pcreate(H5P_FILE_ACCESS));
  checked(H5Pset_fapl_core(access, kGrowth, false));
  const Id file(H5Fcreate("/dev/null/image", H5F_ACC_TRUNC, H5P_DEFAULT, access));

  std::string last;
  for (Message message; (message = receive()).record.kind != Record::Kind::end;) {
    if (message.record.kind == Record::Kind::texts) {
      write_texts(Id(H5Oopen(file, last.c_str(), H5P_DEFAULT)), message);
      continue;
    }
    last = "/" + message.name;
    if (message.record.kind == Record::Kind::dataset) {
      write_dataset(file, message);
    } else if (!message.name.empty()) {
      const Id group(H5Gcreate2(file, last.c_str(), H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
    }
  }

  checked(H5Fflush(file, H5F_SCOPE_GLOBAL));
  std::string image(checked(H5Fget_file_image(file, nullptr, 0)), '\0');
  checked(H5Fget_file_image(file, image.data(), image.size()));
  send({.kind = Record::Kind::image}, {}, image);
}

}  // namespace rillet::hdf5
