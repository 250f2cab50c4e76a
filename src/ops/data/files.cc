// Reading files and checkpoints from within a graph.
#include "core/limits.h"
#include "core/memory_budget.h"
#include "formats/byte_window.h"
#include "formats/tensorflow/checkpoint.h"
#include "formats/tensorflow/model_files.h"
#include "formats/tensorflow/tensor_proto.h"
#include "ops/support/common.h"

namespace rillet::ops {
namespace {

const std::string& string_input(const Execution& op, int index) {
  return op.input(index).item<std::string>();
}

/// All inputs and outputs are scalars.
void scalars_shape(Inference& op) {
  for (int i = 0; i < op.num_inputs(); ++i) op.with_rank(i, 0);
  scalar_shape(op);
}

void run_read_file(Execution& op) {
  const std::string& path = string_input(op, 0);
  formats::InputFile file = formats::bound_files(op.node()) != nullptr
                                ? formats::files_for(op.node(), path).open(path)
                                : formats::InputFile::file_or_pipe(path);
  const MemoryCharge room(file.size());
  op.set_output(0, Array::scalar(file.read_all()));
}

void run_restore(Execution& op) {
  // A V1 saver's pattern is the prefix followed by a shard suffix with question marks.
  const std::string prefix = string_input(op, 0).substr(0, string_input(op, 0).rfind("-?"));
  const Checkpoint::Impl checkpoint(formats::files_for(op.node(), prefix), prefix);
  for (int input = 1; input < op.num_inputs(); ++input) {
    require(op.input(input).size() == op.num_outputs(), "{} must hold {} strings, got {}",
            op.input_name(input), op.num_outputs(), op.type(input));
  }
  for (int i = 0; i < op.num_outputs(); ++i) {
    const std::string& key = op.input(1).data<std::string>()[i];
    Array value =
        checkpoint.read(key, op.num_inputs() > 2 ? op.input(2).data<std::string>()[i] : "");
    require(value.dtype() == op.output_type(i).dtype,
            "'{}' must be {}, but the checkpoint holds {}", key, op.output_type(i).dtype,
            value.type());
    op.set_output(i, std::move(value));
  }
}

void run_parse_tensor(Execution& op) {
  Array value = formats::parse_tensor(string_input(op, 0));
  require(value.dtype() == op.output_type().dtype, "out_type is {}, but the tensor is {}",
          op.output_type().dtype, value.type());
  op.set_output(0, std::move(value));
}

void run_decompress(Execution& op) {
  const std::span<const std::string> packed = op.input(0).data<std::string>();
  const std::span<std::string> texts =
      op.allocate_output(0, op.shape(0)).mutable_data<std::string>();
  for (size_t i = 0; i < packed.size(); ++i) {
    formats::ByteWindow window({"a compressed string", packed[i]},
                               op.attr("compression_type").as_string());
    const uint64_t limit = limits().max_decompressed_bytes;
    texts[i] = window.peek(limit);
    window.skip(texts[i].size());
    if (!window.peek(1).empty())
      fail(ErrorCode::resource_exhausted,
           "string {} unpacks to more than {} bytes, the limit max_decompressed_bytes", i, limit);
  }
}

void register_file_ops(OpRegistry& ops) {
  ops.add({.name = "DecodeCompressed",
           .doc = "Strings, unpacked from gzip or zlib.",
           .signature = "bytes: string -> output: string",
           .attrs = {{"compression_type", ""}},
           .shape = same_shape,
           .run = run_decompress});
  ops.add({.name = "ReadFile",
           .doc = "The contents of a file.",
           .signature = "filename: string -> contents: string",
           .shape = scalars_shape,
           .run = run_read_file,
           .stateful = true,
           .reads_files = true});
  const auto add_restore = [&](const char* name, const char* doc, const char* signature) {
    ops.add({.name = name,
             .doc = doc,
             .signature = signature,
             .run = run_restore,
             .stateful = true,
             .reads_files = true});
  };
  add_restore("RestoreV2", "Tensors, or slices of them, from a checkpoint.",
              "prefix: string, tensor_names: string, shape_and_slices: string -> tensors: *dtypes");
  add_restore("RestoreSlice", "A slice of one tensor from a checkpoint.",
              "file_pattern: string, tensor_name: string, shape_and_slice: string -> tensor: dt");
  add_restore("Restore", "One tensor from a checkpoint.",
              "file_pattern: string, tensor_name: string -> tensor: dt");
  ops.add({.name = "ShardedFilename",
           .doc = "The name of one shard of a checkpoint.",
           .signature = "basename: string, shard: int32, num_shards: int32 -> filename: string",
           .shape = scalars_shape,
           .run = [](Execution& op) {
             op.set_output(0,
                           Array::scalar(fmt::format("{}-{:05}-of-{:05}", string_input(op, 0),
                                                     op.input(1).to_int(), op.input(2).to_int())));
           }});
  ops.add({.name = "ShardedFilespec",
           .doc = "The pattern that all shards of a checkpoint match.",
           .signature = "basename: string, num_shards: int32 -> filename: string",
           .shape = scalars_shape,
           .run = [](Execution& op) {
             op.set_output(0, Array::scalar(fmt::format("{}-{:?<5}-of-{:05}", string_input(op, 0),
                                                        "", op.input(1).to_int())));
           }});
  ops.add({.name = "ParseTensor",
           .doc = "The tensor in a serialised TensorProto.",
           .signature = "serialized: string -> output: out_type",
           .shape = [](Inference& op) { op.with_rank(0, 0); },
           .run = run_parse_tensor});
  ops.add({.name = "SerializeTensor",
           .doc = "A tensor as a serialised TensorProto.",
           .signature = "tensor: T -> serialized: string",
           .shape = scalar_shape,
           .run =
               [](Execution& op) {
                 op.set_output(0, Array::scalar(formats::serialize_tensor(op.input(0))));
               },
           .gradient = no_gradient});
}

}  // namespace

extern const OpFamily kFilesFamily = {"Files", register_file_ops};

}  // namespace rillet::ops
