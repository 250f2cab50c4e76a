// TensorFlow Serving's configuration files. A field that is not supported is an error.
#pragma once

#include "core/options.h"
#include "files.pb.h"

namespace rillet::serve {

/// The contents of --model_config_file, or else the one model on the command line.
tensorflow::serving::ModelServerConfig models_named_by(const Options& options);
void check_models(const tensorflow::serving::ModelServerConfig& config);

/// Each changes `options` as the file says.
void read_batching_file(const std::string& path, Options& options);
void read_monitoring_file(const std::string& path, Options& options);
void read_ssl_file(const std::string& path, Options& options);

}  // namespace rillet::serve
