#pragma once

#include <atomic>
#include <optional>
#include <unordered_map>

#include "backends/cuda/block_pool.h"
#include "backends/cuda/driver.h"
#include "compiler/accelerator.h"
#include "core/mutex.h"

namespace rillet::cuda {

/// One GPU, with what its plans share. It lasts as long as the process.
class Gpu final : public compiler::Accelerator {
 public:
  struct Counts {
    std::atomic<int64_t> uploads = 0;
    std::atomic<int64_t> downloads = 0;
    std::atomic<int64_t> replays = 0;
    std::atomic<int64_t> failed_recordings = 0;
  };

  /// Empty where the module, a driver or a GPU is missing.
  static std::vector<GpuDescription> list();
  /// Without a number it is the first, or under mpirun the next for each rank of the machine.
  /// Throws `failed_precondition`, saying what is missing.
  static int choose(std::optional<int> number);
  /// `number` comes from `choose`.
  static Gpu& get(int number);

  std::shared_ptr<void> allocate(size_t bytes) override;
  void upload(const void* from, void* to, size_t bytes) override;
  void download(const void* from, void* to, size_t bytes) override;
  void wait() override { driver_.wait(); }
  void copy(const void* from, void* to, size_t bytes) override { driver_.copy(from, to, bytes); }
  std::function<void()> record(const std::function<void()>& enqueue) override;
  std::shared_ptr<void> reserve(std::vector<size_t> sizes) override;

  // Equal requests share what these give, for as long as somebody holds it.
  std::shared_ptr<const Code> compile(const std::string& source,
                                      std::span<const std::string> kernels);
  std::shared_ptr<const Routine> find(const Product& product);
  std::shared_ptr<const Routine> find(const Convolution& convolution);

  Driver& driver() { return driver_; }
  size_t held_bytes() { return pool_.held_bytes(); }
  const Counts& counts() const { return counts_; }

 private:
  Gpu(Driver& driver, size_t memory_bytes);

  template <class T, class Make>
  std::shared_ptr<const T> shared(const std::string& key, const Make& make);

  Driver& driver_;
  BlockPool pool_;
  Counts counts_;
  Mutex mutex_;
  std::unordered_map<std::string, std::weak_ptr<const void>> shared_;
};

// These name the computation in full.
std::string describe(const Product& product);
std::string describe(const Convolution& convolution);

}  // namespace rillet::cuda
