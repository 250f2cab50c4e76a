// The `rillet` program: its command line and its exit status.
#include <CLI/CLI.hpp>
#include <cstdio>
#include <map>
#include <system_error>

#include "guards.h"
#include "options.h"
#include "rillet/custom_op.h"
#include "rillet/error.h"
#include "rillet/text.h"
#include "system.h"

namespace rillet::cli {
namespace {

enum ExitStatus : uint8_t {
  kDone = 0,
  kRefused = 1,
  kWrongUsage = 2,
  kUnsupported = 3,
  kInterrupted = 130
};

/// A flag that may be given many times, each with one value.
CLI::Option* add_list(CLI::App& command, const std::string& flag, std::vector<std::string>& values,
                      const std::string& value_name, const std::string& description) {
  return command.add_option(flag, values, description)
      ->type_name(value_name)
      ->allow_extra_args(false);
}

void add_model_flags(CLI::App& command, Options& options) {
  command
      .add_option("model", options.model,
                  "A SavedModel, GraphDef or MetaGraph, a .keras, .h5 or .tflite file, or an "
                  "archive of one")
      ->type_name("PATH")
      ->required();
  command.add_option("--tags", options.load.tags, "The tags of a SavedModel's graph [serve]")
      ->type_name("A,B")
      ->delimiter(',')
      ->allow_extra_args(false);
  command.add_flag("--dequantize", options.load.dequantize,
                   "Makes a quantised .tflite model one of float32");
  command.add_option("--checkpoint", options.load.checkpoint, "Where the variables' values are")
      ->type_name("PREFIX");
  add_list(command, "--plugin", options.plugins, "LIBRARY", "A shared library of custom ops");
  add_list(command, "--allow-read", options.load.readable, "PATH",
           "A file or folder that the model may read, besides its own");
  command.add_option("--timeout", options.timeout, "Gives up after so long")
      ->type_name("SECONDS")
      ->check(CLI::Range(0.0, 1e9).description(""));
  command
      .add_option("--max-memory", options.load.max_memory, "Bytes that it may hold, such as 2GB")
      ->transform(CLI::AsSizeValue(false).description(""))
      ->type_name("SIZE");
}

void add_runtime_flags(CLI::App& command, Options& options) {
  command.add_option("--signature", options.signature, "The signature to call [serving_default]")
      ->type_name("KEY");
  static const std::map<std::string, Backend> backends = {
      {"cpu", Backend::cpu}, {"reference", Backend::reference}, {"cuda", Backend::cuda}};
  const auto set_backend = [&](const std::string& name) {
    options.load.runtime.backend = backends.at(name);
  };
  command.add_option_function<std::string>("--backend", set_backend, "What computes [cpu]")
      ->check(CLI::IsMember(backends));
  command.add_option("--threads", options.load.runtime.threads, "How many [one for each core]")
      ->check(CLI::Range(0, 1024).description(""));
  RuntimeOptions& runtime = options.load.runtime;
  command.add_option("--gpu", runtime.gpu, "Which one cuda uses [0, or one for each rank]")
      ->type_name("NUMBER");
  command.add_flag("--tf32", runtime.tf32, "Lets a GPU multiply faster, with 10 bits of precision");
  command.add_flag("--winograd", runtime.winograd,
                   "Faster 3x3 convolutions, whose rounding errors reach nearby outputs");
  const auto set_precision = [&](const std::string& name) {
    runtime.precision = name == "bfloat16" ? Precision::bfloat16 : Precision::float32;
  };
  command
      .add_option_function<std::string>("--precision", set_precision,
                                        "Of float32 products, where that is faster [float32]")
      ->check(CLI::IsMember({"float32", "bfloat16"}));
  command.add_flag("--log-placement", runtime.log_placement, "Prints where each step runs");
}

template <class Count>
CLI::Option* add_count(CLI::App& command, const std::string& flag, Count& value,
                       const std::string& description) {
  return command.add_option(flag, value, description)
      ->check(CLI::Range(1, INT32_MAX).description(""));
}

void add_pixel_range(CLI::App& command, Options& options) {
  command
      .add_option_function<PixelRange>(
          "--pixel-range", [&](const PixelRange& range) { options.task.pixel_range = range; },
          "Black and white in float images [the model's own, or 0,1]")
      ->type_name("LOW,HIGH")
      ->delimiter(',');
}

/// Splits NAME=VALUE at its last '=', since a value has none.
std::pair<std::string, std::string> split_assignment(const std::string& text,
                                                     const std::string& form) {
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos) throw CLI::ValidationError(form + ", not '" + text + "'");
  return {text.substr(0, equals), text.substr(equals + 1)};
}

CLI::Option* add_data_flags(CLI::App& command, Options& options, const std::string& description) {
  using Texts = std::vector<std::string>;
  using Size = std::pair<int64_t, int64_t>;
  Task& task = options.task;
  CLI::Option* data = add_list(
      command, "--data", options.data, "PATH",
      description + ": a folder of pictures or sounds, or CSV, JSON Lines, TFRecord or .npz files");
  const auto set_columns = [&](const Texts& all) {
    for (const std::string& text : all) {
      const auto [input, names] = split_assignment(text, "--column takes INPUT=A,B");
      task.columns[input] = CLI::detail::split(names, ',');
    }
  };
  command
      .add_option("--label", task.label, "The column, feature or array with the targets [label]")
      ->type_name("NAME");
  command
      .add_option_function<Texts>("--column", set_columns,
                                  "The columns of an input [its name, or the rest]")
      ->type_name("INPUT=A,B")
      ->allow_extra_args(false);
  command
      .add_option_function<Size>(
          "--image-size", [&](const Size& size) { task.image_size = size; },
          "For a model that takes any [the first picture's]")
      ->type_name("HEIGHT,WIDTH")
      ->delimiter(',')
      ->check(CLI::PositiveNumber.description(""));
  return data;
}

void add_call_flags(CLI::App& command, Options& options) {
  add_model_flags(command, options);
  command.add_option("--inputs", options.inputs_archive, "Feeds, keyed by name")
      ->type_name("FILE.npz");
  add_list(command, "--input", options.inputs, "NAME=VALUE",
           "One feed: an .npy file, an image, a literal, or any file's bytes for a string");
  add_list(command, "--before", options.before, "NAME", "A node or signature to run first");
  add_list(command, "--fetch", options.fetches, "NAME", "A result [all of the signature's]");
  add_list(command, "--wrt", options.wrt, "NAME",
           "Adds grad/NAME, the gradient of the sum of the float results");
  add_pixel_range(command, options);
  add_runtime_flags(command, options);
}

void add_scoring_flags(CLI::App& command, Options& options) {
  add_model_flags(command, options);
  add_data_flags(command, options, "Examples with labels")->required();
  add_pixel_range(command, options);
  command.add_option("--loss", options.task.loss, "[as the output and the labels suggest]")
      ->check(CLI::IsMember(loss_names()));
  add_list(command, "--fetch", options.fetches, "KEY",
           "The output that the loss takes [the only one]");
  add_count(command, "--batch", options.fitting.batch,
            "Examples at a time, on all ranks together [32]");
  add_runtime_flags(command, options);
}

void add_evaluate_flags(CLI::App& command, Options& options) {
  add_scoring_flags(command, options);
  command
      .add_option("--report", options.output,
                  "A page with the confusion matrix and the worst examples")
      ->type_name("FILE.html");
}

void add_trainee_flags(CLI::App& command, Options& options) {
  FitOptions& fitting = options.fitting;
  CLI::Option* head = command.add_flag("--new-head", fitting.new_head,
                                       "Replaces the last layer by one that fits the labels");
  command.add_option("--head-from", fitting.head_features, "The tensor that it reads")
      ->type_name("NAME")
      ->needs(head);
  command
      .add_option("--base-rate", fitting.base_rate,
                  "The share of the rate for the weights under it [0.1]")
      ->needs(head);
  CLI::Option* lora = add_count(command, "--lora", options.lora.rank,
                                "Trains only adapters of this rank, and a new head");
  add_list(command, "--lora-weights", options.lora.weights, "PATTERN",
           "The weights that get one [all]")
      ->needs(lora);
  command
      .add_option("--lora-alpha", options.lora.alpha,
                  "Scales adapters by this over their rank [the rank]")
      ->needs(lora);
  add_list(command, "--freeze", fitting.freeze, "PATTERN",
           "Variables to leave alone, such as 'conv*'");
  command.add_flag("--move-statistics", fitting.move_statistics,
                   "Moves batch statistics in spite of a new head or adapters");
  command.add_flag("!--no-regularizers", fitting.regularizers,
                   "Leaves out a Keras model's regularisers and constraints");
  CLI::Option* inference_mode = command.add_flag("--inference-mode", fitting.inference_mode,
                                                 "Keeps dropout off and batch statistics fixed");
  command
      .add_option("--training-signature", fitting.training_signature,
                  "Another signature to take the steps through")
      ->type_name("KEY")
      ->excludes(inference_mode);
}

void add_step_flags(CLI::App& command, FitOptions& fitting) {
  add_count(command, "--epochs", fitting.epochs, "Passes over the data [1]");
  add_count(command, "--accumulate", fitting.accumulate, "Batches in each step [1]");
  add_count(command, "--shuffle", fitting.shuffle,
            "The shuffle's buffer; 1 keeps the order [all examples]");
  command.add_option("--seed", fitting.seed,
                     "Chooses the order of the examples, and random draws [0]");
  add_list(command, "--augment", fitting.augment, "A,B", "Random changes to pictures")
      ->delimiter(',')
      ->check(CLI::IsMember({"flip", "rotate", "shift", "zoom", "brightness", "contrast"}));
  const auto set_weights = [&](const std::vector<std::string>& all) {
    for (const std::string& text : all) {
      fitting.balance_classes |= text == "balanced";
      if (text == "balanced") continue;
      const auto [name, weight] =
          split_assignment(text, "--class-weights takes balanced, or CLASS=WEIGHT");
      if (!CLI::detail::lexical_cast(weight, fitting.class_weights[name]))
        throw CLI::ValidationError("the weight of a class must be a number, not '" + weight + "'");
    }
  };
  command
      .add_option_function<std::vector<std::string>>("--class-weights", set_weights,
                                                     "Factors on the loss")
      ->type_name("balanced|CLASS=X,...")
      ->delimiter(',')
      ->allow_extra_args(false);
  command.add_option("--optimizer", fitting.optimizer, "The rule for updates [adam]")
      ->check(CLI::IsMember({"adam", "adamw", "sgd", "rmsprop", "adagrad", "adadelta"}));
  command.add_option("--learning-rate", fitting.learning_rate, "The size of a step [0.001]")
      ->check(CLI::NonNegativeNumber);
  command.add_option("--warmup", fitting.warmup,
                     "Steps in which the rate rises, or below 1 their share [0]");
  command.add_option("--decay", fitting.decay, "How it then falls to 0 [none]")
      ->check(CLI::IsMember({"none", "linear", "cosine"}));
  command.add_option("--momentum", fitting.momentum, "For sgd and rmsprop [0]");
  command.add_option("--clip-norm", fitting.clip_norm, "Limits the norm of all gradients together");
  command.add_flag("--bfloat16", fitting.exchange_bfloat16,
                   "Under mpirun, exchanges gradients as bfloat16");
}

void add_train_flags(CLI::App& command, Options& options) {
  FitOptions& fitting = options.fitting;
  command
      .add_option("--output", options.output,
                  "Where the tuned SavedModel goes, or for a Keras model a .keras or .h5 file")
      ->type_name("DIR")
      ->required();
  add_scoring_flags(command, options);
  add_trainee_flags(command, options);
  add_step_flags(command, fitting);
  CLI::Option* validation = add_list(command, "--validation", options.validation, "PATH",
                                     "Examples to score after each epoch");
  command
      .add_option("--validation-split", fitting.validation_split,
                  "The share of --data to hold out for that")
      ->type_name("SHARE")
      ->excludes(validation);
  add_count(command, "--patience", fitting.patience,
            "Stops after so many epochs without a better validation loss, and keeps the best");
  add_count(command, "--checkpoint-every", fitting.checkpoint_every,
            "Steps between checkpoints [1000]");
  command.add_flag("--resume", fitting.resume, "Goes on from the checkpoint in DIR");
  command.add_option("--log", fitting.log, "Where to write events for TensorBoard")
      ->type_name("DIR");
}

void add_graph_flags(CLI::App& command, Options& options) {
  DrawOptions& drawing = options.drawing;
  command.add_option("--output", options.output, "The picture [DOT on standard output]")
      ->type_name("FILE.svg|png|pdf|dot");
  command.add_option("--depth", drawing.depth, "How many levels of names show [about a page]")
      ->check(CLI::Range(1, INT32_MAX).description(""));
  add_list(command, "--expand", drawing.expand, "SCOPE", "A scope to open, whatever the depth");
  command.add_option("--focus", drawing.focus, "Draws only this scope and its neighbours")
      ->type_name("SCOPE");
  CLI::Option* all = command.add_flag("--all-nodes", drawing.all_nodes,
                                      "Also constants, variables, shape arithmetic and savers");
  CLI::Option* plan = command
                          .add_flag("--plan", options.plan,
                                    "Runs the model, on zeros by default, and draws its steps")
                          ->excludes(all);
  add_call_flags(command, options);
  for (const char* flag :
       {"--inputs", "--input", "--before", "--wrt", "--pixel-range", "--backend", "--threads",
        "--gpu", "--tf32", "--winograd", "--precision", "--log-placement"})
    command.get_option(flag)->needs(plan);
}

void add_run_flags(CLI::App& command, Options& options) {
  add_call_flags(command, options);
  command.add_option("--output", options.output, "Saves the results instead of showing them")
      ->type_name("FILE.npz|npy|png|csv");
  command.add_flag("--shard", options.shard, "Under mpirun, shares the feeds' rows among ranks");
  CLI::Option* data = add_data_flags(command, options, "Examples to predict for");
  add_count(command, "--batch", options.fitting.batch, "Examples at a time [32]")->needs(data);
  for (const char* flag : {"--input", "--inputs", "--before", "--wrt", "--shard"})
    data->excludes(flag);
}

void add_bench_flags(CLI::App& command, Options& options) {
  add_call_flags(command, options);
  command.add_option("--seconds", options.seconds, "How long to repeat the run [2]");
  CLI::Option* json = command.add_flag("--json", options.json, "Prints one JSON object");
  CLI::Option* profile =
      command.add_flag("--profile", options.profile, "Shows where the time goes, step by step")
          ->excludes(json);
  command.add_option("--top", options.top, "How many steps it lists; 0 lists all [30]")
      ->check(CLI::Range(0, INT32_MAX).description(""))
      ->needs(profile);
  command.add_option("--trace", options.trace, "Writes the first five runs as a Chrome trace")
      ->type_name("FILE.json");
}

void add_inspect_flags(CLI::App& command, Options& options) {
  add_model_flags(command, options);
  command.add_flag("--json", options.json, "Prints one JSON object");
}

void add_freeze_flags(CLI::App& command, Options& options) {
  add_model_flags(command, options);
  command.add_option("--signature", options.signature, "The one to keep [serving_default]")
      ->type_name("KEY");
  add_list(command, "--fetch", options.fetches, "NAME", "A result [all of the signature's]");
  command.add_option("--output", options.output, "The graph, as text if it ends in .pbtxt")
      ->type_name("FILE")
      ->required();
}

void add_quantize_flags(CLI::App& command, Options& options) {
  add_model_flags(command, options);
  static const std::map<std::string, WeightType> types = {
      {"int4", WeightType::int4}, {"int8", WeightType::int8}, {"float16", WeightType::float16}};
  const auto set_type = [&](const std::string& name) {
    options.quantizing.weights = types.at(name);
  };
  command.add_option_function<std::string>("--weights", set_type, "How they are stored [int8]")
      ->check(CLI::IsMember(types));
  add_data_flags(command, options, "Examples, with which products are taken in int8 too");
  add_pixel_range(command, options);
  command.add_option("--examples", options.most_examples, "How many of them it uses at most [256]")
      ->check(CLI::PositiveNumber.description(""));
  command.add_option("--inputs", options.inputs_archive, "One batch, only to measure with")
      ->type_name("FILE.npz");
  add_list(command, "--input", options.inputs, "NAME=VALUE", "One input of that batch");
  command
      .add_option("--tolerance", options.quantizing.tolerance,
                  "The most that outputs may change, such as 0.02")
      ->type_name("SHARE");
  command.add_option("--group-size", options.quantizing.group_size,
                     "How many int4 weights share a scale [32]");
  command.add_option("--output", options.output, "Where the SavedModel goes")
      ->type_name("FOLDER")
      ->required();
  add_runtime_flags(command, options);
}

CLI::App& add_command(CLI::App& app, const std::string& name, const std::string& description,
                      const std::string& example, void (*action)(const Options&),
                      Options& options) {
  return *app.add_subcommand(name, description)
              ->footer("Example:\n  rillet " + name + " " + example)
              ->callback([action, &options] {
                const Guards guards(options);
                set_default_options(options.load.runtime);
                // Integers have no gradients.
                options.load.dequantize |= action == train || !options.wrt.empty();
                for (const std::string& plugin : options.plugins) load_plugin(plugin);
                action(options);
              });
}

/// The server is a program of its own, so that only it needs gRPC. It reads its own flags.
[[noreturn]] void serve(const std::vector<char*>& arguments) try {
  become_program("rillet-serve", arguments);
} catch (const std::system_error& error) {
  throw Error(
      ErrorCode::unimplemented,
      "cannot start rillet-serve: " + error.code().message() +
          ". The Debian package and the archive have it, and so does a build that finds gRPC");
}

int run_command_line(int argc, char** argv) {
  if (argc > 1 && argv[1] == std::string_view("serve")) serve({argv + 2, argv + argc});

  Options options;
  CLI::App app("Runs TensorFlow models without TensorFlow.", "rillet");
  app.set_version_flag("--version", "rillet " RILLET_VERSION);
  app.footer("Example:\n  rillet inspect export/classifier\n\nEach command has its own --help.");
  app.require_subcommand(1);

  add_run_flags(
      add_command(app, "run", "Runs a model once",
                  "export/classifier --input image=cat.jpg --output scores.npz", run, options),
      options);

  add_train_flags(
      add_command(
          app, "train", "Fine-tunes a model",
          "mobilenet.keras --data photos --new-head --validation-split 0.1 --output flowers.keras",
          train, options),
      options);

  add_evaluate_flags(add_command(app, "evaluate", "Scores a model on labelled examples",
                                 "tuned --data held_out.csv", evaluate, options),
                     options);

  add_bench_flags(add_command(app, "bench", "Times a model",
                              "export/classifier --inputs batch.npz --threads 2", bench, options),
                  options);

  add_inspect_flags(
      add_command(app, "inspect", "Describes a model's inputs, outputs and ops, or a checkpoint",
                  "export/classifier", inspect, options),
      options);

  add_graph_flags(
      add_command(app, "graph", "Draws a model's graph, or its compiled plan",
                  "export/classifier --expand block_2 --output graph.svg", graph, options),
      options);

  add_freeze_flags(add_command(app, "freeze", "Writes one GraphDef with the weights as constants",
                               "export/classifier --output frozen.pb", freeze, options),
                   options);

  add_quantize_flags(
      add_command(app, "quantize", "Writes a smaller and faster model, in fewer bits",
                  "export/classifier --data samples.npz --tolerance 0.02 --output small", quantize,
                  options),
      options);

  app.add_subcommand("serve", "Serves models over REST and gRPC, as TensorFlow Serving does");

  add_command(app, "devices", "Lists the CPU and the GPUs", "", devices, options)
      .add_flag("--check", options.checks_devices,
                "Compares each GPU's results with the CPU's, for a few seconds");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? kDone : kWrongUsage;
  }
  return kDone;
}

int report(const char* message, ExitStatus status) {
  std::fprintf(stderr, "rillet: %s\n", printable_lines(message).c_str());
  return status;
}

}  // namespace
}  // namespace rillet::cli

int main(int argc, char** argv) {
  using namespace rillet::cli;
  try {
    return run_command_line(argc, argv);
  } catch (const UsageError& error) {
    return report(error.what(), kWrongUsage);
  } catch (const Interrupted& error) {
    return report(error.what(), kInterrupted);
  } catch (const rillet::Error& error) {
    const bool unsupported = error.code() == rillet::ErrorCode::unimplemented;
    return report(error.what(), unsupported ? kUnsupported : kRefused);
  } catch (const std::bad_alloc&) {
    return report("out of memory", kRefused);
  } catch (const std::exception& error) {
    return report(error.what(), kRefused);
  }
}
