#include "rillet/tensorboard.h"

#include <limits>

#include "api/tensor_checks.h"
#include "formats/tensorflow/proto/event.pb.h"
#include "formats/test_files.h"
#include "rillet/dataset.h"

namespace rillet::testing {
namespace {

using ::testing::Each;

TEST(EventWriter, EachEventIsInTheFileAtOnce) {
  const TemporaryFolder folder;
  const EventWriter log(folder.path("new/run"));
  log.scalar("loss", 0.5, 7);
  log.histogram("spread", counting({60}), 8);
  EXPECT_FAILS(log.histogram("bad", Tensor::scalar(std::numeric_limits<float>::infinity()), 0),
               "'bad' cannot hold inf");
  EXPECT_FAILS(log.image("flat", counting({4}), 0), "must be [height,width,channels]");

  std::vector<proto::Event> events;
  for (const NamedTensors& element : DatasetReader(Dataset::from_tfrecord({log.path()}))) {
    ASSERT_TRUE(events.emplace_back().ParseFromString(element.at("record").item<std::string>()));
  }
  ASSERT_EQ(events.size(), 3U);
  EXPECT_EQ(events[1].step(), 7);
  EXPECT_EQ(events[1].summary().value(0).simple_value(), 0.5);
  EXPECT_EQ(events[2].summary().value(0).histo().max(), 59);
  EXPECT_THAT(events[2].summary().value(0).histo().bucket(), Each(2));
}

}  // namespace
}  // namespace rillet::testing
