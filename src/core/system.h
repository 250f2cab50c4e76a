// All that depends on the operating system or the processor, for ports to replace.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <string>

namespace rillet::system {

inline constexpr size_t kHugePage = size_t{2} << 20U;

/// Memory straight from the system, or null. Its address and size are multiples of `kHugePage`,
/// and so are those of any part that is freed.
void* allocate_huge_pages(size_t bytes);
void free_pages(void* data, size_t bytes);
/// Lets the system have the whole huge pages in this range until they are written again.
void discard_pages(void* data, size_t bytes);

/// The cores that this process may use, given its affinity and its container's quota.
int usable_cores();
// These are false on any other architecture.
bool has_arm_dot_product();
bool has_arm_matrix_products();
/// Asks the kernel to keep AMX's registers for this process, which makes signal frames 8 KiB
/// larger. It refuses if a thread's signal stack is too small for that.
bool may_use_amx();

struct ForkHandlers {
  void (*before)() = nullptr;
  void (*in_parent)() = nullptr;
  void (*in_child)() = nullptr;
};
/// Calls the handlers around every later `fork`, on the thread that forks.
void at_fork(const ForkHandlers& handlers);

/// Whether `text` matches a shell's pattern.
bool matches_glob(const std::string& pattern, const std::string& text);

bool is_terminal(std::FILE* stream);

// These four return whether they succeeded, and otherwise set `errno`.

/// Makes a new, empty file. A private one is closed to other users from its first moment.
bool create_file(const std::string& path, bool is_private);
/// Waits until a file's contents, or a folder's entries, would survive a loss of power.
bool flush_to_disk(const std::string& path);
/// Gives each of two files or folders the other's name, in one step.
bool exchange_paths(const std::string& a, const std::string& b);
/// Whether this process may change the file, or the entries of the folder.
bool may_write(const std::string& path);

/// Gives `path` the mode, owner and access list of `like`, as far as the file system has them and
/// this process may set them.
void copy_access(const std::string& like, const std::string& path);
bool is_mount_point(const std::string& path);

/// Loads a shared library for good, and returns the address of one of its symbols. Throws.
void* load_symbol(const std::string& library, const char* symbol);
/// The path of a file in the folder of the library that holds Rillet.
std::string beside_library(const std::string& name);

/// Another program, whose standard input and output are a channel to this object. It inherits
/// nothing else but the environment, and is ended when this is destroyed.
class Helper {
 public:
  /// Throws `not_found` if it cannot be started.
  Helper(const std::string& program, const std::string& argument);
  Helper(const Helper&) = delete;
  Helper& operator=(const Helper&) = delete;
  ~Helper();

  /// These two return false if the program has ended first.
  bool send(const void* data, size_t bytes) const;
  bool receive(void* data, size_t bytes) const;

 private:
  int channel_ = -1;
  int process_ = -1;
};

/// Tells the processor that this thread is spinning.
void relax();

/// Flushes denormal numbers to zero on this thread, as TensorFlow does, while it lives.
class FlushDenormals {
 public:
  FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals();

 private:
  uint64_t saved_mode_;
};

}  // namespace rillet::system
