// Ops that write files. Clients of the C API save their variables by running these, as they do with
// TensorFlow. Rillet itself leaves them out, so that no model it loads can write anything.
#include <filesystem>

#include "formats/file.h"
#include "graph/handles.h"
#include "ops/support/common.h"
#include "rillet/checkpoint.h"

namespace rillet::ops {
namespace {

void run_save(Execution& op) {
  constexpr int kFirstTensor = 3;
  const auto names = op.input(1).data<std::string>();
  const auto slices = op.input(2).data<std::string>();
  require(std::ssize(names) == op.num_inputs() - kFirstTensor && names.size() == slices.size(),
          "there are {} names and {} slices for {} tensors", names.size(), slices.size(),
          op.num_inputs() - kFirstTensor);
  NamedTensors tensors;
  for (int i = 0; i < std::ssize(names); ++i) {
    if (!slices[i].empty())
      fail(ErrorCode::unimplemented, "'{}' cannot be saved in slices", names[i]);
    tensors.emplace(names[i], to_tensor(op.input(kFirstTensor + i)));
  }
  save_checkpoint(op.input(0).item<std::string>(), tensors);
}

void remove_shard(const std::string& prefix) {
  std::error_code ignored;
  std::filesystem::remove(prefix + ".index", ignored);
  for (const std::string& path : formats::FileSystem().files_starting_with(prefix + ".data-"))
    std::filesystem::remove(path, ignored);
}

void run_merge(Execution& op) {
  const std::string& destination = op.input(1).item<std::string>();
  const auto shards = op.input(0).data<std::string>();
  NamedTensors tensors;
  for (const std::string& prefix : shards) {
    if (op.attr("allow_missing_files").as_bool() && !Checkpoint::exists(prefix)) continue;
    const Checkpoint shard(prefix);
    for (const auto& [name, spec] : shard.specs()) tensors.emplace(name, shard.read(name));
  }
  save_checkpoint(destination, tensors);
  for (const std::string& prefix : shards) {
    if (prefix != destination) remove_shard(prefix);
    std::error_code unless_empty;
    if (op.attr("delete_old_dirs").as_bool())
      std::filesystem::remove(formats::parent_path(prefix), unless_empty);
  }
}

void run_write(Execution& op) {
  const std::string& path = op.input(0).item<std::string>();
  formats::make_folders(formats::parent_path(path));
  formats::replace_file(path, {op.input(1).item<std::string>()});
}

void register_writing_ops(OpRegistry& ops) {
  ops.add(
      {.name = "SaveV2",
       .doc = "Writes tensors to a checkpoint.",
       .signature =
           "prefix: string, tensor_names: string, shape_and_slices: string, tensors: *dtypes ->",
       .run = run_save,
       .stateful = true});
  ops.add({.name = "MergeV2Checkpoints",
           .doc = "Replaces several checkpoints with one that has all their tensors.",
           .signature = "checkpoint_prefixes: string, destination_prefix: string ->",
           .attrs = {{"delete_old_dirs", true}, {"allow_missing_files", false}},
           .run = run_merge,
           .stateful = true});
  ops.add({.name = "WriteFile",
           .doc = "Replaces the contents of a file.",
           .signature = "filename: string, contents: string ->",
           .run = run_write,
           .stateful = true});
}

// Only this library has them, and it is always a shared one, so it can add them as it loads.
const bool kAreRegistered = [] {
  OpRegistry ops("Files");
  register_writing_ops(ops);
  return true;
}();

}  // namespace
}  // namespace rillet::ops
