#include "formats/keras/hdf5.h"

#include "core/limits.h"
#include "core/system.h"
#include "formats/file.h"
#include "formats/keras/hdf5_records.h"

namespace rillet::formats {
namespace {

using RecordKind = Hdf5Record::Kind;

std::string hdf5_program() {
  std::string path = system::beside_library("rillet-hdf5");
  if (!FileSystem().is_file(path)) {
    fail(ErrorCode::unimplemented,
         "Keras files need the module {}, which is missing. It is built where HDF5's library is "
         "found, and belongs beside the file that holds Rillet",
         path);
  }
  return path;
}

class Hdf5Channel {
 public:
  Hdf5Channel(const char* task, std::string file)
      : helper_(hdf5_program(), task), file_(std::move(file)) {}

  void send(Hdf5Record record, std::string_view name = {}, std::string_view data = {}) const {
    record.name_bytes = name.size();
    record.data_bytes = data.size();
    // If the program has ended, the next `receive` says why.
    std::ignore = helper_.send(&record, sizeof(record)) && helper_.send(name.data(), name.size()) &&
                  helper_.send(data.data(), data.size());
  }

  /// The record's data must be taken next.
  std::pair<Hdf5Record, std::string> receive() {
    check_stop();
    Hdf5Record record;
    take(&record, sizeof(record));
    check(record.rank <= Hdf5Record::kMostAxes);
    std::string name = take_text(record.name_bytes);
    require_intact(record.kind != RecordKind::error, file_, "{}", name);
    return {record, std::move(name)};
  }

  std::string take_text(uint64_t bytes) {
    count(bytes);
    std::string text(bytes, '\0');
    take(text.data(), bytes);
    return text;
  }

  Array take_array(const Hdf5Record& record) {
    count(record.data_bytes);
    const std::span sizes(record.sizes.data(), record.rank);
    check(std::ranges::all_of(sizes, [](int64_t size) { return size >= 0; }));
    const Type type{record.dtype, Shape(sizes)};
    check((is_floating(type.dtype) || is_integer(type.dtype)) && type.bytes() == record.data_bytes);
    Array array(type);
    take(array.mutable_raw(), record.data_bytes);
    return array;
  }

  /// Compression, and links to one dataset, may make the contents this much larger than the file.
  void allow_for(uint64_t file_bytes) { unpacked_ = -static_cast<int64_t>(file_bytes); }

  void check(bool is_sound) const {
    require_intact(is_sound, file_, "HDF5's library broke down on it");
  }

 private:
  void take(void* data, size_t bytes) const { check(helper_.receive(data, bytes)); }

  void count(uint64_t bytes) {
    unpacked_ = checked_add(unpacked_, static_cast<int64_t>(std::min<uint64_t>(bytes, INT64_MAX)));
    check_decompressed(std::max<int64_t>(unpacked_, 0), file_);
  }

  system::Helper helper_;
  std::string file_;
  int64_t unpacked_ = 0;
};

std::vector<std::string> split_at_zeros(std::string_view data) {
  std::vector<std::string> items;
  for (size_t end = 0; (end = data.find('\0')) != std::string_view::npos;) {
    items.emplace_back(data.substr(0, end));
    data.remove_prefix(end + 1);
  }
  return items;
}

}  // namespace

Hdf5Tree read_hdf5(std::string image, const std::string& name) {
  Hdf5Channel channel("read", name);
  channel.allow_for(image.size());
  channel.send({.kind = RecordKind::image}, {}, image);
  std::string().swap(image);  // So that the weights are never held twice.

  Hdf5Tree tree;
  for (Hdf5Object* last = &tree[""];;) {
    const auto [record, path] = channel.receive();
    if (record.kind == RecordKind::end) return tree;
    if (record.kind == RecordKind::texts) {
      last->attributes[path] = {split_at_zeros(channel.take_text(record.data_bytes)),
                                record.rank > 0};
      continue;
    }
    last = &tree[path];
    if (record.kind == RecordKind::dataset) last->array = channel.take_array(record);
  }
}

std::string write_hdf5(const Hdf5Tree& tree) {
  Hdf5Channel channel("write", "the new HDF5 file");
  uint64_t total = 0;
  for (const auto& [path, object] : tree) {
    if (const Array& array = object.array; array.defined()) {
      Hdf5Record record{RecordKind::dataset, array.dtype(), static_cast<uint16_t>(array.rank())};
      std::ranges::copy(array.shape(), record.sizes.begin());
      const Array readable = array.borrow();
      channel.send(record, path, {static_cast<const char*>(readable.raw()), array.bytes()});
      total += array.bytes();
    } else {
      channel.send({.kind = RecordKind::group}, path);
    }
    for (const auto& [name, texts] : object.attributes) {
      std::string data;
      for (const std::string& item : texts.items) data.append(item).push_back('\0');
      channel.send({.kind = RecordKind::texts, .rank = texts.is_list}, name, data);
    }
  }
  channel.send({.kind = RecordKind::end});
  channel.allow_for(total);
  return channel.take_text(channel.receive().first.data_bytes);
}

}  // namespace rillet::formats
