// Runs `rillet train` as a user would, on a model that computes y = x * w.
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <limits>
#include <thread>

#include "api/tensor_checks.h"
#include "formats/test_files.h"
#include "rillet/dataset.h"
#include "rillet/fills.h"
#include "rillet/math.h"
#include "rillet/model.h"
#include "rillet/nn.h"
#include "rillet/numpy.h"
#include "rillet/random.h"
#include "rillet/reductions.h"
#include "rillet/saving.h"
#include "rillet/tfrecord.h"

namespace rillet::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::HasSubstr;
using ::testing::Not;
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

  /// Replaces the model by one whose output is `body(x, w)`.
  void replace_model(const std::function<Tensor(const Tensor&, const Variable&)>& body,
                     float weight = 2) const {
    const Variable w(Tensor::of({weight, 3.0F}), {.name = "w"});
    save_model(folder.path("model"), {.inputs = {{"x", {DType::float32, {kUnknownDim, 2}}}},
                                      .body = [&](const NamedTensors& in) {
                                        return NamedTensors{{"y", body(in.at("x"), w)}};
                                      }});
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
  EXPECT_EQ(run("cat data.npz | " + train("--output piped", "/dev/stdin")).first, 0);
  EXPECT_EQ(weights("piped"), weights("archive"));
  folder.write("data.csv", "x0,x1,label\n1,2,[3 -4]\n4,5,\"[6, 7]\"\n");
  save_npz(folder.path("two.npz"), {{"x", Tensor::of({1.0F, 2.0F, 4.0F, 5.0F}, {2, 2})},
                                    {"label", Tensor::of({3.0F, -4.0F, 6.0F, 7.0F}, {2, 2})}});
  EXPECT_THAT(run(train("--output table", "data.csv")), Pair(0, HasSubstr("loss")));
  EXPECT_EQ(run(train("--output two", "two.npz")).first, 0);
  EXPECT_EQ(weights("table"), weights("two"));
}

TEST_F(Train, KilledAndResumedEndsWithTheSameBits) {
  EXPECT_EQ(stop_with(SIGKILL, "--batch 2 --checkpoint-every 5").first, -SIGKILL);
  expect_resuming_gives_the_same_bits("--batch 2");
}

