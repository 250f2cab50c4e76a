#include "formats/tensorflow/event_file.h"

#include <cerrno>
#include <chrono>
#include <random>
#include <system_error>

#include "formats/data/records.h"
#include "formats/tensorflow/proto/event.pb.h"

namespace rillet::formats {

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

EventFile::EventFile(const std::string& folder, const std::string& suffix)
    // TensorBoard reads a folder's files in the order of their names.
    : path_(join_paths(folder, fmt::format("events.out.tfevents.{:.6f}.{:08x}{}",
                                           seconds_since_1970(), std::random_device()(), suffix))) {
  make_folders(folder);
  file_.open(path_, std::ios::binary);
  proto::Event event;
  event.set_file_version("brain.Event:2");
  write(event);
}

void EventFile::write(proto::Event& event) {
  if (event.wall_time() == 0) event.set_wall_time(seconds_since_1970());
  const std::lock_guard lock(mutex_);
  if (!(file_ << framed_record(event.SerializeAsString()) << std::flush)) {
    fail(ErrorCode::failed_precondition, "cannot write {}: {}", path_,
         std::generic_category().message(errno));
  }
}

}  // namespace rillet::formats
