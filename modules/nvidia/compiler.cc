#include "compiler.h"

#include <nvrtc.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <random>
#include <sstream>
#include <vector>

#include "context.h"

namespace rillet::cuda {
namespace {

namespace fs = std::filesystem;

void check(nvrtcResult result, const char* call) {
  if (result == NVRTC_SUCCESS) return;
  throw Error(ErrorCode::internal, std::string(call) + " failed: " + nvrtcGetErrorString(result));
}

void destroy(nvrtcProgram program) { nvrtcDestroyProgram(&program); }

std::string run_nvrtc(const std::string& source, const std::vector<const char*>& options) {
  nvrtcProgram program = nullptr;
  check(nvrtcCreateProgram(&program, source.c_str(), "plan.cu", 0, nullptr, nullptr),
        "nvrtcCreateProgram");
  const Owned<nvrtcProgram, destroy> owner(program);
  size_t size = 0;
  if (nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data()) !=
      NVRTC_SUCCESS) {
    check(nvrtcGetProgramLogSize(program, &size), "nvrtcGetProgramLogSize");
    std::vector<char> log(size + 1);
    check(nvrtcGetProgramLog(program, log.data()), "nvrtcGetProgramLog");
    throw Error(ErrorCode::internal,
                std::string("NVRTC cannot compile a plan's kernels: ") + log.data());
  }
  check(nvrtcGetCUBINSize(program, &size), "nvrtcGetCUBINSize");
  std::string code(size, '\0');
  check(nvrtcGetCUBIN(program, code.data()), "nvrtcGetCUBIN");
  return code;
}

// Empty if there is to be no cache.
fs::path cache_folder() {
  if (const char* chosen = std::getenv("RILLET_CUDA_CACHE")) return chosen;
  if (const char* caches = std::getenv("XDG_CACHE_HOME")) return fs::path(caches) / "rillet/cuda";
  const char* home = std::getenv("HOME");
  return home != nullptr ? fs::path(home) / ".cache/rillet/cuda" : fs::path();
}

std::string hash_of(std::string_view bytes) {
  return std::to_string(std::hash<std::string_view>()(bytes));
}

// An entry is the whole request, a line with the hash of the code, and the code. So neither a
// collision nor a damaged file can give a wrong kernel.
std::optional<std::string> read_entry(const fs::path& file, const std::string& request) {
  std::ostringstream contents;
  contents << std::ifstream(file, std::ios::binary).rdbuf();
  const std::string entry = std::move(contents).str();
  const size_t line_end = entry.find('\n', request.size());
  if (!entry.starts_with(request) || line_end == std::string::npos) return std::nullopt;
  std::string code = entry.substr(line_end + 1);
  if (entry.substr(request.size(), line_end - request.size()) != hash_of(code)) return std::nullopt;
  return code;
}

// A cache that cannot be written only costs time.
void write_entry(const fs::path& file, const std::string& request, const std::string& code) {
  std::error_code ignored;
  fs::create_directories(file.parent_path(), ignored);
  const fs::path partial = file.string() + ".part" + std::to_string(std::random_device()());
  std::ofstream stream(partial, std::ios::binary);
  stream << request << hash_of(code) << '\n' << code;
  stream.close();
  if (stream) fs::rename(partial, file, ignored);
  fs::remove(partial, ignored);
}

}  // namespace

std::string compile_for(int architecture, const std::string& source) {
  const std::string target = "--gpu-architecture=sm_" + std::to_string(architecture);
  // As on the CPU, denormals are flushed, and how a value rounds does not depend on fusion.
  const std::vector<const char*> options = {target.c_str(), "--std=c++17", "--ftz=true",
                                            "--fmad=false", "--device-as-default-execution-space"};
  const fs::path folder = cache_folder();
  if (folder.empty()) return run_nvrtc(source, options);

  int major = 0;
  int minor = 0;
  check(nvrtcVersion(&major, &minor), "nvrtcVersion");
  std::string request = "// NVRTC " + std::to_string(major) + "." + std::to_string(minor);
  for (const char* option : options) request.append(" ").append(option);
  request += "\n" + source + "\n";
  const fs::path file = folder / hash_of(request);
  if (std::optional<std::string> code = read_entry(file, request)) return *std::move(code);
  std::string code = run_nvrtc(source, options);
  write_entry(file, request, code);
  return code;
}

}  // namespace rillet::cuda
