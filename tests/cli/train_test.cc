// Runs `rillet train` as a user would, on a model that computes y = x * w.
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <limits>
#include <thread>

#include "api/tensor_checks.h"
#include "formats/test_files.h"
#include "rillet/dataset.h"
#include "rillet/math.h"
#include "rillet/model.h"
#include "rillet/numpy.h"
#include "rillet/random.h"
#include "rillet/tfrecord.h"

namespace rillet::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::HasSubstr;
using ::testing::Pair;
using ::testing::Pointwise;

class Train : public ::testing::Test {
 protected:
  Train() {
    write_saved_model(folder);
    const Tensor x = stateless::random_normal({65, 2}, {1, 2});
    save_npz(folder.path("data.npz"), {{"x", x}, {"label", x * Tensor::of({-1.0F, 5.0F})}});
  }

  static std::string train(const std::string& flags, const std::string& data = "data.npz") {
    return "'" RILLET_PROGRAM
           "' train model --fetch y --loss mean_squared_error --threads 1 --data " +
           data + " " + flags;
  }

  pid_t start(const std::string& command) const {
    const std::string line = "cd '" + folder.path("") + "' && exec " + command + " >printed 2>&1";
    const pid_t child = fork();
    if (child == 0) _exit(execl("/bin/sh", "sh", "-c", line.c_str(), nullptr));
    return child;
  }

  /// The exit status, or the negated signal that ended it, and all that was printed.
  std::pair<int, std::string> finish(pid_t child) const {
    int status = 0;
    waitpid(child, &status, 0);
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), folder.read("printed")};
  }

  std::pair<int, std::string> run(const std::string& command) const {
    return finish(start(command));
  }

  /// Sends a signal to a run that would take for ever, once it has saved a checkpoint.
  std::pair<int, std::string> stop_with(int signal, const std::string& flags,
                                        const std::string& launcher = "") const {
    const pid_t child = start(launcher + train("--output stopped --epochs 1000000 " + flags));
    for (int i = 0; i < 20000 && !Checkpoint::exists(checkpoint("stopped")); ++i) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    kill(child, signal);
    return finish(child);
  }

  void expect_resuming_gives_the_same_bits(const std::string& flags) const {
    const int64_t epoch =
        Checkpoint(checkpoint("stopped")).read("data/position").to_vector<int64_t>()[0];
    const std::string rest = flags + " --epochs " + std::to_string(epoch + 2);
    EXPECT_THAT(run(train("--output stopped --resume " + rest)),
                Pair(0, HasSubstr("resuming after step")));
    EXPECT_EQ(run(train("--output whole " + rest)).first, 0);
    EXPECT_EQ(weights("stopped"), weights("whole"));
  }

  std::string checkpoint(const std::string& output) const {
    return folder.path(output + "/training/checkpoint");
  }

  std::vector<float> weights(const std::string& output) const {
    return load(folder.path(output)).variable("w").read().to_vector<float>();
  }

  TemporaryFolder folder;
};

TEST_F(Train, FitsTheData) {
  EXPECT_THAT(run(train("--output tuned --optimizer sgd --learning-rate 0.3 --epochs 20 --batch 13 "
                        "--validation data.npz --log events")),
              Pair(0, HasSubstr("epoch 20 validation loss")));
  EXPECT_THAT(weights("tuned"), ElementsAre(FloatNear(-1, 1e-3), FloatNear(5, 1e-3)));
}

TEST_F(Train, DefaultsToOneEpochOfAdamInBatchesOf32) {
  EXPECT_THAT(run(train("--output tuned")), Pair(0, HasSubstr("epoch 1/1 3/3")));
  EXPECT_THAT(weights("tuned"), ElementsAre(FloatNear(1.997, 5e-4), FloatNear(3.003, 5e-4)));
}

TEST_F(Train, TakesRecordsAsItTakesArchives) {
  TFRecordWriter writer(folder.path("data.tfrecord"));
  for (const NamedTensors& row : DatasetReader(Dataset::from_npz(folder.path("data.npz")))) {
    writer.write(serialize_example(row));
  }
  writer.close();
  EXPECT_EQ(run(train("--output records", "data.tfrecord")).first, 0);
  EXPECT_EQ(run(train("--output archive")).first, 0);
  EXPECT_EQ(weights("records"), weights("archive"));
}

