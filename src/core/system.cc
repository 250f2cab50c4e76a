#include "core/system.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <pthread.h>
#include <sched.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <memory>
#include <system_error>
#include <tuple>

#include "core/cgroup.h"
#include "core/check.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace rillet::system {
namespace {

#if defined(__x86_64__)
constexpr uint64_t kFlushBits = 0x8040;  // Flush-to-zero and denormals-are-zero in MXCSR.
uint64_t floating_point_mode() { return _mm_getcsr(); }
void set_floating_point_mode(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
constexpr uint64_t kFlushBits = uint64_t{1} << 24U;  // FZ in FPCR.
uint64_t floating_point_mode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void set_floating_point_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
#error "Rillet supports x86-64 and aarch64"
#endif

// The file that holds Rillet: its own library, or a program or plug-in that links it statically.
const char* own_file() {
  Dl_info library = {};
  dladdr(reinterpret_cast<void*>(&own_file), &library);
  return library.dli_fname != nullptr ? library.dli_fname : "";
}

// Worker threads, and tensors that the host keeps, outlive a dlclose. So this file must too.
[[gnu::constructor]] void stay_loaded() {
  if (dlopen(own_file(), RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE) == nullptr) dlerror();
}

}  // namespace

void* allocate_huge_pages(size_t bytes) {
  size_t space = bytes + kHugePage;  // The excess, to align within, is given back.
  void* data = mmap(nullptr, space, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) return nullptr;
  void* const mapped = data;
  std::align(kHugePage, bytes, data, space);
  if (data != mapped) munmap(mapped, bytes + kHugePage - space);
  munmap(static_cast<std::byte*>(data) + bytes, space - bytes);
  madvise(data, bytes, MADV_HUGEPAGE);
  return data;
}

void free_pages(void* data, size_t bytes) { munmap(data, bytes); }

void discard_pages(void* data, size_t bytes) {
  if (std::align(kHugePage, kHugePage, data, bytes) != nullptr)
    madvise(data, bytes / kHugePage * kHugePage, MADV_DONTNEED);
}

bool matches_glob(const std::string& pattern, const std::string& text) {
  return fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
}

bool has_arm_dot_product() {
#if defined(__aarch64__)
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

bool has_arm_matrix_products() {
#if defined(__aarch64__)
  constexpr unsigned long kI8mm = 1UL << 13U;  // Older headers lack HWCAP2_I8MM.
  return (getauxval(AT_HWCAP2) & kI8mm) != 0;
#else
  return false;
#endif
}

bool may_use_amx() {
#if defined(__x86_64__)
  constexpr int kRequestPermission = 0x1023;  // ARCH_REQ_XCOMP_PERM
  constexpr int kTileData = 18;               // XFEATURE_XTILEDATA
  return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
#else
  return false;
#endif
}

int usable_cores() {
  cpu_set_t allowed;
  const int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  return static_cast<int>(std::min<int64_t>(cores, cgroup_cores().value_or(cores)));
}

void at_fork(const ForkHandlers& handlers) {
  pthread_atfork(handlers.before, handlers.in_parent, handlers.in_child);
}

bool is_terminal(std::FILE* stream) { return isatty(fileno(stream)) != 0; }

bool create_file(const std::string& path, bool is_private) {
  const int file =
      open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, is_private ? 0600 : 0666);
  return file >= 0 && close(file) == 0;
}

bool flush_to_disk(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  const bool flushed = fsync(file) == 0;
  close(file);
  return flushed;
}

bool exchange_paths(const std::string& a, const std::string& b) {
  return renameat2(AT_FDCWD, a.c_str(), AT_FDCWD, b.c_str(), RENAME_EXCHANGE) == 0;
}

bool may_write(const std::string& path) {
  return faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0;
}

void copy_access(const std::string& like, const std::string& path) {
  struct stat status = {};
  if (stat(like.c_str(), &status) != 0) return;
  // Anybody may choose among their own groups, but only root may give a file away.
  std::ignore = chown(path.c_str(), static_cast<uid_t>(-1), status.st_gid);
  std::ignore = chown(path.c_str(), status.st_uid, static_cast<gid_t>(-1));
  chmod(path.c_str(), status.st_mode & (S_ISDIR(status.st_mode) ? ALLPERMS : ACCESSPERMS));
  constexpr const char* kAccessList = "system.posix_acl_access";
  std::array<char, 4096> list = {};
  const ssize_t size = getxattr(like.c_str(), kAccessList, list.data(), list.size());
  if (size > 0) setxattr(path.c_str(), kAccessList, list.data(), size, 0);
}

bool is_mount_point(const std::string& path) {
  constexpr uint64_t kMountRoot = 0x2000;  // Linux reports it since 5.8, also for a bind mount.
  struct statx status = {};
  struct statx parent = {};
  if (statx(AT_FDCWD, path.c_str(), AT_SYMLINK_NOFOLLOW, 0, &status) != 0) return false;
  if ((status.stx_attributes_mask & kMountRoot) != 0)
    return (status.stx_attributes & kMountRoot) != 0;
  return statx(AT_FDCWD, (path + "/..").c_str(), 0, 0, &parent) == 0 &&
         (status.stx_dev_major != parent.stx_dev_major ||
          status.stx_dev_minor != parent.stx_dev_minor);
}

void* load_symbol(const std::string& library, const char* symbol) {
  // Without a slash, the name would be looked up among the system's libraries.
  const std::string path = library.find('/') == std::string::npos ? "./" + library : library;
  void* const handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) fail(ErrorCode::not_found, "cannot load the library {}", dlerror());
  void* const address = dlsym(handle, symbol);
  if (address == nullptr)
    fail(ErrorCode::not_found, "the library '{}' does not define {}", library, symbol);
  return address;
}

