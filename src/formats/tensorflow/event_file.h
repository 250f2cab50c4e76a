// A file of events, which TensorBoard shows.
#pragma once

#include <fstream>
#include <string>

#include "core/mutex.h"

namespace rillet::proto {
class Event;
}  // namespace rillet::proto

namespace rillet::formats {

double seconds_since_1970();

/// Many threads may write at once.
class EventFile {
 public:
  /// Starts a new file in `folder`, which is made if need be.
  explicit EventFile(const std::string& folder, const std::string& suffix = "");

  /// Gives the event the time, unless it has one. It reaches the file before this returns.
  void write(proto::Event& event);
  const std::string& path() const { return path_; }

 private:
  std::string path_;
  std::ofstream file_;
  Mutex mutex_;
};

}  // namespace rillet::formats