TEST_F(Train, FindsTheRunInAFolderThatIsNamedLikeAKerasFile) {
  ASSERT_EQ(run(train("--output tuned")).first, 0);
  std::filesystem::rename(folder.path("tuned"), folder.path("tuned.h5"));
  EXPECT_THAT(run(train("--output tuned.h5")), Pair(1, HasSubstr("--resume")));
  ASSERT_EQ(run(train("--output tuned.h5 --epochs 2 --resume")).first, 0);
  EXPECT_TENSOR(Checkpoint(checkpoint("tuned.h5")).read("data/position"), "int64[2] [2 0]");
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

TEST_F(Train, RefusesLogitsForProbabilitiesAndLabelsInAnotherLayout) {
  save_npz(folder.path("classes.npz"), {{"x", ones({3, 2})}, {"label", Tensor::of({0, 1, 0})}});
  EXPECT_THAT(run("'" RILLET_PROGRAM "' train model --fetch y --loss sparse_cross_entropy --data "
                  "classes.npz --output o"),
              Pair(1, HasSubstr("For logits, use sparse_softmax_cross_entropy")));
  replace_model([](const Tensor& x, const Variable& w) { return stack({x * w, x, x}, 1); });
  save_npz(folder.path("turned.npz"), {{"x", ones({4, 2})}, {"label", ones({4, 2, 3})}});
  EXPECT_THAT(run(train("--output o", "turned.npz")),
              Pair(1, HasSubstr("labels of the shape [4,3,2], but a batch has [4,2,3]")));
}

TEST_F(Train, RefusesAnOutputThatCannotBeWrittenBeforeItTrains) {
  folder.write("file", "");
  EXPECT_THAT(run(train("--output file/tuned")), Pair(1, Not(HasSubstr("epoch"))));
}

TEST_F(Train, RefusesToOverwriteAnEarlierRun) {
  ASSERT_EQ(run(train("--output tuned --epochs 3")).first, 0);
  const std::vector<float> tuned = weights("tuned");
  EXPECT_THAT(run(train("--output tuned")), Pair(1, HasSubstr("Go on with it with --resume")));
  EXPECT_EQ(weights("tuned"), tuned);
  EXPECT_TENSOR(Checkpoint(checkpoint("tuned")).read("data/position"), "int64[2] [3 0]");
}

TEST_F(Train, ResumingNamesWhatDiffers) {
  const auto scaled = [](float factor) {
    return [factor](const Tensor& x, const Variable& w) { return x * w * factor; };
  };
  replace_model(scaled(2));
  ASSERT_EQ(run(train("--output tuned")).first, 0);
  const std::string resume = "--output tuned --epochs 2 --resume ";
  const auto expect_refusal = [&](const std::string& command, const std::string& text) {
    EXPECT_THAT(run(command), Pair(1, HasSubstr(text)));
  };
  expect_refusal(train(resume + "--batch 16"), "(--batch): was 32, is 16");
  expect_refusal(train(resume + "--seed 4"), "(--seed): was 0, is 4");
  expect_refusal(train(resume + "--optimizer adamw"), "(--optimizer): was adam, is adamw");
  expect_refusal(train(resume + "--learning-rate 0.5"), "(--learning-rate): was 0.001, is 0.5");
  expect_refusal(train(resume + "--shuffle 1"), "(--shuffle): was 65, is 1");
  NamedTensors data = load_npz(folder.path("data.npz"));
  save_npz(folder.path("copy.npz"), data);
  data["label"] = data["label"] + 1;
  save_npz(folder.path("other.npz"), data);
  expect_refusal(train(resume, "other.npz"), "the data set (--data): was 65 elements");
  replace_model(scaled(3));
  expect_refusal(train(resume), "the model's graph: was");
  replace_model(scaled(2), 5);
  expect_refusal(train(resume), "the model's initial weights: was");

  replace_model(scaled(2));
  EXPECT_THAT(run(train(resume + "--checkpoint-every 2 --validation other.npz", "copy.npz")),
              Pair(0, HasSubstr("resuming after step 3")));
}

TEST_F(Train, ResumesAModelThatIsTunedInPlace) {
  ASSERT_EQ(run(train("--output whole --epochs 3")).first, 0);
  for (const char* epochs : {"1", "2", "3"})
    EXPECT_EQ(run(train(std::string("--output model --resume --epochs ") + epochs)).first, 0);
  EXPECT_EQ(weights("model"), weights("whole"));
}

TEST_F(Train, RandomOpsResumeToTheSameBitsWithOrWithoutValidation) {
  replace_model([](const Tensor& x, const Variable& w) {
    return dropout(dropout(x, 0.5), 0.25, {.seed = 1}) * w;
  });
  EXPECT_EQ(stop_with(SIGINT, "--batch 2 --validation data.npz").first, 130);
  expect_resuming_gives_the_same_bits("--batch 2");
  ASSERT_EQ(run(train("--output a --shuffle 1")).first, 0);
  ASSERT_EQ(run(train("--output b --shuffle 1 --seed 1")).first, 0);
  EXPECT_NE(weights("a"), weights("b"));
}

TEST_F(Train, ValidationChangesNoVariable) {
  const Variable calls(0.0F, {.name = "calls", .trainable = false});
  replace_model([&](const Tensor& x, const Variable& w) {
    calls.assign_add(1);
    return x * w;
  });
  ASSERT_EQ(run(train("--output tuned --validation data.npz")).first, 0);
  EXPECT_EQ(load(folder.path("tuned")).variable("calls").read().item<float>(), 3);
  EXPECT_THAT(run(train("--output o --freeze calls")), Pair(1, HasSubstr("cannot be frozen")));
}

TEST_F(Train, NeverTrainsAloneAmongOtherRanks) {
  for (const char* launcher :
       {"SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2 SLURM_NTASKS=2 SLURM_PROCID=0",
        "WORLD_SIZE=2 RANK=1"}) {
    EXPECT_THAT(run(std::string("env ") + launcher + " " + train("--output o")),
                Pair(1, HasSubstr("cannot join them")));
  }
  EXPECT_FALSE(Checkpoint::exists(checkpoint("o")));
  EXPECT_EQ(run("env SLURM_JOB_ID=7 SLURM_NTASKS=4 SLURM_PROCID=0 " + train("--output o")).first,
            0);
}

class Stored : public Train {
 protected:
  Stored() {
    std::filesystem::copy(RILLET_STORED_FILES, folder.path(""),
                          std::filesystem::copy_options::recursive);
  }

  void expect_result(const std::string& model, const std::string& folder_of_case,
                     const std::string& expected) const {
    const std::string command = "'" RILLET_PROGRAM "' run " + folder_of_case + "/" + model +
                                " --fetch y --output y.npy --inputs " + folder_of_case;
    ASSERT_THAT(run(command + "/inputs.npz"), Pair(0, ""));
    const Tensor wanted = load_npz(folder.path(folder_of_case + "/" + expected)).at("y");
    EXPECT_THAT(load_npy(folder.path("y.npy")).to_vector<float>(),
                Pointwise(FloatNear(1e-4), wanted.to_vector<float>()));
  }
};

TEST_F(Stored, ModelsOpen) {
  expect_result("graph.pb", "frozen", "expected.npz");
  expect_result("model", "loop", "expected.npz");
}

TEST_F(Stored, ARunResumesButNotWithAnotherOptimiser) {
  const std::string command =
      "'" RILLET_PROGRAM
      "' train run/base --data run/data.npz --loss sparse_softmax_cross_entropy "
      "--learning-rate 0.05 --output run/tuned --epochs 3 --resume";
  EXPECT_THAT(run(command + " --optimizer sgd"), Pair(1, HasSubstr("another optimiser")));
  EXPECT_THAT(run(command), Pair(0, Not(HasSubstr("epoch 1"))));
  expect_result("tuned", "run", "after_three_epochs.npz");
}

#ifdef MPIRUN
TEST_F(Train, RanksShareMovingAveragesAndResumeTheirOwnDraws) {
  const Variable average(zeros({2}), {.name = "average", .trainable = false});
  replace_model([&](const Tensor& x, const Variable& w) {
    average.assign(0.5 * average + 0.5 * mean(x, 0));
    return dropout(x, 0.5) * w;
  });
  ASSERT_EQ(run(train("--output one --epochs 2")).first, 0);
  ASSERT_EQ(run(MPIRUN " -n 2 " + train("--output whole --epochs 2")).first, 0);
  ASSERT_EQ(run(MPIRUN " -n 2 " + train("--output parts")).first, 0);
  ASSERT_EQ(run(MPIRUN " -n 2 " + train("--output parts --epochs 2 --resume")).first, 0);
  EXPECT_EQ(weights("parts"), weights("whole"));
  const auto average_in = [&](const char* output) {
    return load(folder.path(output)).variable("average").read().to_vector<float>();
  };
  EXPECT_THAT(average_in("whole"), Pointwise(FloatNear(1e-5), average_in("one")));
}

TEST_F(Train, RanksTuneFromATableAndResumeToTheSameBits) {
  replace_model([](const Tensor& x, const Variable& w) { return tanh(matmul(x, matrix_diag(w))); });
  std::string table = "a;b;Kind\n";
  for (int i = 0; i < 41; ++i)
    table += std::to_string(i % 7 - 3) + ";" + std::to_string(i % 3) +
             (i % 7 < 3 ? ";low\n" : ";high\n");
  folder.write("data.csv", table);
  const std::string command =
      "'" RILLET_PROGRAM
      "' train model --data data.csv --label kind --threads 1 "
      "--new-head --lora 1 --batch 5 --accumulate 2 --class-weights balanced --warmup 2 "
      "--validation-split 0.2 --patience 9 --learning-rate 0.1 --output ";
  ASSERT_EQ(run(command + "one --epochs 3").first, 0);
  ASSERT_EQ(run(MPIRUN " -n 2 " + command + "whole --epochs 3").first, 0);
  ASSERT_EQ(run(MPIRUN " -n 2 " + command + "parts").first, 0);
  ASSERT_EQ(run(MPIRUN " -n 2 " + command + "parts --epochs 3 --resume").first, 0);
  const auto head_of = [&](const char* output) {
    return load(folder.path(output)).variable("head/kernel").read().to_vector<float>();
  };
  EXPECT_EQ(head_of("parts"), head_of("whole"));
  EXPECT_THAT(head_of("whole"), Pointwise(FloatNear(1e-4), head_of("one")));
  EXPECT_THAT(run(MPIRUN " -n 2 '" RILLET_PROGRAM "' evaluate whole --data data.csv"),
              Pair(0, HasSubstr("41 examples: loss")));
  EXPECT_THAT(run("'" RILLET_PROGRAM "' run whole --input x=[-3,0]"), Pair(0, HasSubstr("low (")));
  ASSERT_EQ(run("'" RILLET_PROGRAM "' run whole --data data.csv --output out.csv").first, 0);
  EXPECT_THAT(folder.read("out.csv"),
              HasSubstr("a,b,Kind,prediction,probability\n-3,0,low,low,0."));
}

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