std::string beside_library(const std::string& name) {
  // The loader's own $ORIGIN would be that of whoever intercepts dlopen, as sanitizers do.
  return std::filesystem::path(own_file()).replace_filename(name);
}

Helper::Helper(const std::string& program, const std::string& argument) {
  // Unlike a pipe, a socket can be written to without the risk of a SIGPIPE.
  std::array<int, 2> ends{};
  int error = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0 ? 0 : errno;
  if (error == 0) {
    posix_spawn_file_actions_t streams;
    posix_spawn_file_actions_init(&streams);
    posix_spawn_file_actions_adddup2(&streams, ends[1], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&streams, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&streams, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    const std::array<const char*, 3> words = {program.c_str(), argument.c_str(), nullptr};
    error = posix_spawn(&process_, words[0], &streams, nullptr, const_cast<char**>(words.data()),
                        environ);
    posix_spawn_file_actions_destroy(&streams);
    close(ends[1]);
    channel_ = ends[0];
    if (error != 0) close(channel_);
  }
  if (error != 0) {
    fail(ErrorCode::not_found, "cannot start {}: {}", program,
         std::generic_category().message(error));
  }
}

Helper::~Helper() {
  // If the host has reaped it already, its number may be another process's by now.
  if (waitpid(process_, nullptr, WNOHANG) == 0) {
    kill(process_, SIGKILL);
    while (waitpid(process_, nullptr, 0) < 0 && errno == EINTR) continue;
  }
  close(channel_);
}

bool Helper::send(const void* data, size_t bytes) const {
  for (size_t done = 0; done < bytes;) {
    const ssize_t count =
        ::send(channel_, static_cast<const char*>(data) + done, bytes - done, MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return false;
    done += std::max<ssize_t>(count, 0);
  }
  return true;
}

bool Helper::receive(void* data, size_t bytes) const {
  for (size_t done = 0; done < bytes;) {
    const ssize_t count = recv(channel_, static_cast<char*>(data) + done, bytes - done, 0);
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
    done += std::max<ssize_t>(count, 0);
  }
  return true;
}

void relax() {
#if defined(__x86_64__)
  _mm_pause();
#else
  asm volatile("yield");
#endif
}

FlushDenormals::FlushDenormals() : saved_mode_(floating_point_mode()) {
  if ((saved_mode_ & kFlushBits) != kFlushBits) set_floating_point_mode(saved_mode_ | kFlushBits);
}

FlushDenormals::~FlushDenormals() {
  if ((saved_mode_ & kFlushBits) != kFlushBits) set_floating_point_mode(saved_mode_);
}

}  // namespace rillet::system
