// Queues, and the readers that take file names from them.
#include <zlib.h>

#include <thread>

#include "api/tensor_checks.h"
#include "formats/test_files.h"
#include "rillet/model.h"

namespace rillet::testing {
namespace {

using ::testing::ElementsAre;
using Strings = std::vector<std::string>;

Attrs holding(DType dtype) { return {{"component_types", std::vector{dtype}}}; }

Tensor make_queue(const char* op, Attrs attrs, const Shape& shape = {},
                  DType dtype = DType::int32) {
  return call(op, {},
              attrs.set("component_types", std::vector{dtype}).set("shapes", std::vector{shape}));
}

Tensor dequeue(const char* op, const Tensor& queue, int count) {
  return call(op, {queue, count}, holding(DType::int32));
}

TEST(Queue, PassesABatchLargerThanItselfBetweenThreads) {
  const Tensor queue = make_queue("FIFOQueueV2", {{"capacity", 2}});
  const std::jthread producer([&] { operation("QueueEnqueueManyV2", {queue, counting({9})}); });
  EXPECT_TENSOR(dequeue("QueueDequeueManyV2", queue, 9), "int32[9] [0 1 2 3 4 5 6 7 8]");
}

TEST(Queue, KeepsItsElementsAfterAFailedDequeue) {
  const Tensor queue = make_queue("FIFOQueueV2", {});
  operation("QueueEnqueueManyV2", {queue, counting({2})});
  EXPECT_FAILS(call("QueueDequeueManyV2", {queue, 3}, holding(DType::int32).set("timeout_ms", 1)),
               "got no element for 1 ms");
  EXPECT_FAILS(operation("QueueEnqueueV2", {queue, 1.5}), "component 0 of the queue is int32[]");
  operation("QueueCloseV2", {queue});
  EXPECT_TRUE(call("QueueIsClosedV2", {queue}).item<bool>());
  EXPECT_FAILS(operation("QueueEnqueueV2", {queue, 1}), "closed");
  EXPECT_FAILS(dequeue("QueueDequeueManyV2", queue, 3), "has 2 of the 3");
  EXPECT_EQ(call("QueueSizeV2", {queue}).item<int32_t>(), 2);
  EXPECT_TENSOR(dequeue("QueueDequeueUpToV2", queue, 3), "int32[2] [0 1]");
}

TEST(Queue, PadsBatches) {
  const Tensor queue = make_queue("PaddingFIFOQueueV2", {}, {kUnknownDim});
  operation("QueueEnqueueV2", {queue, {7}});
  operation("QueueEnqueueV2", {queue, {8, 9}});
  EXPECT_TENSOR(dequeue("QueueDequeueManyV2", queue, 2), "int32[2,2] [7 0 8 9]");
}

TEST(Queue, ShufflesAndHoldsSomeBackUntilClosed) {
  const Tensor queue = make_queue("RandomShuffleQueueV2", {{"seed", 7}, {"min_after_dequeue", 2}});
  operation("QueueEnqueueManyV2", {queue, counting({12})});
  EXPECT_FAILS(call("QueueDequeueManyV2", {queue, 11}, holding(DType::int32).set("timeout_ms", 1)),
               "no element");
  operation("QueueCloseV2", {queue});
  const std::vector<int32_t> ordered = counting({12}).to_vector<int32_t>();
  const std::vector<int32_t> shuffled =
      dequeue("QueueDequeueManyV2", queue, 12).to_vector<int32_t>();
  EXPECT_NE(shuffled, ordered);
  EXPECT_THAT(shuffled, ::testing::UnorderedElementsAreArray(ordered));
}

TEST(Queue, WorksThroughAReferenceHandle) {
  const std::string dtypes = attr("component_types", "list { type: DT_INT32 }");
  const Model model = load_from_memory(
      node("q", "FIFOQueue", {}, dtypes) +
      node("c", "Const", {}, constant_attrs("DT_INT32", "int_val: 4")) +
      node("put", "QueueEnqueue", {"q", "c"}) + node("get", "QueueDequeue", {"q"}, dtypes));
  model.run({}, {}, {"put"});
  EXPECT_EQ(model.run({"get"})[0].item<int32_t>(), 4);
}

/// The records that a reader finds in a file.
Strings read_records(const char* reader, const Attrs& attrs, const std::string& contents) {
  const TemporaryFolder folder;
  const Tensor paths = make_queue("FIFOQueueV2", {}, {}, DType::string);
  operation("QueueEnqueueV2", {paths, folder.write("file", contents)});
  operation("QueueCloseV2", {paths});
  return operation("ReaderReadUpToV2", {call(reader, {}, attrs), paths, int64_t{100}})
      .output(1)
      .to_vector<std::string>();
}

std::string compressed(const std::string& bytes) {
  uLongf size = compressBound(bytes.size());
  std::string result(size, '\0');
  compress(reinterpret_cast<Bytef*>(result.data()), &size,
           reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  return result.substr(0, size);
}

TEST(Reader, ReadsTFRecordsAndNamesADamagedOne) {
  const Strings records = {"a", std::string(200'000, 'b'), ""};
  const Attrs zlib = {{"compression_type", "ZLIB"}};
  std::string file = tf_records(records);
  EXPECT_EQ(read_records("TFRecordReaderV2", {}, file), records);
  EXPECT_EQ(read_records("TFRecordReaderV2", zlib, compressed(file)), records);
  EXPECT_FAILS(read_records("TFRecordReaderV2", zlib, compressed(file).substr(0, 99)),
               "cannot be decompressed");
  EXPECT_FAILS(read_records("TFRecordReaderV2", {}, file.substr(0, 99)),
               "ends within the record at offset 17");
  file[99] = 'c';
  EXPECT_FAILS(read_records("TFRecordReaderV2", {}, file), "offset 17 fails its checksum");
}

TEST(Reader, SplitsOtherFiles) {
  const Attrs layout = {
      {"header_bytes", 1}, {"record_bytes", 3}, {"hop_bytes", 2}, {"footer_bytes", 2}};
  EXPECT_THAT(read_records("FixedLengthRecordReaderV2", layout, "habcdefff"),
              ElementsAre("abc", "cde"));
  EXPECT_THAT(read_records("TextLineReaderV2", {{"skip_header_lines", 1}}, "h\na\r\n\nb"),
              ElementsAre("a", "", "b"));
  EXPECT_THAT(read_records("WholeFileReaderV2", {}, "a\nb"), ElementsAre("a\nb"));
  EXPECT_FAILS(read_records("TextLineReaderV2", {}, ""), "the queue is closed");
}

}  // namespace
}  // namespace rillet::testing
