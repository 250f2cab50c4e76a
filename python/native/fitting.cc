// Fine-tuning: examples, heads and adapters, `fit` and `evaluate`.
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>

#include "binding.h"
#include "rillet/error.h"
#include "rillet/fit.h"

namespace rillet::python {
namespace {

/// Ctrl-C first brings a checkpoint, and then its own exception.
FitResult fit_until_signal(const Model& model, const Examples& examples, FitOptions options) {
  std::optional<nb::python_error> interruption;
  options.should_stop = [&] {
    const nb::gil_scoped_acquire held;
    if (!interruption && PyErr_CheckSignals() != 0) interruption.emplace();
    return interruption.has_value();
  };
  try {
    const ReleasedGil released;
    return fit(model, examples, options);
  } catch (const Error& error) {
    if (interruption && error.code() == ErrorCode::cancelled) throw nb::python_error(*interruption);
    throw;
  }
}

nb::bytes as_bytes(const std::string& text) { return nb::bytes(text.data(), text.size()); }

void bind_results(nb::module_& module) {
  nb::class_<Scores>(module, "Scores")
      .def_ro("loss", &Scores::loss)
      .def_ro("accuracy", &Scores::accuracy)
      .def_ro("mean_absolute_error", &Scores::mean_absolute_error);
  nb::class_<Epoch>(module, "Epoch")
      .def_ro("number", &Epoch::number)
      .def_ro("training", &Epoch::training)
      .def_ro("validation", &Epoch::validation);
  nb::class_<ScoredExample>(module, "ScoredExample").def("contents", [](const ScoredExample& it) {
    return std::tuple(as_bytes(it.source), as_bytes(it.text), as_bytes(it.picture), it.label,
                      it.prediction, it.loss);
  });
  nb::class_<Evaluation>(module, "Evaluation")
      .def_ro("task", &Evaluation::task)
      .def_ro("examples", &Evaluation::examples)
      .def_ro("scores", &Evaluation::scores)
      .def_ro("confusion", &Evaluation::confusion)
      .def_ro("worst", &Evaluation::worst);
  nb::class_<FitResult>(module, "FitResult")
      .def_ro("model", &FitResult::model)
      .def_ro("history", &FitResult::history)
      .def_ro("kept_epoch", &FitResult::kept_epoch)
      .def_ro("validation", &FitResult::validation);
}

void bind_fitting_options(nb::module_& module) {
  nb::class_<LoraOptions>(module, "LoraOptions")
      .def(nb::init<>())
      .def_rw("rank", &LoraOptions::rank)
      .def_rw("alpha", &LoraOptions::alpha)
      .def_rw("weights", &LoraOptions::weights)
      .def_rw("signature", &LoraOptions::signature)
      .def_rw("seed", &LoraOptions::seed);
  nb::class_<FitOptions>(module, "FitOptions")
      .def(nb::init<>())
      .def_rw("task", &FitOptions::task)
      .def_rw("new_head", &FitOptions::new_head)
      .def_rw("head_features", &FitOptions::head_features)
      .def_rw("lora", &FitOptions::lora)
      .def_rw("freeze", &FitOptions::freeze)
      .def_rw("inference_mode", &FitOptions::inference_mode)
      .def_rw("regularizers", &FitOptions::regularizers)
      .def_rw("training_signature", &FitOptions::training_signature)
      .def_rw("move_statistics", &FitOptions::move_statistics)
      .def_rw("epochs", &FitOptions::epochs)
      .def_rw("batch", &FitOptions::batch)
      .def_rw("accumulate", &FitOptions::accumulate)
      .def_rw("shuffle", &FitOptions::shuffle)
      .def_rw("seed", &FitOptions::seed)
      .def_rw("augment", &FitOptions::augment)
      .def_rw("class_weights", &FitOptions::class_weights)
      .def_rw("balance_classes", &FitOptions::balance_classes)
      .def_rw("optimizer", &FitOptions::optimizer)
      .def_rw("learning_rate", &FitOptions::learning_rate)
      .def_rw("base_rate", &FitOptions::base_rate)
      .def_rw("warmup", &FitOptions::warmup)
      .def_rw("decay", &FitOptions::decay)
      .def_rw("momentum", &FitOptions::momentum)
      .def_rw("clip_norm", &FitOptions::clip_norm)
      .def_rw("validation", &FitOptions::validation)
      .def_rw("validation_split", &FitOptions::validation_split)
      .def_rw("patience", &FitOptions::patience)
      .def_rw("output", &FitOptions::output)
      .def_rw("checkpoint_every", &FitOptions::checkpoint_every)
      .def_rw("resume", &FitOptions::resume)
      .def_rw("in_place", &FitOptions::in_place)
      .def_rw("log", &FitOptions::log)
      .def_rw("notes", &FitOptions::notes)
      .def_rw("show_progress", &FitOptions::show_progress)
      .def_rw("on_epoch", &FitOptions::on_epoch);
  nb::class_<EvaluateOptions>(module, "EvaluateOptions")
      .def(nb::init<Task, std::optional<int64_t>, Notes>(), nb::arg(), nb::arg().none(),
           nb::arg().none());
}

}  // namespace

void bind_fitting(nb::module_& module) {
  nb::class_<Examples>(module, "Examples")
      .def_static(
          "of_paths", [](const std::vector<std::string>& paths) { return Examples(paths); },
          kWithoutGil)
      .def_static(
          "of_dataset", [](const Dataset& dataset) { return Examples(dataset); }, kWithoutGil)
      .def("size", &Examples::size)
      .def("split", &Examples::split, kWithoutGil);
  bind_results(module);
  bind_fitting_options(module);
  nb::class_<Lora>(module, "Lora")
      .def_static(
          "of", [](const Model& model, const LoraOptions& options) { return Lora(model, options); },
          kWithoutGil)
      .def("model", &Lora::model)
      .def("variables", &Lora::variables)
      .def("merges_whole", &Lora::merges_whole)
      .def("merge", &Lora::merge, kWithoutGil);
  using Text = const std::string&;
  module.def(
      "with_new_head",
      [](const Model& model, int64_t units, Text activation, Text features, Text signature,
         Text output) {
        const NewHead head = with_new_head(model, units, {activation, features, signature, output});
        return std::pair(head.model, head.variables);
      },
      kWithoutGil);
  module.def("fit", fit_until_signal);
  module.def("evaluate", evaluate, kWithoutGil);
  module.def("predict", predict, kWithoutGil);
  module.def("save_predictions", save_predictions, kWithoutGil);
  module.def("report_page", report_page, kWithoutGil);
}

}  // namespace rillet::python
