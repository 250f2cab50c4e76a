#include "system.h"

#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <system_error>

#include "rillet/error.h"

namespace rillet::cli {
namespace {

void require(bool condition, const std::string& message) {
  if (!condition) throw Error(ErrorCode::failed_precondition, message);
}

/// A file without a name. Unlike a pipe, it never blocks either side.
class TemporaryFile {
 public:
  explicit TemporaryFile(const std::string& contents = {}) {
    require(file_ != nullptr &&
                std::fwrite(contents.data(), 1, contents.size(), file_.get()) == contents.size() &&
                std::fseek(file_.get(), 0, SEEK_SET) == 0,
            "cannot write a temporary file");
  }

  int descriptor() const { return fileno(file_.get()); }

  std::string contents() const {
    const off_t size = lseek(descriptor(), 0, SEEK_END);
    std::string bytes(size < 0 ? 0 : size, '\0');
    require(pread(descriptor(), bytes.data(), bytes.size(), 0) == size,
            "cannot read a temporary file");
    return bytes;
  }

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{std::tmpfile(), std::fclose};
};

}  // namespace

Outcome run_program(std::vector<std::string> arguments, const std::string& input) {
  const TemporaryFile given(input);
  const TemporaryFile output;
  const TemporaryFile messages;
  std::vector<char*> pointers(arguments.size() + 1);
  std::ranges::transform(arguments, pointers.begin(),
                         [](std::string& text) { return text.data(); });
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, given.descriptor(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.descriptor(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, messages.descriptor(), STDERR_FILENO);
  pid_t child = 0;
  const int error =
      posix_spawnp(&child, arguments.at(0).c_str(), &actions, nullptr, pointers.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category());
  int status = 0;
  const bool has_succeeded = waitpid(child, &status, 0) == child && status == 0;
  return {has_succeeded, output.contents(), messages.contents()};
}

void become_program(const std::string& name, std::vector<char*> arguments) {
  std::error_code unknown;
  std::string beside =
      std::filesystem::read_symlink("/proc/self/exe", unknown).replace_filename(name);
  arguments.insert(arguments.begin(), beside.data());
  arguments.push_back(nullptr);
  if (!unknown) execv(beside.c_str(), arguments.data());
  execvp(name.c_str(), arguments.data());
  throw std::system_error(errno, std::generic_category());
}

void cap_memory(uint64_t bytes) {
  rlimit limit{};
  getrlimit(RLIMIT_DATA, &limit);
  limit.rlim_cur = std::min<rlim_t>(limit.rlim_cur, bytes);
  setrlimit(RLIMIT_DATA, &limit);
}

}  // namespace rillet::cli
