// What a host asks of Rillet in these tests: files, threads, text and errors.
#include <rillet/rillet.h>

#include <filesystem>
#include <iostream>
#include <random>
#include <sstream>

namespace rl = rillet;

namespace {

bool runs_a_saved_model(const std::string& folder) {
  constexpr int64_t kSize = 256;
  const rl::Variable weights(rl::ones({kSize, kSize}));
  rl::save_model(folder, {.inputs = {{"x", {rl::DType::float32, {kSize, kSize}}}},
                          .body = [&](const rl::NamedTensors& inputs) {
                            return rl::NamedTensors{{"y", rl::matmul(inputs.at("x"), weights)}};
                          }});
  const rl::Model model = rl::load(folder, {.runtime = {.threads = 3}});
  std::filesystem::remove_all(folder);
  return rl::max(model({{"x", rl::ones({kSize, kSize})}}).at("y")).item<float>() == kSize;
}

bool shares_the_hosts_runtime() {
  std::ostringstream text;
  text << rl::call("StaticRegexFullMatch", {"abc"}, {{"pattern", "a.c"}});
  try {
    rl::load("/no such model");
  } catch (const rl::Error& error) {
    return error.code() == rl::ErrorCode::not_found && std::uncaught_exceptions() == 0 &&
           text.str().find("True") != std::string::npos;
  }
  return false;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] bool check() try {
  const std::string name = "rillet-host-" + std::to_string(std::random_device()());
  return runs_a_saved_model(std::filesystem::temp_directory_path() / name) &&
         shares_the_hosts_runtime();
} catch (const rl::Error& error) {
  std::cerr << error.what() << '\n';
  return false;
}
