// What reading and writing share. formats/keras/hdf5_records.h describes the conversation.
#pragma once

#include <hdf5.h>

#include <stdexcept>
#include <string>
#include <string_view>

#include "formats/keras/hdf5_records.h"

namespace rillet::hdf5 {

using Record = formats::Hdf5Record;

struct Message {
  Record record;
  std::string name;
  std::string data;
};

Message receive();
void send(Record record, std::string_view name = {}, std::string_view data = {});

/// Ends the process if a damaged file sends the library astray.
void limit_effort(uint64_t file_bytes);

/// Throws the library's own account of why its last call failed.
[[noreturn]] void fail_in_library();

template <class Status>
Status checked(Status status) {
  if (status < 0) fail_in_library();
  return status;
}

/// Owns an identifier.
class Id {
 public:
  explicit Id(hid_t id) : id_(checked(id)) {}
  Id(const Id&) = delete;
  Id& operator=(const Id&) = delete;
  ~Id() { H5Idec_ref(id_); }

  operator hid_t() const { return id_; }

 private:
  hid_t id_;
};

/// A new identifier for how this process holds such numbers. HDF5 has no bfloat16, which h5py
/// writes as two opaque bytes.
hid_t memory_type(DType dtype);

void read_file();
void write_file();

}  // namespace rillet::hdf5
