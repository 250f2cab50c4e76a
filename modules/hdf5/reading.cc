#include <algorithm>
#include <cstring>
#include <vector>

#include "module.h"

namespace rillet::hdf5 {
namespace {

/// Deflate gives no more.
constexpr uint64_t kGreatestCompression = 1032;

/// The library reads the caller's bytes, instead of making two copies of them.
hid_t open_image(std::string& image) {
  H5FD_file_image_callbacks_t in_place = {
      .image_malloc = [](size_t, H5FD_file_image_op_t, void* bytes) { return bytes; },
      .image_memcpy = [](void* to, const void*, size_t, H5FD_file_image_op_t, void*) { return to; },
      .image_realloc = [](void*, size_t, H5FD_file_image_op_t, void*) -> void* { return nullptr; },
      .image_free = [](void*, H5FD_file_image_op_t, void*) { return herr_t{0}; },
      .udata_copy = [](void* bytes) { return bytes; },
      .udata_free = [](void*) { return herr_t{0}; },
      .udata = image.data()};
  const Id access(H5Pcreate(H5P_FILE_ACCESS));
  checked(H5Pset_fapl_core(access, 1, false));
  checked(H5Pset_file_image_callbacks(access, &in_place));
  checked(H5Pset_file_image(access, image.data(), image.size()));
  return checked(H5Fopen("/dev/null/image", H5F_ACC_RDONLY, access));  // It must name no file.
}

/// Invalid for what is no number.
DType dtype_of(hid_t type) {
  const size_t size = H5Tget_size(type);
  const H5T_class_t kind = H5Tget_class(type);
  if (kind == H5T_OPAQUE && size == 2) return DType::bfloat16;
  const bool is_signed = kind == H5T_INTEGER && H5Tget_sign(type) == H5T_SGN_2;
  using enum DType;
  for (const DType dtype :
       {float16, float32, float64, int8, int16, int32, int64, uint8, uint16, uint32, uint64}) {
    const bool is_alike = is_floating(dtype)
                              ? kind == H5T_FLOAT
                              : kind == H5T_INTEGER && is_signed == is_signed_integer(dtype);
    if (is_alike && H5Tget_size(Id(memory_type(dtype))) == size) return dtype;
  }
  return invalid;
}

class Reader {
 public:
  explicit Reader(std::string& image) : file_bytes_(image.size()), file_(open_image(image)) {}

  void send_all() const {
    send_object("");
    std::vector<std::pair<std::string, H5L_type_t>> links;
    const auto note = [](hid_t, const char* path, const H5L_info_t* link, void* list) {
      static_cast<decltype(links)*>(list)->emplace_back(path, link->type);
      return herr_t{0};
    };
    checked(H5Lvisit(file_, H5_INDEX_NAME, H5_ITER_INC, note, &links));
    for (const auto& [path, type] : links) {
      if (type != H5L_TYPE_HARD && type != H5L_TYPE_SOFT)
        throw std::runtime_error("'" + path + "' is a link to another file, which is not followed");
    }
    for (const auto& link : links) send_object(link.first);
    send({.kind = Record::Kind::end});
  }

 private:
  void send_object(const std::string& path) const {
    const Id object(H5Oopen(file_, ("/" + path).c_str(), H5P_DEFAULT));
    if (H5Iget_type(object) == H5I_DATASET) {
      send_dataset(object, path);
    } else {
      send({.kind = Record::Kind::group}, path);
    }
    std::vector<std::string> names;
    const auto note = [](hid_t, const char* name, const H5A_info_t*, void* list) {
      static_cast<decltype(names)*>(list)->emplace_back(name);
      return herr_t{0};
    };
    checked(H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_INC, nullptr, note, &names));
    for (const std::string& name : names)
      send_attribute(Id(H5Aopen(object, name.c_str(), H5P_DEFAULT)), name);
  }

  /// One that holds no numbers goes as an empty group.
  void send_dataset(hid_t dataset, const std::string& path) const {
    const Id creation(H5Dget_create_plist(dataset));
    if (H5Pget_layout(creation) == H5D_VIRTUAL || H5Pget_external_count(creation) != 0)
      throw std::runtime_error("'" + path + "' is stored in another file, which is not read");
    Record record{.kind = Record::Kind::dataset, .dtype = dtype_of(Id(H5Dget_type(dataset)))};
    if (record.dtype == DType::invalid) return send({.kind = Record::Kind::group}, path);

    const Id space(H5Dget_space(dataset));
    const Id type(record.dtype == DType::bfloat16 ? H5Dget_type(dataset)
                                                  : memory_type(record.dtype));
    std::array<hsize_t, H5S_MAX_RANK> sizes{};
    record.rank = checked(H5Sget_simple_extent_dims(space, sizes.data(), nullptr));
    std::copy_n(sizes.begin(), record.rank, record.sizes.begin());
    const uint64_t count = checked(H5Sget_simple_extent_npoints(space));
    const uint64_t stored = std::min<uint64_t>(H5Dget_storage_size(dataset), file_bytes_);
    const uint64_t most = stored * (H5Pget_nfilters(creation) > 0 ? kGreatestCompression : 1);
    if (count > most / H5Tget_size(type))
      throw std::runtime_error("'" + path + "' has more numbers than the file stores for it");
    std::string data(count * H5Tget_size(type), '\0');
    if (count > 0) checked(H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, data.data()));
    send(record, path, data);
  }

  /// h5py writes an empty list of strings as one of numbers.
  void send_attribute(hid_t attribute, const std::string& name) const {
    const Id type(H5Aget_type(attribute));
    const Id space(H5Aget_space(attribute));
    const uint64_t count = checked(H5Sget_simple_extent_npoints(space));
    if (count > 0 && H5Tget_class(type) != H5T_STRING) return;
    const size_t width = H5Tget_size(type);
    if (width == 0 || count > file_bytes_ / width)
      throw std::runtime_error("the attribute '" + name + "' is larger than the file");

    std::string data;
    if (count > 0 && H5Tis_variable_str(type) > 0) {
      std::vector<char*> items(count);
      checked(H5Aread(attribute, type, items.data()));
      for (const char* item : items) data.append(item != nullptr ? item : "").push_back('\0');
    } else if (count > 0) {
      std::string padded(count * width, '\0');
      checked(H5Aread(attribute, type, padded.data()));
      for (size_t start = 0; start < padded.size(); start += width)
        data.append(&padded[start], strnlen(&padded[start], width)).push_back('\0');
    }
    send({.kind = Record::Kind::texts, .rank = H5Sget_simple_extent_ndims(space) > 0}, name, data);
  }

  uint64_t file_bytes_;
  Id file_;
};

}  // namespace

void read_file() {
  Message image = receive();
  limit_effort(image.data.size());
  Reader(image.data).send_all();
}

}  // namespace rillet::hdf5
