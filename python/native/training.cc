// Variables, gradients, optimisers and their schedules.
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>

#include "binding.h"
#include "rillet/detail/resumable_tape.h"
#include "rillet/model.h"
#include "rillet/nn.h"
#include "rillet/optimizers.h"
#include "rillet/training_checkpoint.h"

namespace rillet::python {
namespace {

using Tape = detail::ResumableTape;
using Schedule = LearningRate::Schedule;

template <Operation (Variable::*kUpdate)(const Operand&) const>
Operation update(const Variable& variable, const Tensor& value) {
  return (variable.*kUpdate)(value);
}

void bind_variables(nb::module_& module) {
  nb::class_<Variable>(module, "Variable")
      .def(nb::new_([](const Tensor& initial, const std::string& name, bool trainable) {
        const ReleasedGil released;
        return Variable(initial, {.name = name, .trainable = trainable});
      }))
      .def_prop_ro("name", &Variable::name)
      // All copies of a variable share one name, so its address tells variables apart.
      .def_prop_ro("identity",
                   [](const Variable& one) { return reinterpret_cast<uintptr_t>(&one.name()); })
      .def_prop_ro("dtype", &Variable::dtype)
      .def_prop_rw("trainable", &Variable::trainable, &Variable::set_trainable)
      .def("handle", &Variable::handle)
      .def("shape", &Variable::shape, kWithoutGil)
      .def("read", &Variable::read, kWithoutGil)
      .def("assign", update<&Variable::assign>, kWithoutGil)
      .def("assign_add", update<&Variable::assign_add>, kWithoutGil)
      .def("assign_sub", update<&Variable::assign_sub>, kWithoutGil)
      .def(
          "rows",
          [](const Variable& table, const Tensor& ids) { return embedding_lookup(table, ids); },
          kWithoutGil);
}

GradientOptions gradient_options(const std::vector<std::optional<Tensor>>& upstream,
                                 const Tensors& stop_at, bool zeros_if_unconnected) {
  GradientOptions options{.stop_at = stop_at, .zeros_if_unconnected = zeros_if_unconnected};
  for (const std::optional<Tensor>& one : upstream)
    options.upstream.push_back(one.value_or(Tensor()));
  return options;
}

// A source is a tensor, or a variable's handle.
void bind_gradients(nb::module_& module) {
  nb::class_<Gradient>(module, "Gradient")
      .def(nb::init<>())
      .def(nb::init<Tensor>())
      .def_prop_ro("connected", &Gradient::connected)
      .def_prop_ro("is_sparse", &Gradient::is_sparse)
      .def("values", &Gradient::values)
      .def("indices", &Gradient::indices)
      .def("dense_shape", &Gradient::dense_shape)
      .def("dense", &Gradient::dense, kWithoutGil);
  nb::class_<GradientOptions>(module, "GradientOptions").def(nb::new_(&gradient_options));
  nb::class_<Tape>(module, "GradientTape")
      .def(nb::init<>())
      .def("stop", &Tape::stop)
      .def("resume", &Tape::resume)
      .def("watch", [](Tape& tape, const Tensor& source) { tape.watch(source); })
      .def("watched_variables", &Tape::watched_variables)
      .def(
          "gradients",
          [](const Tape& tape, const Tensors& targets, const Tensors& sources,
             const GradientOptions& options) { return tape.gradients(targets, sources, options); },
          kWithoutGil)
      .def(
          "jacobian",
          [](const Tape& tape, const Tensor& target, const Tensor& source) {
            return tape.jacobian(target, source);
          },
          kWithoutGil);
  module.def(
      "gradients",
      [](const Tensors& targets, const Tensors& sources, const GradientOptions& options) {
        return gradients(targets, sources, options);
      },
      kWithoutGil);
  module.def(
      "custom_gradient",
      [](const Tensor& result, const Tensors& inputs, const BackwardFunction& backward) {
        return custom_gradient(result, inputs, backward);
      },
      kWithoutGil);
}

void bind_optimizers(nb::module_& module) {
  using Limit = std::optional<double>;
  using Common = const OptimizerOptions&;
  using Rate = const LearningRate&;
  nb::class_<OptimizerOptions>(module, "OptimizerOptions")
      .def(nb::init<Limit, Limit, Limit>(), nb::arg().none(), nb::arg().none(), nb::arg().none());
  nb::class_<Optimizer>(module, "Optimizer")
      .def_static("sgd",
                  [](Rate rate, Common common, double momentum, bool nesterov) -> Optimizer {
                    return SGD({rate, momentum, nesterov}, common);
                  })
      .def_static("adam",
                  [](Rate rate, Common common, double beta1, double beta2, double epsilon,
                     bool amsgrad) -> Optimizer {
                    return Adam({rate, beta1, beta2, epsilon, amsgrad}, common);
                  })
      .def_static(
          "adamw",
          [](Rate rate, Common common, double decay, double beta1, double beta2, double epsilon,
             bool amsgrad, const std::function<bool(const Variable&)>& exclude) -> Optimizer {
            return AdamW({rate, decay, beta1, beta2, epsilon, amsgrad, exclude}, common);
          })
      .def_static("adagrad",
                  [](Rate rate, Common common, double initial, double epsilon) -> Optimizer {
                    return Adagrad({rate, initial, epsilon}, common);
                  })
      .def_static("adadelta",
                  [](Rate rate, Common common, double rho, double epsilon) -> Optimizer {
                    return Adadelta({rate, rho, epsilon}, common);
                  })
      .def_static("rmsprop",
                  [](Rate rate, Common common, double rho, double momentum, double epsilon,
                     bool centered) -> Optimizer {
                    return RMSProp({rate, rho, momentum, epsilon, centered}, common);
                  })
      .def("apply_gradients", &Optimizer::apply_gradients, kWithoutGil)
      .def("build", &Optimizer::build, kWithoutGil)
      .def("variables", &Optimizer::variables, kWithoutGil)
      .def("step", &Optimizer::step)
      .def("learning_rate", &Optimizer::learning_rate, kWithoutGil);
}

void bind_checkpoints(nb::module_& module) {
  using Place = std::pair<int64_t, int64_t>;
  nb::class_<TrainingCheckpoint>(module, "TrainingCheckpoint")
      .def(nb::new_([](const std::string& prefix, const std::vector<Variable>& variables,
                       const Optimizer& optimizer, const TrainingCheckpoint::Settings& settings) {
        const ReleasedGil released;
        return TrainingCheckpoint(prefix, variables, optimizer, settings);
      }))
      .def_static(
          "of_model",
          [](const std::string& prefix, const Model& model, const Optimizer& optimizer,
             const TrainingCheckpoint::Settings& settings) {
            return TrainingCheckpoint(prefix, model, optimizer, settings);
          },
          kWithoutGil)
      .def(
          "save",
          [](const TrainingCheckpoint& checkpoint, int64_t epoch, int64_t index) {
            checkpoint.save({epoch, index});
          },
          kWithoutGil)
      .def(
          "restore",
          [](const TrainingCheckpoint& checkpoint) -> std::optional<Place> {
            const std::optional<DatasetPosition> position = checkpoint.restore();
            if (!position) return std::nullopt;
            return Place(position->epoch, position->index);
          },
          kWithoutGil);
}

void bind_schedules(nb::module_& module) {
  nb::class_<LearningRate>(module, "LearningRate")
      .def(nb::init<double>())
      .def(nb::init<Schedule>())
      .def("__call__", &LearningRate::operator(), kWithoutGil)
      .def_static("exponential_decay",
                  [](double initial, int64_t steps, double factor, bool staircase) {
                    return schedules::exponential_decay(initial, steps, factor, {staircase});
                  })
      .def_static("inverse_time_decay",
                  [](double initial, int64_t steps, double decay, bool staircase) {
                    return schedules::inverse_time_decay(initial, steps, decay, {staircase});
                  })
      .def_static("piecewise_constant", schedules::piecewise_constant)
      .def_static("polynomial_decay", schedules::polynomial_decay)
      .def_static("cosine_decay", schedules::cosine_decay)
      .def_static("warmup", schedules::warmup);
}

}  // namespace

void bind_training(nb::module_& module) {
  bind_variables(module);
  bind_gradients(module);
  bind_schedules(module);
  bind_optimizers(module);
  bind_checkpoints(module);
}

}  // namespace rillet::python
