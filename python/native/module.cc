// The module itself: its errors, its options and its parts.
#include <chrono>
#include <thread>

#include "binding.h"
#include "rillet/custom_op.h"
#include "rillet/devices.h"
#include "rillet/error.h"
#include "rillet/options.h"
#include "rillet/random.h"

namespace rillet::python {

ReleasedGil::~ReleasedGil() {
  try {
    PyEval_RestoreThread(thread_);
  } catch (...) {
    // While Python exits, it ends a daemon thread by unwinding its stack. Leaving a destructor that
    // way would abort the process, so the thread waits for the end instead.
    while (true) std::this_thread::sleep_for(std::chrono::hours(1));
  }
}

namespace {

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object make = nb::module_::import_("rillet.errors").attr("_from_library");
    const nb::object raised = make(static_cast<int>(error.code()), nb::bytes(error.what()));
    PyErr_SetObject(raised.type().ptr(), raised.ptr());
  }
}

void bind_options(nb::module_& module) {
  nb::enum_<Backend>(module, "Backend")
      .value("cpu", Backend::cpu)
      .value("reference", Backend::reference)
      .value("cuda", Backend::cuda);
  nb::enum_<Precision>(module, "Precision")
      .value("float32", Precision::float32)
      .value("bfloat16", Precision::bfloat16);
  nb::class_<RuntimeOptions>(module, "RuntimeOptions")
      .def(nb::init<Backend, int, bool, std::optional<int>, bool, bool, Precision>(),
           nb::arg("backend"), nb::arg("threads"), nb::arg("winograd"), nb::arg("gpu").none(),
           nb::arg("tf32"), nb::arg("log_placement"), nb::arg("precision"))
      .def_ro("backend", &RuntimeOptions::backend)
      .def_ro("threads", &RuntimeOptions::threads)
      .def_ro("winograd", &RuntimeOptions::winograd)
      .def_ro("gpu", &RuntimeOptions::gpu)
      .def_ro("tf32", &RuntimeOptions::tf32)
      .def_ro("log_placement", &RuntimeOptions::log_placement)
      .def_ro("precision", &RuntimeOptions::precision);
  nb::class_<DeviceInfo>(module, "DeviceInfo")
      .def_ro("name", &DeviceInfo::name)
      .def_ro("description", &DeviceInfo::description)
      .def_ro("memory_bytes", &DeviceInfo::memory_bytes);
  module.def("list_devices", list_devices, kWithoutGil);
  module.def("default_options", default_options);
  module.def("set_default_options", set_default_options);
  module.def("set_random_seed", set_random_seed, nb::arg("seed").none());
  module.def("load_plugin", load_plugin, kWithoutGil);
}

}  // namespace
}  // namespace rillet::python

NB_MODULE(_core, module) {
  using namespace rillet::python;
  // Whatever a daemon thread or another extension still holds at exit would count as a leak.
  nb::set_leak_warnings(nb::cast<bool>(nb::module_::import_("sys").attr("flags").attr("dev_mode")));
  nb::register_exception_translator(translate_error);
  module.attr("version") = RILLET_VERSION;
  bind_options(module);
  bind_tensors(module);
  bind_ops(module);
  bind_routines(module);
  bind_graphs(module);
  bind_training(module);
  bind_models(module);
  bind_layers(module);
  bind_datasets(module);
  bind_fitting(module);
}