TEST_F(Train, KilledAndResumedEndsWithTheSameBits) {
  EXPECT_EQ(stop_with(SIGKILL, "--batch 2 --checkpoint-every 5").first, -SIGKILL);
  expect_resuming_gives_the_same_bits("--batch 2");
}

TEST_F(Train, CtrlCSavesACheckpoint) {
  const auto [status, printed] = stop_with(SIGINT, "--batch 2");
  const auto step = Checkpoint(checkpoint("stopped")).read("optimizer/step").item<int64_t>();
  EXPECT_EQ(status, 130);
  EXPECT_THAT(printed, HasSubstr("checkpoint of step " + std::to_string(step) + ":"));
  expect_resuming_gives_the_same_bits("--batch 2");
}

TEST_F(Train, ANaNLossStopsAndLeavesTheLastCheckpoint) {
  std::vector<float> values(8, 1);
  values[6] = std::numeric_limits<float>::quiet_NaN();
  const Tensor x = Tensor::of(values, {4, 2});
  save_npz(folder.path("nan.npz"), {{"x", x}, {"label", x}});
  EXPECT_THAT(run(train("--output tuned --batch 1 --shuffle 1 --checkpoint-every 2", "nan.npz")),
              Pair(1, HasSubstr("the loss is NaN at step 4; the checkpoint of step 2 is kept")));
  EXPECT_TENSOR(Checkpoint(checkpoint("tuned")).read("data/position"), "int64[2] [0 2]");
}

TEST_F(Train, RefusesWhatCannotBeTrained) {
  EXPECT_THAT(run(train("--output o --freeze 'w*'")), Pair(1, HasSubstr("no variable that can")));
  EXPECT_THAT(run(train("--output o --freeze q")), Pair(1, HasSubstr("'q' matches none")));
  EXPECT_THAT(run(train("--output o --batch 0")), Pair(2, HasSubstr("--batch")));
  save_npz(folder.path("bare.npz"), {{"x", counting({3, 2})}});
  EXPECT_THAT(run(train("--output o", "bare.npz")), Pair(1, HasSubstr("label")));
}

#ifdef MPIRUN
TEST_F(Train, RanksMatchOneProcess) {
  // An epoch's last batch has one example, which leaves some ranks none.
  const std::string flags = " --optimizer sgd --momentum 0.5 --learning-rate 0.05 --epochs ";
  ASSERT_EQ(run(train("--output one" + flags + "3")).first, 0);
  EXPECT_EQ(run(MPIRUN " -n 2 " + train("--output many" + flags + "1")).first, 0);
  EXPECT_EQ(run(MPIRUN " -n 4 " + train("--output many --resume" + flags + "3")).first, 0);
  EXPECT_THAT(weights("many"), Pointwise(FloatNear(1e-5), weights("one")));
}

TEST_F(Train, CtrlCUnderMpirunSavesTheStepThatItNames) {
  const std::string printed =
      stop_with(SIGINT, "--batch 2", MPIRUN " --mca odls_base_sigkill_timeout 2 -n 2 ").second;
  const auto step = Checkpoint(checkpoint("stopped")).read("optimizer/step").item<int64_t>();
  EXPECT_THAT(printed, HasSubstr("checkpoint of step " + std::to_string(step) + ":"));
}

TEST_F(Train, ARankThatFailsStopsTheJob) {
  const auto [status, printed] =
      run(MPIRUN " -n 1 " + train("--output o") + " : -n 1 " + train("--output o --freeze w"));
  EXPECT_NE(status, 0);
  EXPECT_THAT(printed, HasSubstr("no variable that can"));
}

TEST_F(Train, RanksSharePrediction) {
  const Tensor x = cast(counting({3, 2}), DType::float32);
  save_npy(folder.path("x.npy"), x);
  EXPECT_EQ(run(MPIRUN " -n 2 '" RILLET_PROGRAM "' run model --shard --input x=x.npy --fetch y "
                       "--output y.npy")
                .first,
            0);
  EXPECT_THAT(load_npy(folder.path("y.npy")).to_vector<float>(), ElementsAre(0, 3, 4, 9, 8, 15));
}
#endif

}  // namespace
}  // namespace rillet::testing
